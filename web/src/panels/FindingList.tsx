/** Findings, each with a way to the key, token, tensor or weight that it is about. */

import "./panels.css";
import type { Finding, ModelInfo } from "../engine/calls.gen";
import { call } from "../engine/client";
import { closeUp } from "../heatmap/address";
import { editingOf } from "../state/edits";
import type { Action } from "../state/notices";
import { showToken } from "../state/showToken";
import type { Tab } from "../state/tab";
import { current, go, show } from "../state/tabs";
import { Button, CopyButton, SEVERITY_NAMES } from "../ui/controls";

function linksOf(tab: Tab, model: ModelInfo, { code, tensor, key, token, at }: Finding): Action[] {
  const showKey = () => {
    tab.keep("metadata.query", "").value = key ?? "";
    go(tab, { view: "explore", key: key ?? undefined });
  };
  const showWeight = async () => {
    const [row = 0, col = 0] = at ?? [];
    const info = await call("tensor_info", {
      subject: { model: model.id, tensor: tensor ?? "", stored: false },
      mode: "value",
    });
    go(tab, { view: "tensor", tensor: info.name, ...("near" in info ? {} : closeUp({ row, col }, info)) });
  };
  const links = [
    (code.startsWith("template-") || key?.startsWith("tokenizer.chat_template")) && {
      label: "Show the template",
      run: () => go(tab, { view: "tokenizer", pane: "chat" }),
    },
    key !== null && { label: "Show the key", run: showKey },
    token !== null && { label: "Show the token", run: () => showToken(tab, token) },
    tensor !== null && at === null && { label: "Show the tensor", run: () => go(tab, { view: "tensor", tensor }) },
    tensor !== null && at !== null && { label: "Show the weight", run: () => void showWeight().catch(() => {}) },
  ];
  return links.filter((link): link is Action => !!link);
}

export function FindingList({ tab, model, findings }: { tab: Tab; model: ModelInfo; findings: Finding[] }) {
  const follow = (run: () => void) => {
    run();
    if (tab !== current.value) show(tab); // a comparison lists the findings of its B too
  };
  return (
    <ul class="findings" aria-label="Findings">
      {findings.map((finding) => (
        <li key={finding.code + finding.message} class={finding.severity}>
          <b>{SEVERITY_NAMES[finding.severity]}</b>
          <p>{finding.message}</p>
          {model.may_edit && finding.candidates && (
            <p class="fix">
              Perhaps:
              {finding.candidates.map(({ label, changes }) => (
                <Button key={label} onClick={() => editingOf(tab).offer(changes)}>
                  {label}
                </Button>
              ))}
            </p>
          )}
          {finding.fix && (
            <p class="fix">
              To load it as it is: <code>{finding.fix}</code>
              <CopyButton text={async () => finding.fix ?? ""}>Copy</CopyButton>
            </p>
          )}
          <p class="ways">
            {model.may_edit && finding.changes && (
              <Button class="primary" onClick={() => follow(() => editingOf(tab).offer(finding.changes ?? []))}>
                Fix
              </Button>
            )}
            {linksOf(tab, model, finding).map(({ label, run }) => (
              <Button key={label} onClick={() => follow(run)}>
                {label}
              </Button>
            ))}
            <span class="mono muted">{finding.code}</span>
          </p>
        </li>
      ))}
    </ul>
  );
}
