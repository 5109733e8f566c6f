/** The whole slice, with the view marked on it. Pressing on it moves the view there. */

import { useComputed } from "@preact/signals";
import { useMemo, useRef } from "preact/hooks";
import { Camera, type Cell, type Frame, type Region } from "../../heatmap/camera";
import { paint } from "../../heatmap/paint";
import { automatic, sampleCells } from "../../heatmap/ranging";
import { paletteOf } from "../../heatmap/scale";
import type { Margins } from "../../heatmap/scene";
import type { Point } from "../../ui/gestures";
import { theme } from "../../ui/theme";
import { useFrames } from "../../ui/useFrames";
import type { TensorState } from "./state";

const [LONGEST, SHORTEST, INSET] = [180, 48, 12];
const CLEARANCE = 8; // pixels around the minimap, for its outline and the pin's

/** The minimap's place in each corner of the plot, from the most usual. */
function corners({ frame }: Camera, { width, height }: Frame): Point[] {
  return [frame.height - height - INSET, INSET].flatMap((y) =>
    [frame.width - width - INSET, INSET].map((x) => ({ x, y })),
  );
}

/** The corner that leaves the pin in sight, and if it can the region of a link. It stays at `now` if none is better. */
function freeCorner(camera: Camera, size: Frame, pin: Cell | null, now: number): number {
  const covers = ({ x, y }: Point, { rows, cols }: Region) =>
    camera.x(cols[1]) > x - CLEARANCE &&
    camera.x(cols[0]) < x + size.width + CLEARANCE &&
    camera.y(rows[1]) > y - CLEARANCE &&
    camera.y(rows[0]) < y + size.height + CLEARANCE;
  const pinned: Region | null = pin && { rows: [pin.row, pin.row + 1], cols: [pin.col, pin.col + 1] };
  const harms = corners(camera, size).map(
    (at) => (pinned && covers(at, pinned) ? 2 : 0) + (camera.target && covers(at, camera.target) ? 1 : 0),
  );
  const least = Math.min(...harms);
  return harms[now] === least ? now : harms.indexOf(least);
}

export function Minimap({ view, margins }: { view: TensorState; margins: Margins }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [rows, cols] = [view.slice.rows, view.info.cols];
  const side = (size: number) => Math.round(Math.max((LONGEST * size) / Math.max(rows, cols), SHORTEST));
  const whole = useMemo(() => new Camera({ rows, cols, width: side(cols), height: side(rows) }), []);
  const kind = useComputed(() => view.panel.scale.value.kind);
  const shown = useComputed(() => view.camera.value?.fitted === false);

  useFrames(() => {
    const [pictures, colours] = [shown.value ? view.panel.loader.overview.value : [], theme.value];
    const own = automatic(kind.value, sampleCells(pictures, whole));
    const palette = own && paletteOf(own, colours);
    return () => canvas.current && palette && paint(canvas.current, whole, pictures, palette);
  });

  const camera = view.camera.value;
  const moveTo = (event: PointerEvent) => {
    if (event.buttons === 1) view.move((now) => now.centredOn(whole.row(event.offsetY), whole.col(event.offsetX)));
  };
  const { width, height } = whole.frame;
  const [top, bottom] = (camera?.rows ?? []).map(whole.y);
  const [left, right] = (camera?.cols ?? []).map(whole.x);
  const corner = useRef(0);
  const pin = view.pin.value;
  // It does not move away from under a drag.
  if (camera && !canvas.current?.matches(":active"))
    corner.current = freeCorner(camera, whole.frame, pin, corner.current);
  const { x = 0, y = 0 } = (camera && corners(camera, whole.frame)[corner.current]) ?? {};
  const style = {
    left: `${margins.left + x}px`,
    top: `${margins.top + y}px`,
    width: `${width}px`,
    height: `${height}px`,
  };
  const mark = {
    top: `${top}px`,
    left: `${left}px`,
    height: `${(bottom ?? 0) - (top ?? 0)}px`,
    width: `${(right ?? 0) - (left ?? 0)}px`,
  };
  return (
    <div class="minimap" style={style} hidden={!shown.value}>
      <canvas ref={canvas} aria-label="Minimap" onPointerDown={moveTo} onPointerMove={moveTo} />
      <i style={mark} />
    </div>
  );
}
