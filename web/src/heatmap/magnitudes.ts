/** Side plots of each row's and column's magnitude, which show stripes and outlier channels. */

import type { Magnitudes, Statistics } from "../engine/calls.gen";
import { roundedText } from "../ui/format";
import type { Scene } from "./scene";

const GAP = 4;

/** For each pixel along an axis, the largest magnitude under it. `index` maps a pixel to a row or column. */
export function perPixel({ start, step, rms }: Magnitudes, pixels: number, index: (pixel: number) => number): number[] {
  return Array.from({ length: Math.floor(pixels) }, (_, pixel) => {
    const from = (index(pixel) - start) / step;
    const to = (index(pixel + 1) - start) / step;
    const first = Math.floor(to - from < 1 ? (from + to) / 2 : from);
    const stop = Math.min(to - from < 1 ? first + 1 : Math.ceil(to), rms.length);
    let most = 0;
    for (let at = Math.max(first, 0); at < stop; at++) most = Math.max(most, rms[at] as number);
    return most;
  });
}

export function drawMagnitudes(
  context: CanvasRenderingContext2D,
  { camera, theme, margins }: Scene,
  statistics: Statistics,
  firstRow: number,
): void {
  const { width, height, rows, cols } = camera.frame;
  const byRow = perPixel(statistics.rows, Math.min(height, camera.y(rows)), (y) => camera.row(y) + firstRow);
  const byCol = perPixel(statistics.cols, Math.min(width, camera.x(cols)), camera.col);
  const [mostRow, mostCol] = [Math.max(...byRow), Math.max(...byCol)];
  const [across, down] = [margins.right - 3 * GAP, margins.bottom - GAP];
  context.globalAlpha = 0.6;
  context.fillStyle = theme.accent;
  // One path of a thousand bars is far slower to fill than a thousand rectangles.
  for (const [y, size] of byRow.entries()) context.fillRect(width + GAP, y, (across * size) / mostRow, 1);
  for (const [x, size] of byCol.entries()) context.fillRect(x, height + GAP, 1, (down * size) / mostCol);
  context.globalAlpha = 1;
  context.fillStyle = theme.muted;
  context.textAlign = "right";
  context.fillText(roundedText(mostRow, 2), width + GAP + across, -10, across - 10);
  context.fillText(roundedText(mostCol, 2), -4, height + GAP + down - 5, margins.left - 6);
  context.textAlign = "left";
  context.fillText("RMS", width + 2 * GAP, height + 4 * GAP);
}
