/** How much room a node needs. Text is measured by its length, so that an exported file fits in other fonts too. */

import type { GraphNode, GraphRow } from "../../engine/calls.gen";

export const HEAD = 22;
export const LINE = 18;
export const PAD = 8;
export const LETTER = 6.6; // of the monospace font at 11 px
export const SWATCH = 12;
export const CHOOSER = 104; // room in an open layer group's head
const TITLE_LETTER = 7;
const NOTE_LETTER = 6;

export interface Extent {
  width: number;
  height: number;
}

/** CJK letters and emoji take two columns. */
export const columns = (text: string) => text.length + (text.match(/[\u2e80-\ud7ff\uf900-\uffef]/g)?.length ?? 0);

export const typeWidth = (name: string) => SWATCH + columns(name) * LETTER + PAD;

const widest = (rows: GraphRow[], width: (row: GraphRow) => number) => Math.max(0, ...rows.map(width));

/** Where the shapes and the types start in a node's rows, and where they end. */
export function tabStops(rows: GraphRow[]): [shape: number, types: number, end: number] {
  const shape = PAD + widest(rows, ({ label }) => (label ? columns(label) * LETTER + PAD : 0));
  const types = shape + widest(rows, (row) => row.shape.length * LETTER + PAD);
  return [shape, types, types + widest(rows, (row) => row.types.reduce((sum, { name }) => sum + typeWidth(name), 0))];
}

export function extentOf({ kind, title, name, notes, rows }: GraphNode): Extent {
  if (kind === "operation" || kind === "port") {
    return { width: title.length === 1 ? HEAD : title.length * NOTE_LETTER + 3 * PAD, height: HEAD };
  }
  const head = title.length * TITLE_LETTER + columns(name) * LETTER + (kind === "layer_group" ? 5 : 4) * PAD;
  const width = Math.max(head, tabStops(rows)[2], ...notes.map((note) => columns(note) * NOTE_LETTER + 2 * PAD));
  const lines = notes.length + rows.length;
  return { width, height: HEAD + lines * LINE + (lines ? 4 : 0) };
}
