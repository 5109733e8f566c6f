/**
 * Pictures to pixels. Each device pixel looks up the cell under its centre, so the image agrees with
 * hovering at any pixel ratio and any distance into a tensor.
 */

import type { Picture } from "../engine/calls.gen";
import type { Camera, Cell, Span } from "./camera";

const images = new WeakMap<HTMLCanvasElement, ImageData>();

const within = ([start, stop]: Span, limit: number): Span => [Math.max(start, 0), Math.min(stop, limit)];

/** The cells of a picture that the camera sees. */
export function visibleCells(picture: Picture, { rows, cols }: Camera): { down: Span; across: Span } {
  const cells = ([start, stop]: Span, origin: number, step: number, count: number) =>
    within([Math.floor((start - origin) / step), Math.ceil((stop - origin) / step)], count);
  return {
    down: cells(rows, picture.row, picture.row_step, picture.height),
    across: cells(cols, picture.col, picture.col_step, picture.width),
  };
}

/** The cell of the front picture that holds a weight. */
export function cellValue(pictures: Picture[], { row, col }: Cell): number | undefined {
  for (const picture of pictures.toReversed()) {
    const [i, j] = [
      Math.floor((row - picture.row) / picture.row_step),
      Math.floor((col - picture.col) / picture.col_step),
    ];
    if (i >= 0 && j >= 0 && i < picture.height && j < picture.width) return picture.cells[i * picture.width + j];
  }
  return undefined;
}

/** Later pictures cover earlier ones. */
export function paint(
  canvas: HTMLCanvasElement,
  camera: Camera,
  pictures: Picture[],
  colour: (value: number) => number,
): void {
  const { frame } = camera;
  const [width, height] = [Math.round(frame.width * devicePixelRatio), Math.round(frame.height * devicePixelRatio)];
  let image = images.get(canvas);
  if (image?.width !== width || image.height !== height) {
    image = new ImageData(width, height);
    images.set(canvas, image);
    Object.assign(canvas, { width, height });
  }
  const pixels = new Uint32Array(image.data.buffer).fill(0);
  // The first device pixel whose centre lies at or past an edge in tensor space.
  const edge = (view: number, size: number, limit: number) =>
    Math.min(Math.max(Math.ceil((view * limit) / size - 0.5), 0), limit);
  const pixelX = (col: number) => edge(camera.x(Math.min(col, frame.cols)), frame.width, width);
  const pixelY = (row: number) => edge(camera.y(Math.min(row, frame.rows)), frame.height, height);

  for (const picture of pictures) {
    const { down, across } = visibleCells(picture, camera);
    if (across[0] >= across[1]) continue;
    const edges = Int32Array.from({ length: across[1] - across[0] + 1 }, (_, i) =>
      pixelX(picture.col + (across[0] + i) * picture.col_step),
    );
    const [left, right] = [edges[0] as number, edges.at(-1) as number];
    for (let i = down[0]; i < down[1]; i++) {
      const [top, bottom] = [
        pixelY(picture.row + i * picture.row_step),
        pixelY(picture.row + (i + 1) * picture.row_step),
      ];
      if (top === bottom) continue;
      const line = top * width;
      paintRow(pixels, line, edges, picture.cells, i * picture.width + across[0], colour);
      for (let y = top + 1; y < bottom; y++) pixels.copyWithin(y * width + left, line + left, line + right);
    }
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

function paintRow(
  pixels: Uint32Array,
  line: number,
  edges: Int32Array,
  cells: Float32Array,
  first: number,
  colour: (value: number) => number,
): void {
  let x = edges[0] as number;
  for (let j = 1; j < edges.length; j++) {
    const stop = edges[j] as number;
    if (x === stop) continue;
    const value = colour(cells[first + j - 1] as number);
    while (x < stop) pixels[line + x++] = value;
  }
}

/** Some thousands of the visible cells, evenly spread, to choose a colour range from. */
export function sampleCells(pictures: Picture[], camera: Camera): number[] {
  const areas = pictures.map((picture) => {
    const { down, across } = visibleCells(picture, camera);
    const width = Math.max(across[1] - across[0], 0);
    return { picture, top: down[0], left: across[0], width, count: width * Math.max(down[1] - down[0], 0) };
  });
  const stride = Math.max(areas.reduce((sum, { count }) => sum + count, 0) / 8009, 1);
  const sample: number[] = [];
  for (const { picture, top, left, width, count } of areas) {
    for (let at = 0; at < count; at += stride) {
      sample.push(
        picture.cells[(top + Math.floor(at / width)) * picture.width + left + Math.floor(at % width)] as number,
      );
    }
  }
  return sample;
}
