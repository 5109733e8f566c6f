/** A heatmap whose rows and columns without values are hatched. */

import { useMemo, useRef } from "preact/hooks";
import type { Span } from "../../canvas/camera";
import type { Scale } from "../../canvas/scale";
import { prepare, theme } from "../../canvas/theme";
import { useFrames } from "../../canvas/useFrames";
import type { Drawing, Gaps } from "../../engine/calls.gen";
import { Heatmaps } from "../compare/Heatmaps";
import { Lockstep } from "../compare/lockstep";

const SPACING = 7;

/** The first pixel whose centre lies past a place, as in `paint`. */
const edge = (place: number) => Math.ceil(place - 0.5);

export function GappedHeatmap({ drawing, fixed, log }: { drawing: Drawing; fixed?: Scale; log?: boolean }) {
  const lock = useMemo(
    () => new Lockstep([{ drawing, group: "", fixed }], 0, log ? { scale: "log" } : {}),
    [drawing.key],
  );
  return (
    <Heatmaps key={drawing.key} lock={lock} below={drawing.gaps && <Hatching lock={lock} gaps={drawing.gaps} />} />
  );
}

/** A cell that stands for several rows or columns shows their values if any has some. */
function wholeCells([start = 0, stop = 0]: number[], step: number, count: number): Span {
  return [Math.ceil(start / step) * step, stop === count ? stop : Math.floor(stop / step) * step];
}

function Hatching({ lock, gaps }: { lock: Lockstep; gaps: Gaps }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  useFrames(() => {
    const [camera, colours] = [lock.camera.value, theme.value];
    return () => {
      const section = canvas.current?.closest("section");
      const picture = section?.querySelector(".heat");
      if (!camera || !canvas.current || !section || !picture) return;
      const { width, height, rows, cols } = camera.frame;
      const [outer, inner] = [section.getBoundingClientRect(), picture.getBoundingClientRect()];
      const place = { left: inner.x - outer.x, top: inner.y - outer.y, width, height };
      for (const [side, pixels] of Object.entries(place)) canvas.current.style.setProperty(side, `${pixels}px`);
      const context = prepare(canvas.current, width, height);
      const cover = (down: number[], across: number[]) => {
        const [top, bottom] = wholeCells(down, camera.steps.row, rows).map((row) => edge(camera.y(row))) as Span;
        const [left, right] = wholeCells(across, camera.steps.col, cols).map((col) => edge(camera.x(col))) as Span;
        if (top < bottom && left < right) context.fillRect(left, top, right - left, bottom - top);
      };
      context.fillStyle = colours.page;
      for (const run of gaps.rows) cover(run, [0, cols]);
      for (const run of gaps.cols) cover([0, rows], run);
      context.globalCompositeOperation = "source-atop";
      context.strokeStyle = colours.muted;
      context.globalAlpha = 0.5;
      context.beginPath();
      for (let x = 0; x < width + height; x += SPACING) {
        context.moveTo(x, 0);
        context.lineTo(x - height, height);
      }
      context.stroke();
    };
  });
  if (!gaps.rows.length && !gaps.cols.length) return null;
  return (
    <div class="hatching">
      <canvas ref={canvas} />
      <span class="muted">Hatched: {gaps.label}</span>
    </div>
  );
}
