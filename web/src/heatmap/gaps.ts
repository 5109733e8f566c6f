/** Hatching over the rows and columns that have no values. */

import type { Gaps } from "../engine/calls.gen";
import type { Span } from "./camera";
import type { Scene } from "./scene";

const SPACING = 7;

/** The first pixel whose centre lies past a place, as in `paint`. */
const edge = (place: number) => Math.ceil(place - 0.5);

/** A cell that stands for several rows or columns shows their values if any has some. */
function wholeCells([start = 0, stop = 0]: number[], step: number, count: number): Span {
  return [Math.ceil(start / step) * step, stop === count ? stop : Math.floor(stop / step) * step];
}

export function drawGaps(context: CanvasRenderingContext2D, { camera, theme }: Scene, gaps: Gaps): void {
  const { width, height, rows, cols } = camera.frame;
  const cover = (down: number[], across: number[]) => {
    const [top, bottom] = wholeCells(down, camera.steps.row, rows).map((row) => edge(camera.y(row))) as Span;
    const [left, right] = wholeCells(across, camera.steps.col, cols).map((col) => edge(camera.x(col))) as Span;
    if (top < bottom && left < right) context.rect(left, top, right - left, bottom - top);
  };
  context.save();
  context.beginPath();
  for (const run of gaps.rows) cover(run, [0, cols]);
  for (const run of gaps.cols) cover([0, rows], run);
  context.clip();
  context.fillStyle = theme.page;
  context.fillRect(0, 0, width, height);
  context.strokeStyle = theme.muted;
  context.globalAlpha = 0.5;
  context.beginPath();
  for (let x = 0; x < width + height; x += SPACING) {
    context.moveTo(x, 0);
    context.lineTo(x - height, height);
  }
  context.stroke();
  context.restore();
}
