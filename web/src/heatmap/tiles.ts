/** The grid of tiles that covers a view, and a bounded cache of them that outlives the view. */

import { effect } from "@preact/signals";
import type { Picture } from "../engine/calls.gen";
import { openModels } from "../state/tabs";
import { multiples } from "../ui/ticks";
import type { Camera, Cell, Region, Span } from "./camera";

// Wide, because a row is contiguous in the file: tiles side by side would read the same bytes again.
const TILE_CELLS: Cell = { row: 64, col: 2048 };
const TALL_TILE_CELLS: Cell = { row: 2048, col: 64 }; // where columns are
const CACHE_BYTES = 96 * 2 ** 20;

export interface Tile {
  key: string;
  rows: Span;
  cols: Span;
  steps: Cell;
}

/** `subject` names what is drawn. It starts with the ids of its models, as in `1,2|`. */
export function tilesFor(subject: string, camera: Camera, byColumns: boolean): Tile[] {
  const cells = byColumns ? TALL_TILE_CELLS : TILE_CELLS;
  const { steps, frame } = camera;
  const spans = ([start, stop]: Span, size: number, limit: number) =>
    multiples([start - (start % size), stop - 1], size).map((at): Span => [at, Math.min(at + size, limit)]);
  return spans(camera.rows, cells.row * steps.row, frame.rows).flatMap((rows) =>
    spans(camera.cols, cells.col * steps.col, frame.cols).map((cols) => ({
      key: [subject, steps.row, steps.col, rows[0], cols[0]].join(),
      rows,
      cols,
      steps,
    })),
  );
}

/** The rectangle around some tiles. */
export function bounds(tiles: Tile[]): Region {
  const around = (spans: Span[]): Span => [Math.min(...spans.map(([a]) => a)), Math.max(...spans.map(([, b]) => b))];
  return { rows: around(tiles.map((tile) => tile.rows)), cols: around(tiles.map((tile) => tile.cols)) };
}

const cache = new Map<string, Picture>(); // least recently used first
let cachedBytes = 0;

export function cached(key: string): Picture | undefined {
  const picture = cache.get(key);
  if (picture && cache.delete(key)) cache.set(key, picture);
  return picture;
}

export function keep(key: string, picture: Picture): void {
  cachedBytes += picture.cells.byteLength - (cache.get(key)?.cells.byteLength ?? 0);
  cache.set(key, picture);
  for (const [oldest, { cells }] of cache) {
    if (cachedBytes <= CACHE_BYTES) break;
    cache.delete(oldest);
    cachedBytes -= cells.byteLength;
  }
}

// The tiles of a model go when it is closed or reloaded.
effect(() => {
  const open = openModels().map(({ id }) => String(id));
  for (const [key, { cells }] of cache) {
    const models = key.slice(0, key.indexOf("|")).split(",");
    if (!models.every((id) => open.includes(id)) && cache.delete(key)) cachedBytes -= cells.byteLength;
  }
});
