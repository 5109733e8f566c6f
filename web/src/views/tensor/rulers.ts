/** Row and column numbers around the plot. The context's origin is the plot's corner. */

import type { Camera } from "../../canvas/camera";
import type { Theme } from "../../canvas/theme";
import { binaryStep, multiples, roundStep } from "../../canvas/ticks";

export function drawRulers(context: CanvasRenderingContext2D, camera: Camera, theme: Theme): void {
  const { frame, rows, cols } = camera;
  context.fillStyle = theme.muted;
  context.textAlign = "left";
  const room = 30 + context.measureText(String(frame.cols)).width;
  for (const col of multiples([camera.left, cols[1] - 1], binaryStep(room / camera.colScale))) {
    const x = camera.x(col);
    context.fillRect(Math.round(x), -6, 1, 6);
    if (x + room - 40 < frame.width) context.fillText(String(col), x + 3, -10);
  }
  context.textAlign = "right";
  for (const row of multiples([rows[0], rows[1] - 1], Math.max(roundStep(44 / camera.rowScale), 1))) {
    const y = camera.y(row + 0.5);
    if (y >= 0 && y < frame.height - 4) context.fillText(String(row), -7, y);
  }
}
