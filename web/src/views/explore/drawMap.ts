/** Drawing the file map. The context's origin is the map's top left corner. */

import type { Key, Mapped } from "../../engine/calls.gen";
import { channels } from "../../heatmap/scale";
import { hexText, sizeText } from "../../ui/format";
import type { Theme } from "../../ui/theme";
import type { MapLayout } from "./mapLayout";

const LABEL_FROM = 44; // pixels
const SHORTEST_CUT_LABEL = 16; // letters
const GAP_FROM = 4;

/** The part of a segment that lies in one row. */
export interface Piece {
  segment: number;
  x: number;
  y: number;
  width: number;
}

/** Never more than one for each pixel, however many segments there are. */
export function piecesOf(layout: MapLayout): Piece[] {
  const pieces: Piece[] = [];
  const perPixel = layout.perRow / layout.width;
  for (let row = 0; row < layout.rows; row++) {
    const start = layout.start + row * layout.perRow;
    for (let x = 0; x < layout.width; ) {
      const segment = layout.segmentOf(start + (x + 0.5) * perPixel);
      if (segment === null) break;
      const end = Math.round(((layout.map.edges[segment + 1] as number) - start) / perPixel);
      const width = Math.min(Math.max(end - x, 1), layout.width - x);
      pieces.push({ segment, x, y: row * layout.rowHeight, width });
      x += width;
    }
  }
  return pieces;
}

/** For each segment that has room for a label, its first wide piece. */
export function labelled(pieces: Piece[]): Piece[] {
  const wide = pieces.filter(({ width }) => width >= LABEL_FROM);
  return wide.filter(({ segment }, i) => segment !== wide[i - 1]?.segment);
}

export interface MapScene {
  layout: MapLayout;
  pieces: Piece[];
  theme: Theme;
  names: Map<number, Mapped>;
  /** Tensors that stay bright while the others fade; empty for no fading. */
  bright: Set<number>;
  outlined: (number | null | undefined)[];
}

function inkOn(colour: string): string {
  const [red = 0, green = 0, blue = 0] = channels(colour);
  return 0.299 * red + 0.587 * green + 0.114 * blue > 135 ? "#1a1b1f" : "#ffffff";
}

export function drawMap(context: CanvasRenderingContext2D, scene: MapScene): void {
  const { layout, pieces, theme, names, bright } = scene;
  const { map } = layout;
  const height = layout.rowHeight - 2;
  const keyOf = (segment: number) => map.legend[map.keys[segment] as number] as Key;

  for (const { segment, x, y, width } of pieces) {
    const faded = bright.size > 0 && !bright.has(map.tensors[segment] as number);
    context.globalAlpha = faded ? 0.2 : keyOf(segment).absent ? 0.25 : 1;
    context.fillStyle = keyOf(segment).colour;
    const gap = width >= GAP_FROM && x + width < layout.width ? 1 : 0;
    context.fillRect(x, Math.round(y), width - gap, Math.round(y + height) - Math.round(y));
  }
  context.globalAlpha = 1;

  context.textAlign = "left";
  const letter = context.measureText("0").width;
  for (const { segment, x, y, width } of labelled(pieces)) {
    const [key, tensor] = [keyOf(segment), map.tensors[segment] as number];
    const name = tensor < 0 ? key.label : (names.get(tensor)?.short ?? "");
    const room = Math.floor((width - 6) / letter);
    if ((name.length > room && room < SHORTEST_CUT_LABEL) || (bright.size && !bright.has(tensor))) continue;
    context.fillStyle = key.absent ? theme.text : inkOn(key.colour);
    context.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 4, y + height / 2 + 0.5);
  }

  drawOffsets(context, scene);
  if (map.files.length > 1) drawShardStarts(context, scene);
  context.strokeStyle = theme.text;
  context.lineWidth = 2;
  for (const tensor of scene.outlined) {
    const [first, last] =
      tensor == null || tensor < 0 ? [-1, -1] : [map.tensors.indexOf(tensor), map.tensors.lastIndexOf(tensor)];
    if (first < 0) continue;
    for (const [x, y, width] of layout.boxes(map.edges[first] as number, map.edges[last + 1] as number)) {
      context.strokeRect(x, y, Math.max(width - 1, 2), height);
    }
  }
}

/** Sizes from the start while all is in view; zoomed in, offsets within each file. */
function drawOffsets(context: CanvasRenderingContext2D, { layout, theme }: MapScene): void {
  context.fillStyle = theme.muted;
  context.textAlign = "right";
  for (let row = 0; row < layout.rows; row += 2) {
    const byte = layout.start + row * layout.perRow;
    if (byte >= layout.total) break;
    const file = layout.map.files.findLast(({ start }) => start <= byte);
    const text = layout.level ? hexText(byte - (file?.start ?? 0)) : sizeText(byte).replace(".0", "");
    context.fillText(text, -7, (row + 0.5) * layout.rowHeight, 62);
  }
}

function drawShardStarts(context: CanvasRenderingContext2D, { layout, theme }: MapScene): void {
  context.textAlign = "left";
  layout.map.files.forEach(({ start }, i) => {
    for (const [x, y] of layout.boxes(start, start + 1)) {
      const label = String(i + 1);
      const width = context.measureText(label).width + 5;
      const left = Math.min(x, layout.width - width);
      context.fillStyle = theme.text;
      context.fillRect(x - 1, y - 1, 2, layout.rowHeight);
      context.fillRect(left, y - 4, width, 11);
      context.fillStyle = theme.page;
      context.fillText(label, left + 2.5, y + 2);
    }
  });
}
