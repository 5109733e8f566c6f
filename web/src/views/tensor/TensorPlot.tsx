/** The heatmap of a tensor, with its tokens, heads, magnitudes, minimap and tooltip, and its legend. */

import { useComputed, useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import { call } from "../../engine/client";
import { Formula, termClass } from "../../heatmap/Formula";
import { ImatrixStrip } from "../../heatmap/ImatrixStrip";
import { ColourBar, Legend } from "../../heatmap/Legend";
import { rulerMargins } from "../../heatmap/overlay";
import { Plot } from "../../heatmap/Plot";
import { cellValue } from "../../heatmap/paint";
import { labelledRows, TOKEN_GUTTER } from "../../heatmap/rulers";
import type { Margins } from "../../heatmap/scene";
import { Button, Tooltip } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import { Minimap } from "./Minimap";
import type { Measuring } from "./measuring";
import type { TensorState } from "./state";

const HEAD_GUTTER = 16;

function marginsOf(view: TensorState): Margins {
  const [rulers, { heads, has_tokens }] = [rulerMargins(view), view.info];
  if (view.line) return rulers;
  const gutter = (axis: string) => (heads.some((each) => each.axis === axis) ? HEAD_GUTTER : 0);
  const left = rulers.left + (has_tokens ? TOKEN_GUTTER.left : 0) + gutter("rows");
  return { left, top: rulers.top + gutter("cols"), right: 60, bottom: 40 };
}

export function TensorPlot({ view, measuring }: { view: TensorState; measuring: Measuring }) {
  const { info, slice } = view;
  const shape = [...info.leading, info.rows, info.cols];
  const strip = { tensor: info.name, shape, slice: slice.index && slice.firstRow / info.rows, camera: view.camera };
  return (
    <>
      <AnnotatedPlot key={view.visit} view={view} measuring={measuring} />
      <ImatrixStrip {...strip} left={marginsOf(view).left} />
      <Legend heatmap={view}>
        <ColourRange view={view} />
      </Legend>
    </>
  );
}

function AnnotatedPlot({ view, measuring }: { view: TensorState; measuring: Measuring }) {
  const { info, panel } = view;
  const margins = marginsOf(view);
  const marked = useRef(new Set<string>());
  const mark = (name: string) => {
    if (!marked.current.has(name) && view.tab.visit.value === view.visit) performance.mark(name);
    marked.current.add(name);
  };
  const onPaint = (finished: boolean) => {
    if (panel.loader.covering.value.length) mark("first-pixels");
    if (finished && panel.loader.exact.value) mark("view-complete");
  };
  const tokens = useSignal(new Map<number, string>());
  const measured = useSignal(measuring);
  measured.value = measuring;
  const annotations = useComputed(() => ({
    hideBlocks: !view.tab.keep("tensor.outlines", true).value,
    heads: info.heads,
    tokens: info.has_tokens ? tokens.value : undefined,
    statistics: measured.value.statistics,
  }));
  return (
    <Plot heatmap={view} panel={panel} label="Weights" margins={margins} annotations={annotations} onPaint={onPaint}>
      {info.has_tokens && <TokenLabels view={view} onLoad={(labels) => (tokens.value = labels)} />}
      {!view.line && <Minimap view={view} margins={margins} />}
      <WeightTip view={view} margins={margins} tokens={tokens.value} />
    </Plot>
  );
}

/** Fetches the tokens of the rows that the ruler and the tooltip name. */
function TokenLabels({ view, onLoad }: { view: TensorState; onLoad: (labels: Map<number, string>) => void }) {
  const camera = view.camera.value;
  const pointed = [view.hovered, view.pin.value].flatMap((cell) => cell?.row ?? []);
  const rows = [...(camera ? labelledRows(camera, true) : []), ...pointed];
  const { value } = useCall((options) => call("token_labels", { model: view.model.id, rows }, options), [rows.join()]);
  useEffect(() => value && onLoad(new Map(value.map(({ row, label }) => [row, label]))), [value]);
  return null;
}

function WeightTip({ view, margins, tokens }: { view: TensorState; margins: Margins; tokens: Map<number, string> }) {
  const [at, cell, camera] = [view.pointer.value, view.hovered, view.camera.value];
  if (!at || !cell || !camera) return null;
  const [{ mode, matrix }, { loader }] = [view.info, view.panel];
  const anatomy = view.valuesAt(cell)?.[0]?.stored;
  const merged = camera.steps.row * camera.steps.col > 1;
  const drawn = !view.line && loader.exact.value && cellValue(loader.pictures.value, cell);
  return (
    <Tooltip x={at.x + margins.left} y={at.y + margins.top}>
      <p class="muted">
        row {cell.row}, column {cell.col} <span class="mono">{tokens.get(cell.row)}</span>
      </p>
      <p class="mono">
        {anatomy?.text ?? "…"} {anatomy && <span class={termClass("q")}>{anatomy.code}</span>}
      </p>
      {anatomy && anatomy.formula !== "x" && (
        <p class="mono muted">
          <Formula anatomy={anatomy} filled />
        </p>
      )}
      {typeof drawn === "number" && (mode !== "value" || (merged && matrix.fits_float32)) && (
        <p class="muted">
          {merged ? `Largest ${mode} in this cell` : mode}: {roundedText(drawn, 5)}
        </p>
      )}
    </Tooltip>
  );
}

/** A new high end keeps a range that is centred on zero centred. */
function ColourRange({ view }: { view: TensorState }) {
  const scale = view.panel.scale.value;
  const mode = view.info.mode === "value" ? undefined : view.info.mode;
  const bound = (end: "low" | "high") => (
    <input
      type="text"
      class="bound"
      aria-label={end === "low" ? "Low end of the scale" : "High end of the scale"}
      value={roundedText(scale[end], view.manualRange ? 8 : 3)}
      onChange={({ currentTarget }) => {
        const value = Number.parseFloat(currentTarget.value);
        const mirrored = scale.kind === "diverging" && scale.low === -scale.high;
        const [low, high] = end === "low" ? [value, scale.high] : [mirrored ? -value : scale.low, value];
        currentTarget.value = roundedText(scale[end]);
        if (low < high) view.adjust({ range: `${low}:${high}`, mode });
      }}
    />
  );
  return (
    <>
      {bound("low")}
      {view.line ? "to" : <ColourBar scale={scale} />}
      {bound("high")}
      {view.manualRange && <Button onClick={() => view.adjust({ range: undefined })}>Auto</Button>}
    </>
  );
}
