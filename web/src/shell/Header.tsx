import { useLayoutEffect, useRef } from "preact/hooks";
import type { ModelInfo } from "../engine/calls.gen";
import { call } from "../engine/client";
import { LinkBox } from "../panels/LinkBox";
import { checkingOf } from "../state/checks";
import { pickFiles } from "../state/receiving";
import { settingsOpen } from "../state/settings";
import type { Tab } from "../state/tab";
import { closeTab, current, go, show, tabs, titleOf } from "../state/tabs";
import { Button } from "../ui/controls";
import { plural } from "../ui/format";
import { ReportButtons } from "../ui/ReportButtons";
import { viewOf, viewsFor } from "./views";

export function Header() {
  const tab = current.value;
  const model = tab?.model.value;
  const models = useRef<HTMLElement>(null);
  useLayoutEffect(
    () => models.current?.querySelector(".current")?.scrollIntoView({ inline: "nearest", block: "nearest" }),
    [tab, model],
  );
  return (
    <header>
      <div class="top">
        <Button class="plain brand" onClick={() => show(null)}>
          ggufscope
        </Button>
        <nav ref={models} class="models" aria-label="Open models">
          {tabs.value.map((open) => (
            <span key={open.key} class={open === tab ? "model current" : "model"}>
              <ModelName tab={open} />
              <Button class="plain muted" label={`Close ${titleOf(open)}`} onClick={() => closeTab(open)}>
                ×
              </Button>
            </span>
          ))}
        </nav>
        {tab && <LinkBox />}
        {tab && <Button onClick={pickFiles}>Open files</Button>}
        {model && (
          <ReportButtons menu="Report" name={model.name} write={(form) => call("report", { model: model.id, form })} />
        )}
        <Button onClick={() => (settingsOpen.value = true)}>Settings</Button>
      </div>
      {tab && <Views tab={tab} />}
    </header>
  );
}

const KEPT_LETTERS = 12;

/** A long name is cut in the middle, since the quants of one model differ only at the end. */
function ModelName({ tab }: { tab: Tab }) {
  const title = titleOf(tab);
  const letters = [...title];
  return (
    <button
      type="button"
      class="plain"
      aria-label={title}
      aria-current={tab === current.value}
      onClick={() => show(tab)}
    >
      <span class="clip">{letters.slice(0, -KEPT_LETTERS).join("")}</span>
      <span>{letters.slice(-KEPT_LETTERS).join("")}</span>
    </button>
  );
}

/** Errors if there are any, else warnings. */
function FaultCount({ model }: { model: ModelInfo }) {
  const findings = checkingOf(model).findings.value;
  const worst = findings[0]?.severity;
  if (!worst || worst === "info") return null;
  const count = findings.filter(({ severity }) => severity === worst).length;
  return (
    <span class={`fault-count ${worst}`} role="img" aria-label={plural(count, worst)}>
      {count}
    </span>
  );
}

function Views({ tab }: { tab: Tab }) {
  const model = tab.model.value;
  if (!model) return null;
  return (
    <div class="views">
      <div role="tablist" aria-label="Views">
        {viewsFor(model).map((view) => (
          <button
            key={view.name}
            type="button"
            role="tab"
            aria-selected={view === viewOf(tab, model)}
            onClick={() => go(tab, { ...tab.place.value, view: view.name })}
          >
            {view.label}
            {view.name === "checks" && <FaultCount model={model} />}
          </button>
        ))}
      </div>
      <span class="muted clip">{model.headline}</span>
    </div>
  );
}
