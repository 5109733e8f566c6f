/** The picture of the weights, and a second canvas over it for everything that is drawn on and around it. */

import { useComputed, useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { ARROWS, listen } from "../../canvas/gestures";
import { cellValue, paint } from "../../canvas/paint";
import { paletteOf } from "../../canvas/scale";
import { prepare, theme } from "../../canvas/theme";
import { useFrames } from "../../canvas/useFrames";
import { call, giveWayToDrawing } from "../../engine/client";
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

const KEY_PAN = 80; // pixels

export function Plot({ scope, measuring }: { scope: Scope; measuring: Measuring }) {
  const frame = useRef<HTMLDivElement>(null);
  const heat = useRef<HTMLCanvasElement>(null);
  const overlay = useRef<HTMLCanvasElement>(null);
  const size = useSize(frame);
  const margins = marginsOf(scope);
  const [width, height] = [size.width - margins.left - margins.right, size.height - margins.top - margins.bottom];
  useLayoutEffect(() => scope.resize(width, height), [width, height, size.ratio]);
  useEffect(() => listenForGestures(heat.current as HTMLElement, scope), []);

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
      else paint(heat.current, camera, pictures, palette.value);
      if (scope.loader.covering.value.length) mark("first-pixels");
      if (scope.loader.coverage.value.is === "exact") mark("view-complete");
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
      exact: scope.loader.coverage.value.is === "exact",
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
        onKeyDown={(event) => onKey(event, scope)}
      />
      <canvas ref={overlay} class="overlay" />
      {scope.info.has_tokens && <TokenLabels scope={scope} onLoad={(labels) => (tokens.value = labels)} />}
      {!scope.line && <Minimap scope={scope} margins={margins} />}
      <WeightTip scope={scope} margins={margins} tokens={tokens.value} />
    </div>
  );
}

function listenForGestures(element: HTMLElement, scope: Scope): () => void {
  return listen(element, {
    pan: (dx, dy) => {
      giveWayToDrawing();
      scope.move((camera) => camera.panned(dx, dy));
    },
    zoom: (factor, at) => scope.move((camera) => camera.zoomed(factor, at?.x, at?.y)),
    hover: (at) => (scope.pointer.value = at),
    click: ({ x, y }) => {
      const [cell, pin] = [scope.camera.value?.cellAt(x, y) ?? null, scope.pin.value];
      scope.pin.value = cell?.row === pin?.row && cell?.col === pin?.col ? null : cell;
    },
    doubleClick: ({ x, y }) => scope.move((camera) => camera.zoomed(4, x, y)),
  });
}

/** Enter pins the middle weight and Escape lets go. Arrows move the pin, or the view if there is none. */
function onKey(event: KeyboardEvent, scope: Scope): void {
  const [arrow, pin, camera] = [ARROWS[event.key], scope.pin.value, scope.camera.value];
  if (!camera || event.altKey || event.metaKey) return;
  const { rows, cols } = camera;
  if (event.key === "Enter") {
    scope.pin.value = { row: Math.floor((rows[0] + rows[1]) / 2), col: Math.floor((cols[0] + cols[1]) / 2) };
  } else if (event.key === "Escape") {
    scope.pin.value = null;
  } else if (arrow && pin && !event.shiftKey) {
    const within = (at: number, size: number) => Math.min(Math.max(at, 0), size - 1);
    const next = {
      row: within(pin.row + arrow.y, camera.frame.rows),
      col: within(pin.col + arrow.x, camera.frame.cols),
    };
    scope.pointer.value = null;
    scope.pin.value = next;
    if (!camera.shows(next)) scope.move(() => camera.centredOn(next.row, next.col));
  } else if (arrow) {
    scope.move(() => camera.panned(-KEY_PAN * arrow.x, -KEY_PAN * arrow.y));
  } else {
    return;
  }
  event.preventDefault();
}

/** Fetches the tokens of the rows that the ruler and the tooltip name. */
function TokenLabels({ scope, onLoad }: { scope: Scope; onLoad: (labels: Map<number, string>) => void }) {
  const camera = scope.camera.value;
  const rows = [...(camera ? labelledRows(camera, true) : []), ...(scope.hovered ? [scope.hovered.row] : [])];
  const { value } = useCall((options) => call("token_labels", { model: scope.model.id, rows }, options), [rows.join()]);
  useEffect(() => value && onLoad(new Map(value.map(({ row, label }) => [row, label]))), [value]);
  return null;
}

function WeightTip({ scope, margins, tokens }: { scope: Scope; margins: Margins; tokens: Map<number, string> }) {
  const [at, cell, camera] = [scope.pointer.value, scope.hovered, scope.camera.value];
  if (!at || !cell || !camera) return null;
  const anatomy = scope.anatomyOf(cell);
  const merged = camera.steps.row * camera.steps.col > 1;
  const drawn =
    !scope.line && scope.loader.coverage.value.is === "exact" && cellValue(scope.loader.pictures.value, cell);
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
