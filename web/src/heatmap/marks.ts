/** What is drawn over the weights themselves. */

import type { MatrixInfo, Picture } from "../engine/calls.gen";
import { roundedText } from "../ui/format";
import { multiples } from "../ui/ticks";
import type { Cell } from "./camera";
import { cellValue } from "./paint";
import { INFINITY_COLOUR, NAN_COLOUR } from "./scale";
import type { Scene } from "./scene";

const OUTLINE_FROM = 24; // pixels between lines
const RINGS_BELOW = 8; // pixels per weight
const NUMBERS_FROM = 56;
const RINGS_IN_A_TILE = 16; // for each of outliers and non-finite values; more would hide the picture

export const hasBlocks = (info: MatrixInfo) => info.block * info.block_rows > 1;

export function drawOutlines(context: CanvasRenderingContext2D, { camera, theme }: Scene, info: MatrixInfo): void {
  const kinds = [
    { weights: info.sub_block, alpha: 0.3, width: 1, from: 2 * OUTLINE_FROM },
    {
      weights: info.block,
      alpha: 0.8,
      width: camera.colScale >= 4 && info.block > info.sub_block ? 2 : 1,
      from: OUTLINE_FROM,
    },
  ];
  context.fillStyle = theme.text;
  if (info.block_rows > 1 && camera.rowScale >= 2 && info.block_rows * camera.rowScale >= OUTLINE_FROM) {
    context.globalAlpha = 0.8;
    for (let row = Math.max(camera.rows[0], 1); row < camera.rows[1]; row++) {
      if ((row % info.rows) % info.block_rows === 0)
        context.fillRect(0, Math.round(camera.y(row) - 0.5), camera.frame.width, 1);
    }
  }
  // Where a weight is under two pixels wide, lines would hide whole columns.
  const drawn = info.block > 1 && camera.colScale >= 2 ? kinds : [];
  for (const { weights, alpha, width } of drawn.filter((kind) => kind.weights * camera.colScale >= kind.from)) {
    context.globalAlpha = alpha;
    for (const col of multiples([Math.max(camera.cols[0], 1), camera.cols[1] - 1], weights)) {
      context.fillRect(Math.round(camera.x(col) - width / 2), 0, width, camera.frame.height);
    }
  }
  context.globalAlpha = 1;
}

export function drawCursor(
  context: CanvasRenderingContext2D,
  { camera, theme }: Scene,
  cell: Cell,
  outlined: MatrixInfo | null,
  pinned: boolean,
): void {
  const box = ({ row, col }: Cell, rows: number, cols: number, least: number): [number, number, number, number] => {
    const [width, height] = [Math.max(cols * camera.colScale, least), Math.max(rows * camera.rowScale, least)];
    return [camera.x(col + cols / 2) - width / 2, camera.y(row + rows / 2) - height / 2, width, height];
  };
  if (camera.frame.rows === 1) {
    context.fillStyle = pinned ? theme.text : theme.muted;
    context.fillRect(Math.floor(camera.x(cell.col + 0.5)), 0, 1, camera.frame.height);
    return;
  }
  if (outlined && outlined.sub_block * outlined.block_rows > 1 && Math.min(camera.rowScale, camera.colScale) >= 3) {
    context.strokeStyle = theme.dark ? "#ffd43b" : "#946200";
    context.lineWidth = 1;
    const { rows, block_rows, sub_block } = outlined;
    const corner = { row: cell.row - ((cell.row % rows) % block_rows), col: cell.col - (cell.col % sub_block) };
    context.strokeRect(...box(corner, block_rows, sub_block, 0));
  }
  for (const [colour, width] of [
    [theme.page, 4],
    [pinned ? theme.accent : theme.text, 2],
  ] as const) {
    context.strokeStyle = colour;
    context.lineWidth = width;
    context.strokeRect(...box(cell, 1, 1, 7));
  }
}

const notable = new WeakMap<Picture, number[]>();

/** A few cells of a picture that are not finite, and its largest that are. */
function notableCells(picture: Picture): number[] {
  const known = notable.get(picture);
  if (known) return known;
  const { cells } = picture;
  const size = (at: number) => Math.abs(cells[at] as number);
  const odd: number[] = [];
  let largest: number[] = [];
  let threshold = 0;
  for (let at = 0; at < cells.length; at++) {
    const magnitude = size(at);
    if (magnitude <= threshold) continue;
    if (Number.isFinite(magnitude)) {
      largest = [...largest, at].sort((a, b) => size(b) - size(a)).slice(0, RINGS_IN_A_TILE);
      threshold = largest.length < RINGS_IN_A_TILE ? 0 : size(largest.at(-1) as number);
    } else if (odd.length < RINGS_IN_A_TILE && at - (odd.at(-1) ?? -Infinity) > 16) {
      odd.push(at);
    }
  }
  notable.set(picture, [...odd, ...largest]);
  return [...odd, ...largest];
}

/** One odd pixel among a million is there to see, but not to find. */
export function drawRings(context: CanvasRenderingContext2D, { camera, theme, pictures, outliersFrom }: Scene): void {
  if (Math.min(camera.rowScale, camera.colScale) >= RINGS_BELOW) return;
  const { steps } = camera;
  for (const picture of pictures.filter((p) => p.exact && p.row_step === steps.row && p.col_step === steps.col)) {
    for (const at of notableCells(picture)) {
      const value = picture.cells[at] as number;
      if (Math.abs(value) <= outliersFrom) continue;
      const y = camera.y(picture.row + (Math.floor(at / picture.width) + 0.5) * picture.row_step);
      const x = camera.x(picture.col + ((at % picture.width) + 0.5) * picture.col_step);
      const colour = Number.isNaN(value) ? NAN_COLOUR : Number.isFinite(value) ? theme.text : INFINITY_COLOUR;
      context.beginPath();
      context.arc(x, y, 8, 0, 2 * Math.PI);
      for (const [style, width] of [
        [theme.page, 4],
        [colour, 2],
      ] as const) {
        context.strokeStyle = style;
        context.lineWidth = width;
        context.stroke();
      }
    }
  }
}

export function drawNumbers(context: CanvasRenderingContext2D, { camera, theme, pictures, exact }: Scene): void {
  if (!exact || camera.colScale < NUMBERS_FROM || camera.rowScale < 20) return;
  context.textAlign = "center";
  for (let row = camera.rows[0]; row < camera.rows[1]; row++) {
    for (let col = camera.cols[0]; col < camera.cols[1]; col++) {
      const value = cellValue(pictures, { row, col }) ?? 0;
      const text = Number.isInteger(value) && Math.abs(value) < 1e6 ? String(value) : roundedText(value);
      const [x, y, half] = [camera.x(col + 0.5), camera.y(row + 0.5), context.measureText(text).width / 2 + 2];
      context.fillStyle = `color-mix(in srgb, ${theme.page} 70%, transparent)`;
      context.fillRect(x - half, y - 7, 2 * half, 14);
      context.fillStyle = theme.text;
      context.fillText(text, x, y + 0.5, camera.colScale - 4);
    }
  }
}
