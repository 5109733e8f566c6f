/**
 * Pictures to pixels. Each pixel looks up the cell under its centre, so the image agrees with
 * hovering at any pixel ratio and any distance into a tensor.
 */

import type { Picture } from "../engine/calls.gen";
import type { Camera, Cell, Span } from "./camera";
import { Colouring } from "./colouring";
import type { Palette } from "./scale";

/** What a canvas was last painted with, so that panning mostly copies colours. */
interface Painted {
  image: ImageData;
  colouring: Colouring;
}

/** A picture's visible cells, and the pixel at which each column or row of cells starts. */
interface Layer {
  picture: Picture;
  down: Span;
  across: Span;
  x(j: number): number;
  y(i: number): number;
  left: number;
  right: number;
}

/** Some columns of an image that is `width` wide. */
interface Strip {
  pixels: Uint32Array;
  width: number;
  left: number;
  right: number;
  taken: Uint8Array; // 1 for each line that has been painted
}

const painted = new WeakMap<HTMLCanvasElement, Painted>();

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

/**
 * Later pictures cover earlier ones. Pass the same palette while the scale stays the same.
 * A new palette can take several frames: until this returns true, some pictures are in their old colours.
 */
export function paint(canvas: HTMLCanvasElement, camera: Camera, pictures: Picture[], palette: Palette): boolean {
  const { frame } = camera;
  // No cell is thinner than a CSS pixel, so on a dense screen each of ours can be a whole square of the device's.
  const ratio = devicePixelRatio / Math.max(Math.floor(devicePixelRatio), 1);
  const [width, height] = [Math.round(frame.width * ratio), Math.round(frame.height * ratio)];
  const last = painted.get(canvas);
  const sameSize = last?.image.width === width && last.image.height === height;
  const image = sameSize ? last.image : new ImageData(width, height);
  const colouring = new Colouring(palette, last?.colouring);
  painted.set(canvas, { image, colouring });
  if (!sameSize) Object.assign(canvas, { width, height });
  const pixels = new Uint32Array(image.data.buffer).fill(0);
  // The first pixel whose centre lies at or past an edge in view space.
  const edge = (view: number, size: number, limit: number) =>
    Math.min(Math.max(Math.ceil((view * limit) / size - 0.5), 0), limit);
  const pixelX = (col: number) => edge(camera.x(Math.min(col, frame.cols)), frame.width, width);
  const pixelY = (row: number) => edge(camera.y(Math.min(row, frame.rows)), frame.height, height);

  const layers = pictures.toReversed().flatMap((picture): Layer | [] => {
    const { down, across } = visibleCells(picture, camera);
    if (across[0] >= across[1] || down[0] >= down[1]) return [];
    const x = (j: number) => pixelX(picture.col + j * picture.col_step);
    const y = (i: number) => pixelY(picture.row + i * picture.row_step);
    return { picture, down, across, x, y, left: x(across[0]), right: x(across[1]) };
  });

  // Between two edges of pictures, a line of pixels belongs to one picture, the front one. So none is painted twice.
  const edges = [...new Set(layers.flatMap(({ left, right }) => [left, right]))].sort((a, b) => a - b);
  for (const [at, right] of edges.slice(1).entries()) {
    const left = edges[at] as number;
    const taken = new Uint8Array(height);
    for (const layer of layers.filter((each) => each.left <= left && right <= each.right)) {
      const { picture, down, across, y } = layer;
      if (!taken.subarray(y(down[0]), y(down[1])).includes(0)) continue;
      paintLayer({ pixels, width, left, right, taken }, layer, colouring.of(picture, across));
    }
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return colouring.finished;
}

/** Paints the strip's lines that the layer covers and that are not yet taken. */
function paintLayer(strip: Strip, layer: Layer, colours: Uint32Array): void {
  const { pixels, width, left, right, taken } = strip;
  const { picture, down, across, x, y } = layer;
  const cellOfPixel = new Int32Array(right - left);
  for (let j = across[0], pixel = 0; j < across[1] && pixel < right - left; j++) {
    for (const stop = Math.min(x(j + 1), right) - left; pixel < stop; pixel++) cellOfPixel[pixel] = j;
  }
  for (let i = down[0]; i < down[1]; i++) {
    for (let line = y(i), stop = y(i + 1), first = -1; line < stop; line++) {
      if (taken[line]) continue;
      taken[line] = 1;
      if (first < 0) {
        first = line * width + left;
        gather(pixels, first, colours, i * picture.width, cellOfPixel);
      } else {
        pixels.copyWithin(line * width + left, first, first + right - left);
      }
    }
  }
}

function gather(target: Uint32Array, to: number, source: Uint32Array, from: number, indices: Int32Array): void {
  for (let at = 0; at < indices.length; at++) target[to + at] = source[from + (indices[at] as number)] as number;
}
