/**
 * The one place where coordinates are converted.
 *
 * Tensor space counts weights (row, col). View space counts CSS pixels from the plot's corner (x, y).
 * Canvas space is view space times the canvas's own pixel ratio; only paint.ts uses it.
 */

import { binaryStep } from "./ticks";

export type Span = [start: number, stop: number];

export interface Cell {
  row: number;
  col: number;
}

export interface Frame {
  rows: number;
  cols: number;
  width: number;
  height: number;
}

const MOST_PIXELS_PER_WEIGHT = 96;

const clamp = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);

/**
 * One zoom serves both axes, but neither is drawn smaller than fills the plot. So a tall, thin tensor
 * fits with each axis scaled on its own, and its weights become square as the zoom grows.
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
  ) {
    const rowFit = Math.min(frame.height / frame.rows, frame.rows > 1 ? MOST_PIXELS_PER_WEIGHT : Infinity);
    const colFit = Math.min(frame.width / frame.cols, MOST_PIXELS_PER_WEIGHT);
    this.zoom = clamp(zoom, Math.min(rowFit, colFit), MOST_PIXELS_PER_WEIGHT);
    this.fitted = this.zoom <= Math.min(rowFit, colFit) * 1.0001;
    this.rowScale = Math.max(this.zoom, rowFit);
    this.colScale = Math.max(this.zoom, colFit);
    this.top = Math.max(Math.min(top, frame.rows - frame.height / this.rowScale), 0);
    this.left = Math.max(Math.min(left, frame.cols - frame.width / this.colScale), 0);
  }

  /** The closest view that holds these weights, centred on them. */
  static showing(frame: Frame, rows: Span, cols: Span): Camera {
    const zoom = Math.min(frame.height / (rows[1] - rows[0]), frame.width / (cols[1] - cols[0]));
    return new Camera(frame, zoom).centredOn((rows[0] + rows[1]) / 2, (cols[0] + cols[1]) / 2);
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
    return new Camera(this.frame, this.zoom, this.row(-dy), this.col(-dx));
  }

  /** The weight under (x, y) stays there. */
  zoomed(factor: number, x = this.frame.width / 2, y = this.frame.height / 2): Camera {
    const { zoom, rowScale, colScale } = new Camera(this.frame, this.zoom * factor);
    return new Camera(this.frame, zoom, this.row(y) - y / rowScale, this.col(x) - x / colScale);
  }

  centredOn(row: number, col: number): Camera {
    const { width, height } = this.frame;
    return new Camera(this.frame, this.zoom, row - height / 2 / this.rowScale, col - width / 2 / this.colScale);
  }

  inFrame(frame: Frame): Camera {
    const { width, height } = this.frame;
    return new Camera(frame, this.fitted ? 0 : this.zoom).centredOn(this.row(height / 2), this.col(width / 2));
  }
}
