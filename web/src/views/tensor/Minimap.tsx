/** The whole slice, with the view marked on it. Pressing on it moves the view there. */

import { useComputed } from "@preact/signals";
import { useMemo, useRef } from "preact/hooks";
import { Camera } from "../../canvas/camera";
import { paint } from "../../canvas/paint";
import { automatic, sampleCells } from "../../canvas/ranging";
import { paletteOf } from "../../canvas/scale";
import { theme } from "../../canvas/theme";
import { useFrames } from "../../canvas/useFrames";
import type { Margins } from "./overlay";
import type { Scope } from "./scope";

const [LONGEST, SHORTEST, INSET] = [180, 48, 12];

export function Minimap({ scope, margins }: { scope: Scope; margins: Margins }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const [rows, cols] = [scope.slice.rows, scope.info.cols];
  const side = (size: number) => Math.round(Math.max((LONGEST * size) / Math.max(rows, cols), SHORTEST));
  const whole = useMemo(() => new Camera({ rows, cols, width: side(cols), height: side(rows) }), []);
  const kind = useComputed(() => scope.scale.value.kind);
  const shown = useComputed(() => scope.camera.value?.fitted === false);

  useFrames(() => {
    const [pictures, colours] = [shown.value ? scope.loader.overview.value : [], theme.value];
    const own = automatic(kind.value, sampleCells(pictures, whole));
    const palette = own && paletteOf(own, colours);
    return () => canvas.current && palette && paint(canvas.current, whole, pictures, palette);
  });

  const camera = scope.camera.value;
  const moveTo = (event: PointerEvent) => {
    if (event.buttons === 1) scope.move((now) => now.centredOn(whole.row(event.offsetY), whole.col(event.offsetX)));
  };
  const { width, height } = whole.frame;
  const [top, bottom] = (camera?.rows ?? []).map(whole.y);
  const [left, right] = (camera?.cols ?? []).map(whole.x);
  const style = {
    right: `${margins.right + INSET}px`,
    bottom: `${margins.bottom + INSET}px`,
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
