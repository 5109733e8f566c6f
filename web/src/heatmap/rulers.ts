/** Row and column numbers, tokens and attention heads, beside the plot. */

import type { Heads } from "../engine/calls.gen";
import type { Theme } from "../ui/theme";
import { binaryStep, multiples, roundStep } from "../ui/ticks";
import type { Camera } from "./camera";
import type { Scene } from "./scene";

const TOKEN_CHARACTERS = 16;
const COLUMN_CHARACTERS = 10;
const LABEL_HEIGHT = 14;
export const TOKEN_GUTTER = { left: 112, top: 68 };

function shortened(token = "", most = TOKEN_CHARACTERS): string {
  const letters = [...token];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : token;
}

/** The pinned weight's row or column, on a patch of the accent colour whose middle is (x, y). */
function drawPinLabel(context: CanvasRenderingContext2D, theme: Theme, text: string, x: number, y: number): void {
  const width = context.measureText(text).width + 6;
  context.fillStyle = theme.accent;
  context.fillRect(x - width / 2, y - LABEL_HEIGHT / 2, width, LABEL_HEIGHT);
  context.fillStyle = theme.page;
  context.textAlign = "center";
  context.fillText(text, x, y);
}

export function drawColumnRuler(context: CanvasRenderingContext2D, { camera, theme, pin }: Scene): void {
  context.fillStyle = theme.muted;
  context.textAlign = "left";
  const label = context.measureText(String(camera.frame.cols)).width;
  const step = binaryStep((label + 50) / camera.colScale);
  const pinned = pin && camera.shows(pin) ? pin.col : null;
  const canvasEnd = context.canvas.clientWidth - context.getTransform().e / devicePixelRatio;
  const pinX = pinned === null ? Infinity : Math.min(camera.x(pinned + 0.5), canvasEnd - label / 2 - 3);
  for (const col of multiples([camera.left, camera.cols[1] - 1], step)) {
    const x = camera.x(col);
    context.fillRect(Math.round(x), -6, 1, 6);
    const hasRoom = x + label < camera.frame.width + 12 && Math.abs(x + 3 + label / 2 - pinX) > label + 6;
    if (hasRoom) context.fillText(String(col), x + 3, -10);
  }
  if (pinned !== null) drawPinLabel(context, theme, String(pinned), pinX, -10);
}

/** Above the column ruler, reading upwards. */
export function drawColumnTokens(
  context: CanvasRenderingContext2D,
  { camera, theme, margins }: Scene,
  tokens: Map<number, string>,
): void {
  context.save();
  context.rotate(-Math.PI / 2);
  context.textAlign = "left";
  context.fillStyle = theme.text;
  for (const col of multiples([camera.cols[0], camera.cols[1] - 1], Math.max(roundStep(13 / camera.colScale), 1))) {
    const x = camera.x(col + 0.5);
    if (x >= 0) context.fillText(shortened(tokens.get(col), COLUMN_CHARACTERS), 20, x, margins.top - 20);
  }
  context.restore();
}

/** Tokens are worth reading, so their labels stand closer together. */
export function labelledRows(camera: Camera, tokens: boolean): number[] {
  const step = Math.max(roundStep((tokens ? 13 : 48) / camera.rowScale), 1);
  return multiples([camera.rows[0], camera.rows[1] - 1], step).filter((row) => camera.y(row + 0.5) >= 0);
}

export function drawRowRuler(context: CanvasRenderingContext2D, { camera, theme, tokens, pin }: Scene): void {
  const digits = context.measureText(String(camera.frame.rows)).width;
  const drawToken = (row: number, y: number, colour: string) => {
    context.fillStyle = colour;
    context.fillText(shortened(tokens?.get(row)), -14 - digits, y, 110);
  };
  const pinned = pin && camera.shows(pin) ? pin.row : null;
  const pinY = pinned === null ? Infinity : Math.min(camera.y(pinned + 0.5), camera.frame.height - LABEL_HEIGHT / 2);
  context.textAlign = "right";
  for (const row of labelledRows(camera, !!tokens)) {
    const y = camera.y(row + 0.5);
    if (y > camera.frame.height || Math.abs(y - pinY) < LABEL_HEIGHT - 2) continue;
    context.fillStyle = theme.muted;
    context.fillText(String(row), -7, y);
    drawToken(row, y, theme.text);
  }
  if (pinned === null) return;
  drawToken(pinned, pinY, theme.accent);
  drawPinLabel(context, theme, String(pinned), -7 - context.measureText(String(pinned)).width / 2, pinY);
}

/** A band for each head in the outermost gutter, and a line across the plot between heads. */
export function drawHeads(context: CanvasRenderingContext2D, { camera, theme, margins }: Scene, heads: Heads): void {
  const { width, height } = camera.frame;
  const down = heads.axis === "rows";
  const [place, scale, length, span] = down
    ? [camera.y, camera.rowScale, height, camera.rows]
    : [camera.x, camera.colScale, width, camera.cols];
  const size = heads.size * scale;
  if (size < 3) return;
  context.save();
  // From here on x runs along the heads and y across them; for rows, x runs up the screen so that text reads upwards.
  if (down) context.transform(0, -1, 1, 0, 0, 0);
  const gutter = 3 - (down ? margins.left : margins.top);
  const along = (at: number) => (down ? -at : at);
  context.textAlign = "center";
  const labelEvery = binaryStep(20 / size);
  const first = Math.max(Math.floor((span[0] - heads.start) / heads.size), 0);
  for (let head = first; head < heads.count && heads.start + head * heads.size < span[1]; head++) {
    const edge = place(heads.start + head * heads.size);
    const [from, to] = [Math.max(edge, 0), Math.min(edge + size, length)];
    context.fillStyle = theme.line;
    context.globalCompositeOperation = "destination-over"; // under any label that spills from a narrow neighbour
    context.fillRect(along(from), gutter, along(to - from - 1), 14);
    context.globalCompositeOperation = "source-over";
    context.fillStyle = theme.text;
    const named = `${heads.label} ${head}`;
    const label = context.measureText(named).width < to - from - 2 ? named : String(head);
    if (head % labelEvery === 0 && to - from >= Math.min(size - 1, 16))
      context.fillText(label, along((from + to) / 2), gutter + 7.5);
    context.globalAlpha = 0.55;
    if (edge > 0 && size >= 24) context.fillRect(along(Math.round(edge)), 0, 1, down ? width : height);
    context.globalAlpha = 1;
  }
  context.restore();
}
