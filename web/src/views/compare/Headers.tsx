/** What the headers say: every open model side by side, and what differs between A and B. */

import { useSignal } from "@preact/signals";
import type { ChangeRow, ModelInfo, TextChange } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { openTab } from "../../state/opening";
import { pickFiles } from "../../state/receiving";
import type { Tab } from "../../state/tab";
import { go, show, tabs, titleOf } from "../../state/tabs";
import { Button, Filter, Pending, scrollable, Waiting } from "../../ui/controls";
import { List } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import type { PaneProps } from "./pane";

export function Headers({ tab, a, b, comparing: { which }, headers: { quick, full } }: PaneProps) {
  const query = useSignal("");
  const found = full.value ?? quick.value;
  const args = { which, with_tokens: !!full.value, query: query.value };
  return (
    <div class="halves">
      <div class="scrolling" {...scrollable("Models")}>
        <ModelTable tab={tab} a={a} b={b} />
      </div>
      {found ? (
        <section aria-label="Differences">
          <div class="scrolling said" {...scrollable("Summary")}>
            {found.sentences.map((sentence) => (
              <p key={sentence}>{sentence}</p>
            ))}
            {!full.value && full.progress && (
              <Waiting progress={{ ...full.progress, doing: "Comparing the tokenizers" }} />
            )}
            {full.error && <p class="failure">{full.error}</p>}
            {found.texts.map((text) => (
              <Lines key={text.title} text={text} />
            ))}
          </div>
          <div class="changes table">
            <div class="row headings muted">
              <Filter label="Filter differences" text={query} />
              <span>A</span>
              <span>B</span>
            </div>
            <List<ChangeRow>
              label="Differences in the headers"
              role="listbox"
              load={(start, stop, options) => call("change_rows", { ...args, start, stop }, options)}
              inputs={[args.with_tokens, args.query]}
              empty={
                query.value ? "No difference holds that text." : "No key, token, tensor name, type or shape differs."
              }
              look={({ kind, change }) => ({
                content: (
                  <>
                    <span class="clip">
                      <span class="muted kind">{kind}</span>
                      {change.what}
                    </span>
                    <span class={change.a === null ? "muted" : "clip"}>{change.a ?? "absent"}</span>
                    <span class={change.b === null ? "muted" : "clip"}>{change.b ?? "absent"}</span>
                  </>
                ),
              })}
            />
          </div>
        </section>
      ) : (
        <Pending outcome={quick} />
      )}
    </div>
  );
}

function Lines({ text: { title, lines } }: { text: TextChange }) {
  return (
    <details open={lines.length < 12}>
      <summary>{title} (− A, + B)</summary>
      <pre>
        {lines.map((line) => (
          <span class={{ "-": "removed", "+": "added" }[line[0] ?? ""]}>{line}</span>
        ))}
      </pre>
    </details>
  );
}

export function ModelTable({ tab, a, b }: { tab: Tab; a: ModelInfo; b?: ModelInfo }) {
  const place = (open: Tab) => [a, b, open.model.value].indexOf(open.model.value);
  const belongs = ({ model: { value } }: Tab) => value && (value === b || value.kind === a.kind);
  const shown = tabs.value.filter(belongs).sort((x, y) => place(x) - place(y));
  const models = shown.map((open) => open.model.value?.id ?? 0);
  const loading = useCall(
    async (options) => ({ shown, ...(await call("compare_models", { models }, options)) }),
    [models.join()],
  );
  if (!loading.value) return <Pending outcome={loading} />;
  const { rows, base_models: bases } = loading.value;
  const compareWith = (link: string) => {
    if (!tabs.value.some((open) => open.link === link)) openTab({ link }, {}, "replace");
    show(tab, "replace");
    go(tab, { view: "compare", with: link });
  };
  const offered = bases.filter((link) => link !== tab.place.value.with);
  return (
    <>
      {(!b || offered.length > 0) && (
        <div class="toolbar offers">
          {!b && <span>Open another model, or a .npy file, to compare it with this one.</span>}
          {!b && <Button onClick={pickFiles}>Choose a file</Button>}
          {offered.map((link) => (
            <Button key={link} class="primary" onClick={() => compareWith(link)}>
              Compare with its base model, {link}
            </Button>
          ))}
        </div>
      )}
      <table class="models-table" aria-label="Models side by side">
        <thead>
          <tr>
            <td />
            {loading.value.shown.map((open, i) => (
              <th key={open.key} scope="col">
                {b && i < 2 && <span class="muted">{"AB"[i]} </span>}
                {titleOf(open)}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(({ label, cells }) => (
            <tr key={label}>
              <th scope="row" class="muted">
                {label}
              </th>
              {cells.map((lines) => (
                <td class="mono">
                  {lines.map((line, i) => (
                    <div class={line === cells[0]?.[i] || (lines.length > 1 && i === 0) ? undefined : "unlike"}>
                      {line}
                    </div>
                  ))}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
