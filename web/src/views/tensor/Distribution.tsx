/** Exact statistics of the tensor, or of the slice in view. */

import type { CodeUse, Statistics } from "../../engine/calls.gen";
import { Bars, ValueBars } from "../../ui/Bars";
import { Button, Select, Waiting } from "../../ui/controls";
import { countText, plural, roundedText, sizeText } from "../../ui/format";
import type { Measuring } from "./measuring";
import type { TensorState } from "./state";

type Extent = "whole" | "slice";

interface Props {
  view: TensorState;
  measuring: Measuring;
  extent: { value: Extent; onChange: (extent: Extent) => void } | null;
}

export function Distribution({ view, measuring, extent }: Props) {
  const state = measuring.state.value;
  const run = () => measuring.run(true);
  return (
    <section aria-label="Distribution">
      <div class="heading">
        <h3>Distribution</h3>
        {state.is === "done" && (
          <span class="muted clip">all {plural(state.statistics.count, view.info.matrix.unit)}</span>
        )}
        {extent && (
          <Select
            label="Statistics of"
            options={[
              ["whole", "Whole tensor"],
              ["slice", "This slice"],
            ]}
            {...extent}
          />
        )}
      </div>
      {state.is === "waiting" && <p class="muted">It is measured once the picture is complete.</p>}
      {state.is === "running" && <Waiting progress={state.progress} onCancel={() => measuring.stop()} />}
      {state.is === "costly" && <Button onClick={run}>Measure every weight ({sizeText(state.bytes)})</Button>}
      {state.is === "failed" && <p class="failure">{state.message}</p>}
      {(state.is === "stopped" || state.is === "failed") && (
        <Button onClick={() => measuring.run(false)}>Measure again</Button>
      )}
      {state.is === "done" && <Figures view={view} statistics={state.statistics} />}
    </section>
  );
}

function Figures({ view, statistics }: { view: TensorState; statistics: Statistics }) {
  const { finite, codes, first_non_finite: firstOdd } = statistics;
  const figures = [
    ["min", finite?.least.text],
    ["max", finite?.greatest.text],
    ["mean", finite && roundedText(finite.mean, 5)],
    ["std", finite && roundedText(finite.deviation, 5)],
    ["NaN", countText(statistics.nan)],
    ["infinite", countText(statistics.infinite)],
    ["zeros", countText(statistics.zeros)],
  ];
  return (
    <>
      {finite && <ValueBars label="Histogram of values" histogram={finite.histogram} />}
      <dl class="figures">
        {figures.map(([name, text]) => (
          <div key={name}>
            <dt class="muted">{name}</dt>
            <dd class="mono">{text ?? "none"}</dd>
          </div>
        ))}
      </dl>
      <div class="jumps">
        {finite && <Button onClick={() => view.jumpTo(finite.largest)}>Go to largest</Button>}
        {firstOdd && <Button onClick={() => view.jumpTo(firstOdd)}>Go to first non-finite</Button>}
      </div>
      {codes && <CodeBars codes={codes} />}
    </>
  );
}

function CodeBars({ codes: { first, counts } }: { codes: CodeUse }) {
  const used = counts.filter(Boolean).length;
  return (
    <Bars
      label="Use of each code"
      class="codes"
      counts={counts}
      size={(count) => count}
      ends={[String(first), String(first + counts.length - 1)]}
      caption={`codes: ${countText(used)} of ${countText(counts.length)} in use`}
      name={(code) => `code ${first + code}`}
    />
  );
}
