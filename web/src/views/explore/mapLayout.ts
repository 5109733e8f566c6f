/** Where each byte of the file map lies: the file runs along rows like text, and a zoom level halves a row. */

import type { FileMap } from "../../engine/calls.gen";
import type { Point } from "../../ui/gestures";

const LEAST_ROW_HEIGHT = 19;
const MOST_ROW_HEIGHT = 40;
const FEWEST_BYTES_IN_A_ROW = 32;

export interface MapView {
  level: number;
  start: number; // the byte in the top left corner
}

export const WHOLE: MapView = { level: 0, start: 0 };

export class MapLayout {
  readonly total: number;
  readonly rows: number;
  readonly rowHeight: number;
  readonly perRow: number;
  readonly level: number;
  readonly start: number;

  constructor(
    readonly map: FileMap,
    readonly width: number,
    readonly height: number,
    view: MapView,
  ) {
    this.total = map.edges.at(-1) ?? 1;
    const mostRows = Math.max(Math.floor(height / LEAST_ROW_HEIGHT), 1);
    const widest = Math.max(2 ** Math.ceil(Math.log2(this.total / mostRows)), FEWEST_BYTES_IN_A_ROW);
    this.rows = Math.max(Math.ceil(this.total / widest), Math.floor(height / MOST_ROW_HEIGHT), 1);
    this.rowHeight = height / this.rows;
    this.level = Math.min(Math.max(view.level, 0), Math.log2(widest / FEWEST_BYTES_IN_A_ROW));
    this.perRow = widest / 2 ** this.level;
    const last = this.total - (this.rows - 1) * this.perRow;
    this.start = this.level ? Math.max(Math.min(Math.round(view.start), last), 0) : 0;
  }

  byteAt({ x, y }: Point): number {
    return this.start + (Math.floor(y / this.rowHeight) + x / this.width) * this.perRow;
  }

  segmentOf(byte: number): number | null {
    const { edges } = this.map;
    if (byte < 0 || byte >= this.total) return null;
    let [low, high] = [0, edges.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((edges[middle] as number) <= byte) low = middle;
      else high = middle;
    }
    return low;
  }

  /** The boxes that a range of bytes takes up: one in each row that it touches. */
  boxes(from: number, to: number): [x: number, y: number, width: number][] {
    const [first, last] = [(from - this.start) / this.perRow, (to - this.start) / this.perRow];
    const boxes: [number, number, number][] = [];
    for (let row = Math.max(Math.floor(first), 0); row < Math.min(last, this.rows); row++) {
      const [left, right] = [Math.max(first - row, 0), Math.min(last - row, 1)];
      boxes.push([left * this.width, row * this.rowHeight, (right - left) * this.width]);
    }
    return boxes;
  }

  /** A view at `level` that has `byte` at a point. */
  placing(byte: number, level: number, at: Point = { x: this.width / 2, y: this.height / 2 }): MapView {
    const next = new MapLayout(this.map, this.width, this.height, { level, start: 0 });
    return { level: next.level, start: byte - next.byteAt(at) };
  }
}
