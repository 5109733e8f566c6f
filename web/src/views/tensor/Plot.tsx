/** The picture of the weights, and a second canvas over it for everything that is drawn on and around it. */

import { useComputed, useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { cellValue, paint } from "../../canvas/paint";
import { paletteOf } from "../../canvas/scale";
import { steer, steerByKey } from "../../canvas/steering";
import { prepare, theme } from "../../canvas/theme";
import { useFrames } from "../../canvas/useFrames";
import { call } from "../../engine/client";
import { Tooltip } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import { useSize } from "../../ui/useSize";
import { Formula, termClass } from "./Formula";
import { drawLine } from "./line";
import { Minimap } from "./Minimap";
import type { Measuring } from "./measuring";
import { drawOverlay, type Margins, marginsOf } from "./overlay";
import { labelledRows } from "./rulers";
import type { Scope } from "./scope";

export function Plot({ scope, measuring }: { scope: Scope; measuring: Measuring }) {
  const frame = useRef<HTMLDivElement>(null);
  const heat = useRef<HTMLCanvasElement>(null);
  const overlay = useRef<HTMLCanvasElement>(null);
  const size = useSize(frame);
  const margins = marginsOf(scope);
  const [width, height] = [size.width - margins.left - margins.right, size.height - margins.top - margins.bottom];
  useLayoutEffect(() => scope.resize(width, height), [width, height, size.ratio]);
  useEffect(() => steer(heat.current as HTMLElement, scope), []);

  const palette = useComputed(() => paletteOf(scope.scale.value, theme.value));
  const marked = useRef(new Set<string>());
  const mark = (name: string) => {
    if (!marked.current.has(name) && scope.tab.visit.value === scope.visit) performance.mark(name);
    marked.current.add(name);
  };
  useFrames(() => {
    const [camera, pictures, scale, colours] = [
      scope.camera.value,
      scope.loader.pictures.value,
      scope.scale.value,
      theme.value,
    ];
    return () => {
      if (!camera || !heat.current) return;
      if (scope.line)
        drawLine(prepare(heat.current, camera.frame.width, camera.frame.height), camera, pictures, scale, colours);
      const finished = scope.line || paint(heat.current, camera, pictures, palette.value);
      if (scope.loader.covering.value.length) mark("first-pixels");
      if (finished && scope.loader.exact.value) mark("view-complete");
      return finished;
    };
  });

  const tokens = useSignal(new Map<number, string>());
  const outlines = scope.tab.keep("tensor.outlines", true);
  const measured = useSignal(measuring);
  measured.value = measuring;
  useFrames(() => {
    const camera = scope.camera.value;
    const scene = {
      theme: theme.value,
      pictures: scope.loader.pictures.value,
      exact: scope.loader.exact.value,
      scale: scope.scale.value,
      outliersFrom: scope.outliersFrom.value,
      hovered: scope.hovered,
      pin: scope.pin.value,
      outlines: outlines.value,
      tokens: tokens.value,
      statistics: measured.value.statistics,
    };
    return () => {
      if (!camera || !overlay.current) return;
      const context = prepare(overlay.current, overlay.current.clientWidth, overlay.current.clientHeight);
      drawOverlay(context, scope, { ...scene, camera });
    };
  });

  const box = { left: `${margins.left}px`, top: `${margins.top}px`, width: `${width}px`, height: `${height}px` };
  return (
    <div class="plot" ref={frame}>
      <canvas
        ref={heat}
        class="heat"
        style={box}
        tabIndex={0}
        aria-label="Weights"
        onKeyDown={(event) => steerByKey(event, scope)}
      />
      <canvas ref={overlay} class="overlay" />
      {scope.info.has_tokens && <TokenLabels scope={scope} onLoad={(labels) => (tokens.value = labels)} />}
      {!scope.line && <Minimap scope={scope} margins={margins} />}
      <WeightTip scope={scope} margins={margins} tokens={tokens.value} />
    </div>
  );
}

/** Fetches the tokens of the rows that the ruler and the tooltip name. */
function TokenLabels({ scope, onLoad }: { scope: Scope; onLoad: (labels: Map<number, string>) => void }) {
  const camera = scope.camera.value;
  const rows = [
    ...(camera ? labelledRows(camera, true) : []),
    ...[scope.hovered, scope.pin.value].flatMap((cell) => cell?.row ?? []),
  ];
  const { value } = useCall((options) => call("token_labels", { model: scope.model.id, rows }, options), [rows.join()]);
  useEffect(() => value && onLoad(new Map(value.map(({ row, label }) => [row, label]))), [value]);
  return null;
}

function WeightTip({ scope, margins, tokens }: { scope: Scope; margins: Margins; tokens: Map<number, string> }) {
  const [at, cell, camera] = [scope.pointer.value, scope.hovered, scope.camera.value];
  if (!at || !cell || !camera) return null;
  const anatomy = scope.anatomyOf(cell);
  const merged = camera.steps.row * camera.steps.col > 1;
  const drawn = !scope.line && scope.loader.exact.value && cellValue(scope.loader.pictures.value, cell);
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
      {typeof drawn === "number" &&
        (scope.info.fits_float32 || scope.mode !== "value") &&
        (merged || scope.mode !== "value") && (
          <p class="muted">
            {merged ? `Largest ${scope.mode} in this cell` : scope.mode}: {roundedText(drawn, 5)}
          </p>
        )}
    </Tooltip>
  );
}
