import "./checks.css";
import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { call } from "../../engine/client";
import { FindingList } from "../../panels/FindingList";
import { type Checking, checkingOf } from "../../state/checks";
import { editingOf } from "../../state/edits";
import type { ViewProps } from "../../state/tab";
import { nameOf } from "../../state/tabs";
import { Banner, Button, Filter, Select, scrollable, Waiting } from "../../ui/controls";
import { countText, plural } from "../../ui/format";
import { ReportButtons } from "../../ui/ReportButtons";
import { ExaminedList } from "./ExaminedList";
import { ScanPanel } from "./ScanPanel";

const MOST_SHOWN = 200;
const MOST_WITHOUT_A_FILTER = 3;

export function Checks({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const checking = checkingOf(model);
  const query = useSignal("");
  const hadFilter = useRef(false);
  const [findings, progress, failure] = [checking.findings.value, checking.progress.value, checking.failure.value];
  const rows = checking.checked.value?.rows;
  hadFilter.current ||= findings.length > MOST_WITHOUT_A_FILTER; // the box stays, since it may hold text or the focus
  const fixes = findings.flatMap(({ changes }) => (changes ? [changes] : []));
  const wanted = query.value.trim().toLowerCase();
  const found = findings.filter((f) => `${f.severity} ${f.code} ${f.message}`.toLowerCase().includes(wanted));
  return (
    <div class="checks">
      <section aria-label="Findings">
        <div class="toolbar">
          <h2>Findings</h2>
          {progress && <Waiting progress={progress} onCancel={() => checking.cancel()} />}
          <span class="spacer" />
          {model.may_edit && fixes.length > 1 && (
            <Button class="primary" onClick={() => editingOf(tab).offer(fixes.flat())}>
              Fix {plural(fixes.length, "finding")}
            </Button>
          )}
          <BaseChoice checking={checking} ownBase={model.own_base} />
          {hadFilter.current && <Filter label="Filter findings" text={query} />}
          <ReportButtons name={model.name} write={(form) => call("report", { model: model.id, form })} />
        </div>
        {failure && (
          <Banner severity="warning" actions={[{ label: "Check again", run: () => checking.run() }]}>
            {failure}
          </Banner>
        )}
        <div class="scroller" {...scrollable("Findings, and what was examined")}>
          <p class="headline" role="status">
            {checking.headline}
          </p>
          {wanted && (
            <p class="aside muted">
              The filter matches {countText(found.length)} of {plural(findings.length, "finding")}.
            </p>
          )}
          <FindingList tab={tab} model={model} findings={found.slice(0, MOST_SHOWN)} />
          {found.length > MOST_SHOWN && (
            <p class="aside muted">
              The filter and the report reach {plural(found.length - MOST_SHOWN, "more finding")}.
            </p>
          )}
          {rows && <ExaminedList rows={rows} />}
        </div>
      </section>
      <ScanPanel tab={tab} model={model} />
    </div>
  );
}

function BaseChoice({ checking, ownBase }: { checking: Checking; ownBase: string | null }) {
  const { bases, base } = checking;
  if (!checking.goesWithAModel) return null;
  if (ownBase) return <span class="muted clip">Against {ownBase}</span>;
  if (!bases.length) return <span class="muted clip">Open the model that it goes with, to check that they fit.</span>;
  const options = bases.map((each): [string, string] => [`${each.id}`, `Against ${nameOf(each)}`]);
  return (
    <Select
      label="The model that it goes with"
      value={`${base?.id ?? ""}`}
      options={base ? options : [["", "Choose its model"], ...options]}
      onChange={(id) => (checking.chosenBase.value = Number(id))}
    />
  );
}
