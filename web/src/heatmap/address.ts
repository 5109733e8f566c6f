/** A heatmap's part of the URL hash. Whatever does not fit the tensor falls back to its default. */

import type { TensorInfo } from "../engine/calls.gen";
import type { Place } from "../state/place";
import { Camera, type Cell, type Frame, type Span } from "./camera";

const SMALL_SLICE = 1024; // weights; convolution kernels are better seen all together
const CLOSE_UP: Cell = { row: 20, col: 28 }; // weights on each side of one that is jumped to

/** The rows that are shown as one matrix, counted through all leading axes. */
export interface Rows {
  firstRow: number;
  rows: number;
}

/** Of a tensor: those at one index of the leading axes, or all of them. */
export interface Slice extends Rows {
  index: number[] | null;
}

export const allRows = (info: TensorInfo) => info.leading.reduce((rows, size) => rows * size, info.rows);

export function sliceAt(place: Place, info: TensorInfo): Slice {
  const all = place.slice === undefined ? info.rows * info.cols < SMALL_SLICE : place.slice === "all";
  if (all || !info.leading.length) return { index: null, firstRow: 0, rows: allRows(info) };
  const asked = (place.slice ?? "").split(",").map(Number);
  const index = info.leading.map((size, axis) => Math.min(Math.max(Math.floor(asked[axis] || 0), 0), size - 1));
  const number = info.leading.reduce((flat, size, axis) => flat * size + (index[axis] ?? 0), 0);
  return { index, firstRow: number * info.rows, rows: info.rows };
}

/** The index of the slice that holds a row of the whole tensor. */
function sliceOfRow(row: number, info: TensorInfo): number[] {
  const after = (axis: number) => info.leading.slice(axis + 1).reduce((rows, size) => rows * size, info.rows);
  return info.leading.map((size, axis) => Math.floor(row / after(axis)) % size);
}

/** The place that shows one weight close up, pinned. Its row counts through the whole tensor. */
export function closeUp({ row, col }: Cell, info: TensorInfo, from: Place = {}): Place {
  const slice = sliceAt(from, info);
  const index = slice.index ? sliceOfRow(row, info).join() : from.slice;
  return { slice: index, ...around({ row: row % slice.rows, col }, slice.rows, info.cols) };
}

/** The region close around one weight of a slice, with that weight pinned. */
export function around({ row, col }: Cell, rows: number, cols: number): Place {
  const span = (at: number, reach: number, size: number) => {
    const start = Math.max(Math.min(at - reach, size - 2 * reach), 0);
    return `${start}:${start + 2 * reach}`;
  };
  return { rows: span(row, CLOSE_UP.row, rows), cols: span(col, CLOSE_UP.col, cols), at: `${row},${col}` };
}

export function spanOf(text: string | undefined, size: number): Span {
  const [, from, to] = /^(\d*):(\d*)$/.exec(text ?? "") ?? [];
  const start = Math.max(Math.min(Number(from || 0), size - 1), 0);
  return [start, Math.max(Math.min(to ? Number(to) : size, size), start + 1)];
}

export const cameraAt = (place: Place, frame: Frame) =>
  Camera.showing(frame, { rows: spanOf(place.rows, frame.rows), cols: spanOf(place.cols, frame.cols) });

/** An axis that is wholly in view is left out. */
export function regionOf(camera: Camera): Pick<Place, "rows" | "cols"> {
  const text = ([start, stop]: Span, size: number) => {
    const span = [Math.round(start), Math.min(Math.round(stop), size)];
    return span[0] === 0 && span[1] === size ? undefined : span.join(":");
  };
  const { frame, target } = camera;
  return {
    rows: text(target?.rows ?? [camera.top, camera.row(frame.height)], frame.rows),
    cols: text(target?.cols ?? [camera.left, camera.col(frame.width)], frame.cols),
  };
}

export function pinAt(place: Place, rows: number, cols: number): Cell | null {
  const [, row, col] = (/^(\d+),(\d+)$/.exec(place.at ?? "") ?? []).map(Number);
  return row !== undefined && col !== undefined && row < rows && col < cols ? { row, col } : null;
}

export function rangeAt(place: Place): Span | null {
  const [low = Number.NaN, high = Number.NaN] = (place.range ?? "").split(":").map(Number.parseFloat);
  return Number.isFinite(high - low) && low < high && (place.scale !== "log" || low > 0) ? [low, high] : null;
}
