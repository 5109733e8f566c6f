/** Everything that is drawn on and around the picture. Each part draws with the origin at the plot's corner. */

import type { Camera, Cell } from "../../canvas/camera";
import type { Scale } from "../../canvas/scale";
import type { Theme } from "../../canvas/theme";
import type { Picture, Statistics } from "../../engine/calls.gen";
import { drawValueRuler } from "./line";
import { drawMagnitudes } from "./magnitudes";
import { drawCursor, drawNumbers, drawOutlines, drawRings } from "./marks";
import { drawColumnRuler, drawHeads, drawRowRuler } from "./rulers";
import type { Scope } from "./scope";

export interface Frame {
  camera: Camera;
  theme: Theme;
}

export interface Scene extends Frame {
  pictures: Picture[];
  exact: boolean;
  scale: Scale;
  outliersFrom: number;
  hovered: Cell | null;
  pin: Cell | null;
  outlines: boolean;
  tokens: Map<number, string>;
  statistics: Statistics | null;
}

export interface Margins {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

const HEAD_GUTTER = 16;

export function marginsOf({ info, line, slice }: Scope): Margins {
  if (line) return { left: 76, top: 20, right: 16, bottom: 0 };
  const gutter = (axis: string) => (info.heads.some((heads) => heads.axis === axis) ? HEAD_GUTTER : 0);
  const numbers = 20 + 7 * String(slice.rows).length;
  return {
    left: numbers + (info.has_tokens ? 112 : 0) + gutter("rows"),
    top: 20 + gutter("cols"),
    right: 60,
    bottom: 40,
  };
}

export function drawOverlay(context: CanvasRenderingContext2D, scope: Scope, scene: Scene): void {
  const { info, line } = scope;
  const { camera, statistics } = scene;
  const margins = marginsOf(scope);
  context.translate(margins.left, margins.top);
  drawColumnRuler(context, scene);
  if (line) {
    drawValueRuler(context, scene);
  } else {
    drawRowRuler(context, scene, info.has_tokens);
    for (const heads of info.heads) drawHeads(context, scene, heads, margins);
    if (statistics) drawMagnitudes(context, scene, statistics, scope.slice.firstRow, margins);
  }

  context.beginPath();
  context.rect(
    0,
    0,
    Math.min(camera.x(info.cols), camera.frame.width),
    Math.min(camera.y(camera.frame.rows), camera.frame.height),
  );
  context.clip();
  if (scene.outlines && info.block > 1) drawOutlines(context, scene, info);
  if (!line) {
    drawRings(context, scene);
    if (info.fits_float32) drawNumbers(context, scene);
  }
  for (const cell of [scene.pin, scene.hovered]) {
    if (cell) drawCursor(context, scene, cell, scene.outlines ? info.sub_block : 1, cell === scene.pin);
  }
}
