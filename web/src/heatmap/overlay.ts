/** Everything that is drawn on and around the picture. Each part draws with the origin at the plot's corner. */

import type { MatrixInfo } from "../engine/calls.gen";
import { drawGaps } from "./gaps";
import { drawValueRuler } from "./line";
import { drawMagnitudes } from "./magnitudes";
import { drawCursor, drawNumbers, drawOutlines, drawRings } from "./marks";
import { drawColumnRuler, drawColumnTokens, drawHeads, drawRowRuler } from "./rulers";
import type { Margins, Scene } from "./scene";
import type { HeatmapState } from "./state";

/** Room for the rulers alone. */
export const rulerMargins = ({ line, slice }: HeatmapState): Margins =>
  line
    ? { left: 76, top: 20, right: 16, bottom: 0 }
    : { left: 20 + 7 * String(slice.rows).length, top: 20, right: 0, bottom: 0 };

export function drawOverlay(
  context: CanvasRenderingContext2D,
  { line, slice }: HeatmapState,
  matrix: MatrixInfo,
  scene: Scene,
): void {
  const { camera, margins, statistics, hideBlocks } = scene;
  const { rows, cols, width, height } = camera.frame;
  context.translate(margins.left, margins.top);
  drawColumnRuler(context, scene);
  if (scene.columnTokens) drawColumnTokens(context, scene, scene.columnTokens);
  if (line) {
    drawValueRuler(context, scene);
  } else {
    drawRowRuler(context, scene);
    for (const heads of scene.heads ?? []) drawHeads(context, scene, heads);
    if (statistics) drawMagnitudes(context, scene, statistics, slice.firstRow);
  }

  context.beginPath();
  context.rect(0, 0, Math.min(camera.x(cols), width), Math.min(camera.y(rows), height));
  context.clip();
  if (!hideBlocks) drawOutlines(context, scene, matrix);
  if (rows > 1) drawRings(context, scene);
  if (!line && matrix.fits_float32) drawNumbers(context, scene);
  if (matrix.gaps) drawGaps(context, scene, matrix.gaps); // over the zeros that stand in for them
  for (const cell of [scene.pin, scene.hovered]) {
    if (cell) drawCursor(context, scene, cell, hideBlocks ? null : matrix, cell === scene.pin);
  }
}
