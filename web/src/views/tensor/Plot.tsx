/** The heatmap, with its rulers and tooltip. */

import { useSignalEffect } from "@preact/signals";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { ARROWS, listen } from "../../canvas/gestures";
import { paint } from "../../canvas/paint";
import { colourer } from "../../canvas/scale";
import { prepare, theme } from "../../canvas/theme";
import { useFrames } from "../../canvas/useFrames";
import { Tooltip } from "../../ui/controls";
import { useSize } from "../../ui/useSize";
import { Formula } from "./Formula";
import { drawRulers } from "./rulers";
import type { Scope } from "./scope";

const MARGIN = { left: 56, top: 20, right: 12, bottom: 0 };

export function Plot({ scope }: { scope: Scope }) {
  const frame = useRef<HTMLDivElement>(null);
  const heat = useRef<HTMLCanvasElement>(null);
  const overlay = useRef<HTMLCanvasElement>(null);
  const size = useSize(frame);
  const [width, height] = [size.width - MARGIN.left - MARGIN.right, size.height - MARGIN.top - MARGIN.bottom];
  useLayoutEffect(() => scope.resize(width, height), [width, height, size.ratio]);

  useEffect(
    () =>
      listen(heat.current as HTMLElement, {
        pan: (dx, dy) => scope.move((camera) => camera.panned(dx, dy)),
        zoom: (factor, at) => scope.move((camera) => camera.zoomed(factor, at?.x, at?.y)),
        hover: (at) => (scope.pointer.value = at),
        click: (at) => (scope.pointer.value = at),
        doubleClick: (at) => scope.move((camera) => camera.zoomed(4, at.x, at.y)),
      }),
    [],
  );

  const marks = useRef(new Set<string>());
  const mark = (name: string) => marks.current.has(name) || (marks.current.add(name) && performance.mark(name));
  useFrames(() => {
    const [camera, { pictures, covering }] = [scope.camera.value, scope.loader];
    const [shown, colour] = [pictures.value, colourer(scope.scale.value, theme.value)];
    return () => {
      if (!camera || !heat.current) return;
      paint(heat.current, camera, shown, colour);
      if (covering.value.length) mark("first-pixels");
      if (scope.loader.coverage.value.is === "exact") mark("view-complete");
    };
  });
  useSignalEffect(() => {
    const camera = scope.camera.value;
    if (!camera || !overlay.current) return;
    const context = prepare(overlay.current, overlay.current.clientWidth, overlay.current.clientHeight);
    context.translate(MARGIN.left, MARGIN.top);
    drawRulers(context, camera, theme.value);
  });

  const onKeyDown = (event: KeyboardEvent) => {
    const arrow = ARROWS[event.key];
    if (arrow) scope.move((camera) => camera.panned(-80 * arrow.x, -80 * arrow.y));
  };
  const box = { left: `${MARGIN.left}px`, top: `${MARGIN.top}px`, width: `${width}px`, height: `${height}px` };
  return (
    <div class="plot" ref={frame}>
      <canvas ref={heat} class="heat" style={box} tabIndex={0} aria-label="Weights" onKeyDown={onKeyDown} />
      <canvas ref={overlay} class="overlay" />
      <WeightTip scope={scope} />
    </div>
  );
}

function WeightTip({ scope }: { scope: Scope }) {
  const [at, cell, anatomy] = [scope.pointer.value, scope.hovered, scope.anatomy.value];
  if (!at || !cell) return null;
  const known = anatomy?.row === cell.row && anatomy.col === cell.col ? anatomy : null;
  return (
    <Tooltip x={at.x + MARGIN.left} y={at.y + MARGIN.top}>
      <p class="muted">
        row {cell.row}, column {cell.col}
      </p>
      <p class="mono">{known ? `${known.text} ${known.code}` : "…"}</p>
      <p class="mono muted">{known && <Formula anatomy={known} filled />}</p>
    </Tooltip>
  );
}
