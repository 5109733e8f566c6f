/** The colours of the pictures in one frame. They are taken over from the frame before wherever possible. */

import type { Picture } from "../engine/calls.gen";
import type { Span } from "./camera";
import { colourCells, type Palette } from "./scale";

const RECOLOUR_MS = 8; // in one frame; the other pictures keep their old colours until the next

/** A picture's colours, worked out for the columns of cells that have been in view. */
interface Coloured {
  palette: Palette;
  colours: Uint32Array;
  done: Span;
}

export class Colouring {
  private readonly now = new Map<Picture, Coloured>();
  private readonly before: Map<Picture, Coloured> | undefined;
  private recolourUntil: number | undefined;

  constructor(
    private readonly palette: Palette,
    last?: Colouring,
  ) {
    this.before = last?.now;
  }

  /** Whether every picture has had this palette's colours. */
  get finished(): boolean {
    return [...this.now.values()].every(({ palette }) => palette === this.palette);
  }

  /** A colour for each cell, of which those in the columns `across` are set. */
  of(picture: Picture, across: Span): Uint32Array {
    let coloured = this.now.get(picture) ?? this.before?.get(picture);
    if (!coloured || (coloured.palette !== this.palette && this.hasTime())) {
      const colours = coloured?.colours ?? new Uint32Array(picture.cells.length);
      coloured = { palette: this.palette, colours, done: [across[0], across[0]] };
    }
    this.now.set(picture, colourColumns(picture, across, coloured));
    return coloured.colours;
  }

  private hasTime(): boolean {
    const time = performance.now();
    this.recolourUntil ??= time + RECOLOUR_MS;
    return time < this.recolourUntil;
  }
}

function colourColumns(picture: Picture, across: Span, { palette, colours, done }: Coloured): Coloured {
  const [from, to] = [Math.min(across[0], done[0]), Math.max(across[1], done[1])];
  for (let line = 0; line < colours.length; line += picture.width) {
    colourCells(picture.cells, colours, line + from, line + done[0], palette);
    colourCells(picture.cells, colours, line + done[1], line + to, palette);
  }
  return { palette, colours, done: [from, to] };
}
