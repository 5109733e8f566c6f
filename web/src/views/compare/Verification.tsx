/** The verdict on a conversion or quant, above every pane; and the pane with its findings and the other quants. */

import { useEffect } from "preact/hooks";
import type { ModelInfo, Origin, QuantRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { FindingList } from "../../panels/FindingList";
import { imatrixInUse, verifyingOf } from "../../state/comparing";
import type { Place } from "../../state/place";
import type { Tab } from "../../state/tab";
import { addressOf, go, show, tabs, titleOf } from "../../state/tabs";
import { Button, scrollable, Waiting } from "../../ui/controls";
import { sizeText } from "../../ui/format";
import { ReportButtons } from "../../ui/ReportButtons";
import { useCall } from "../../ui/useCall";
import { ErrorPlot, QuantTable } from "./Quants";

interface Props {
  tab: Tab;
  origin: Origin;
  /** Whether its own pane is shown, for which all the quants are read. */
  isOpen: boolean;
  visit: (place: Place) => void;
}

interface Opened {
  tab: Tab;
  model: ModelInfo;
}

function opened(id: number): Opened[] {
  const tab = tabs.value.find((each) => each.model.value?.id === id);
  return tab?.model.value ? [{ tab, model: tab.model.value }] : [];
}

export function Verification(props: Props) {
  const { origin, isOpen } = props;
  const [[source], [own]] = [opened(origin.source), opened(origin.model)];
  if (!source || !own) return null;
  return <Verified {...props} source={source} own={own} quants={isOpen ? origin.quants.flatMap(opened) : [own]} />;
}

function Verified({
  tab,
  isOpen,
  visit,
  source,
  own,
  quants,
}: Props & { source: Opened; own: Opened; quants: Opened[] }) {
  const verifying = verifyingOf(source.model);
  const [version, progress, imatrix] = [verifying.version.value, verifying.progress.value, imatrixInUse()?.id ?? null];
  const [models, names] = [quants.map(({ model }) => model.id), quants.map((each) => titleOf(each.tab))];
  const args = { models, names, source: source.model.id, imatrix };
  const loading = useCall(
    (options) => call("verdicts", args, { ...options, background: true }),
    [version, imatrix, `${models}`],
  );
  const run = (chosen: number[], sample: boolean) => {
    verifying.models = chosen;
    verifying.run(sample);
  };
  useEffect(() => {
    const local = source.model.local ? quants.filter(({ model }) => model.local).map(({ model }) => model.id) : [];
    const isTried = verifying.weightedBy === imatrix && local.every((id) => verifying.models.includes(id));
    if (local.length && !isTried) run(local, false);
  }, [imatrix, `${models}`]);

  const state = loading.value;
  const row = state?.rows.find(({ id }) => id === own.model.id);
  const failure = verifying.failure.value ?? loading.error;
  // Until the values are read, only a fault is final.
  const settled = row && (!progress || row.result.verdict === "wrong") ? row : undefined;
  const choose = ({ id }: QuantRow) => {
    const [quant] = opened(id);
    if (!quant) return;
    if (tab === source.tab) return visit({ with: addressOf(quant.tab) });
    go(quant.tab, { view: "compare", with: addressOf(source.tab), pane: "verify" });
    show(quant.tab);
  };
  return (
    <>
      <section class={`overall verification ${settled?.result.verdict ?? ""}`} aria-label="Verification">
        <p class="clip">
          <b>{settled?.result.headline ?? (failure ? "Not verified." : "Verifying…")}</b>{" "}
          {failure ?? (settled && reasonFor(settled))}
        </p>
        {progress && <Waiting progress={progress} onCancel={() => verifying.cancel()} />}
        {!progress && state?.is_due && (
          <>
            {state.sample !== null && (
              <Button onClick={() => run(models, true)}>Verify a sample (about {sizeText(state.sample)})</Button>
            )}
            <Button onClick={() => run(models, false)}>
              Verify every value{state.download ? ` (downloads ${sizeText(state.download)})` : ""}
            </Button>
          </>
        )}
        {!isOpen && <Button onClick={() => visit({ pane: "verify" })}>Details</Button>}
      </section>
      {isOpen && state && row && (
        <div class="halves">
          <div class="scrolling" {...scrollable("Findings and what agrees")}>
            {settled && <FindingList tab={own.tab} model={own.model} findings={row.result.findings} />}
            <div class="said">
              {row.result.summary.map((sentence) => (
                <p key={sentence}>{sentence}</p>
              ))}
              {row.roles.length > 0 && <Roles rows={row.roles} />}
            </div>
          </div>
          <div class="scrolling said">
            <div class="toolbar">
              <h3 class="clip">Error against size</h3>
              <span class="spacer" />
              <ReportButtons
                menu="Export"
                copyLabel="Copy the table for a model card"
                name={`${source.model.name}-quants`}
                write={(form) => call("verification_report", { ...args, form })}
              />
            </div>
            <ErrorPlot rows={state.rows} chosen={row} onChoose={choose} />
            <QuantTable rows={state.rows} chosen={row} onChoose={choose} />
            <p class="muted">{state.method}</p>
          </div>
        </div>
      )}
    </>
  );
}

function reasonFor({ result, cells }: QuantRow): string {
  const [first] = result.findings;
  return result.verdict === "faithful" || !first ? (result.error ? `Its error is ${cells[4]}.` : "") : first.message;
}

function Roles({ rows }: { rows: string[][] }) {
  return (
    <table class="quants" aria-label="Roles">
      <thead>
        <tr>
          {["Role", "Layers", "Source", "Transform"].map((heading) => (
            <th key={heading}>{heading}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells) => (
          <tr key={`${cells}`}>
            {cells.map((cell) => (
              <td>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
