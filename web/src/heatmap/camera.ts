/**
 * The one place where coordinates are converted.
 *
 * Tensor space counts weights (row, col). View space counts CSS pixels from the plot's corner (x, y).
 * Canvas space is view space times the canvas's own pixel ratio; only paint.ts uses it.
 */

import { binaryStep } from "../ui/ticks";

export type Span = [start: number, stop: number];

export interface Cell {
  row: number;
  col: number;
}

export interface Region {
  rows: Span;
  cols: Span;
}

export interface Frame {
  rows: number;
  cols: number;
  width: number;
  height: number;
}

const MOST_PIXELS_PER_WEIGHT = 96;
const LEGIBLE = 16; // pixels per weight, at which each row has its label

const clamp = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);

/**
 * One zoom serves both axes, but neither is drawn smaller than fills the plot. So a tall, thin tensor
 * fits with each axis scaled on its own, and its weights become square as the zoom grows.
 * `least` holds an axis at a larger scale in the same way, to show a few rows of a wide tensor.
 */
export class Camera {
  readonly zoom: number;
  readonly rowScale: number; // pixels per weight
  readonly colScale: number;
  readonly top: number; // the plot's corner, in tensor space
  readonly left: number;
  readonly fitted: boolean;

  constructor(
    readonly frame: Frame,
    zoom = 0,
    top = 0,
    left = 0,
    private readonly least: Cell = { row: 0, col: 0 },
    /** What it was made to show. It goes on showing that in a frame of any size, until it is moved. */
    readonly target: Region | null = null,
  ) {
    const rowFit = Math.min(frame.height / frame.rows, frame.rows > 1 ? MOST_PIXELS_PER_WEIGHT : Infinity);
    const colFit = Math.min(frame.width / frame.cols, MOST_PIXELS_PER_WEIGHT);
    this.zoom = clamp(zoom, Math.min(rowFit, colFit), MOST_PIXELS_PER_WEIGHT);
    this.rowScale = Math.max(this.zoom, least.row, rowFit);
    this.colScale = Math.max(this.zoom, least.col, colFit);
    this.fitted = this.rowScale <= rowFit * 1.0001 && this.colScale <= colFit * 1.0001;
    this.top = Math.max(Math.min(top, frame.rows - frame.height / this.rowScale), 0);
    this.left = Math.max(Math.min(left, frame.cols - frame.width / this.colScale), 0);
  }

  /** The closest view that holds these weights, centred on them. */
  static showing(frame: Frame, { rows, cols }: Region): Camera {
    const [down, across] = [frame.height / (rows[1] - rows[0]), frame.width / (cols[1] - cols[0])];
    const zoom = Math.min(down, across);
    const stretched = (scale: number) => (scale > 3 * zoom ? Math.min(scale, LEGIBLE) : 0);
    const least = { row: stretched(down), col: stretched(across) };
    const middle = ([start, stop]: Span) => (start + stop) / 2;
    const { top, left } = new Camera(frame, zoom, 0, 0, least).centredOn(middle(rows), middle(cols));
    return new Camera(frame, zoom, top, left, least, { rows, cols });
  }

  x = (col: number) => (col - this.left) * this.colScale;
  y = (row: number) => (row - this.top) * this.rowScale;
  col = (x: number) => this.left + x / this.colScale;
  row = (y: number) => this.top + y / this.rowScale;

  cellAt(x: number, y: number): Cell | null {
    const cell = { row: Math.floor(this.row(y)), col: Math.floor(this.col(x)) };
    const inPlot = x >= 0 && y >= 0 && x < this.frame.width && y < this.frame.height;
    return inPlot && cell.row < this.frame.rows && cell.col < this.frame.cols ? cell : null;
  }

  /** The rows of which any part shows. */
  get rows(): Span {
    return [Math.floor(this.top + 1e-6), Math.min(Math.ceil(this.row(this.frame.height) - 1e-6), this.frame.rows)];
  }

  get cols(): Span {
    return [Math.floor(this.left + 1e-6), Math.min(Math.ceil(this.col(this.frame.width) - 1e-6), this.frame.cols)];
  }

  /** Weights per cell: a power of two, and large enough that no cell is thinner than a pixel and gets lost. */
  get steps(): Cell {
    return { row: binaryStep(1 / this.rowScale), col: binaryStep(1 / this.colScale) };
  }

  shows({ row, col }: Cell): boolean {
    return row >= this.rows[0] && row < this.rows[1] && col >= this.cols[0] && col < this.cols[1];
  }

  panned(dx: number, dy: number): Camera {
    return new Camera(this.frame, this.zoom, this.row(-dy), this.col(-dx), this.least);
  }

  /** The weight under (x, y) stays there. */
  zoomed(factor: number, x = this.frame.width / 2, y = this.frame.height / 2): Camera {
    const least = { row: this.least.row * Math.min(factor, 1), col: this.least.col * Math.min(factor, 1) };
    const { zoom, rowScale, colScale } = new Camera(this.frame, this.zoom * factor, 0, 0, least);
    return new Camera(this.frame, zoom, this.row(y) - y / rowScale, this.col(x) - x / colScale, least);
  }

  centredOn(row: number, col: number): Camera {
    const { width, height } = this.frame;
    return new Camera(
      this.frame,
      this.zoom,
      row - height / 2 / this.rowScale,
      col - width / 2 / this.colScale,
      this.least,
    );
  }

  inFrame(frame: Frame): Camera {
    if (this.target) return Camera.showing(frame, this.target);
    if (this.fitted) return new Camera(frame);
    const { width, height } = this.frame;
    return new Camera(frame, this.zoom, 0, 0, this.least).centredOn(this.row(height / 2), this.col(width / 2));
  }
}
