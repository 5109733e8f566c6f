/** Where the drawing lies in the view: its corner in CSS pixels, and its scale. */

import type { Point } from "../../ui/gestures";
import type { Extent } from "./sizes";

export interface Viewpoint extends Point {
  scale: number;
}

const READABLE = 0.85;
const LARGEST = 4;
const KEPT_IN_VIEW = 60; // pixels

const fitting = (drawing: Extent, view: Extent) =>
  Math.min(view.width / drawing.width, view.height / drawing.height, 1);

const centred = (drawing: Extent, view: Extent, scale: number): Viewpoint => ({
  x: (view.width - drawing.width * scale) / 2,
  y: Math.max((view.height - drawing.height * scale) / 2, 0),
  scale,
});

export const fitted = (drawing: Extent, view: Extent) => centred(drawing, view, fitting(drawing, view));

/** The whole drawing if it can be read so, and otherwise its top. */
export function readable(drawing: Extent, view: Extent): Viewpoint {
  const whole = fitting(drawing, view);
  const across = Math.min(Math.max(view.width / drawing.width, READABLE), 1);
  return centred(drawing, view, whole >= READABLE ? whole : across);
}

export function zoomed(from: Viewpoint, factor: number, at: Point, drawing: Extent, view: Extent): Viewpoint {
  const scale = Math.min(Math.max(from.scale * factor, fitting(drawing, view) / 2), LARGEST);
  const change = scale / from.scale;
  return { x: at.x - (at.x - from.x) * change, y: at.y - (at.y - from.y) * change, scale };
}

export function panned({ x, y, scale }: Viewpoint, by: Point, drawing: Extent, view: Extent): Viewpoint {
  const within = (at: number, size: number, room: number) =>
    Math.min(Math.max(at, KEPT_IN_VIEW - size * scale), room - KEPT_IN_VIEW);
  return { x: within(x + by.x, drawing.width, view.width), y: within(y + by.y, drawing.height, view.height), scale };
}

/** The least move that brings a stretch of one axis into view, or its start if it is too long. */
export const revealing = (start: number, stop: number, room: number) =>
  Math.max(16 - start, Math.min(room - 16 - stop, 0));
