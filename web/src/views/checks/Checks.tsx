import { useSignal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";
import type { Finding } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { type Checking, checkingOf } from "../../state/checks";
import { scanningOf } from "../../state/scan";
import { nameOf } from "../../state/tabs";
import { Banner, Filter, SEVERITY_NAMES, Select, Waiting } from "../../ui/controls";
import { plural } from "../../ui/format";
import { ReportButtons } from "../../ui/ReportButtons";
import type { ViewProps } from "../shell/views";
import { FindingList } from "./FindingList";
import { ScanPanel } from "./ScanPanel";

const MOST_SHOWN = 200;

function countsText(findings: Finding[]): string {
  const counts = Object.entries(SEVERITY_NAMES).map(([severity, name]) => {
    const count = findings.filter((finding) => finding.severity === severity).length;
    return count ? plural(count, name.toLowerCase()) : "";
  });
  return counts.filter(Boolean).join(", ");
}

export function Checks({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const checking = checkingOf(model);
  const query = useSignal("");
  const [findings, progress, failure] = [checking.findings.value, checking.progress.value, checking.failure.value];
  const wanted = query.value.trim().toLowerCase();
  const found = findings.filter((f) => `${f.severity} ${f.code} ${f.message}`.toLowerCase().includes(wanted));
  return (
    <div class="checks">
      <section aria-label="Findings">
        <div class="toolbar">
          <h2>Findings</h2>
          <span class="muted clip">{countsText(findings)}</span>
          {progress && <Waiting progress={progress} onCancel={() => checking.cancel()} />}
          <span class="spacer" />
          <BaseChoice checking={checking} />
          {findings.length > 3 && <Filter label="Filter findings" text={query} />}
          <ReportButtons name={model.name} write={(form) => call("report", { model: model.id, form })} />
        </div>
        {failure && (
          <Banner severity="warning" actions={[{ label: "Check again", run: () => checking.run() }]}>
            {failure}
          </Banner>
        )}
        <div class="scroller">
          {!findings.length && !progress && !failure && (
            <p class="all-clear" role="status">
              {scanningOf(model).outcome.value
                ? "Nothing is wrong in the header, nor in the weights that were read."
                : "Nothing is wrong in the header. Scan the weights to check them too."}
            </p>
          )}
          <FindingList tab={tab} model={model} findings={found.slice(0, MOST_SHOWN)} />
          {found.length > MOST_SHOWN && (
            <p class="all-clear muted">
              The filter and the report reach {plural(found.length - MOST_SHOWN, "more finding")}.
            </p>
          )}
        </div>
      </section>
      <ScanPanel tab={tab} model={model} />
    </div>
  );
}

function BaseChoice({ checking }: { checking: Checking }) {
  const { bases, base } = checking;
  if (!checking.goesWithAModel) return null;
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
