/** A single row as a line plot. Its pictures hold each cell's least value, and then each cell's greatest. */

import type { Picture } from "../engine/calls.gen";
import { roundedText } from "../ui/format";
import type { Theme } from "../ui/theme";
import { multiples, roundStep } from "../ui/ticks";
import type { Camera } from "./camera";
import { visibleCells } from "./paint";
import { INFINITY_COLOUR, NAN_COLOUR, type Scale } from "./scale";
import type { Scene } from "./scene";

const PADDING = 14; // pixels above and below the range

function points(pictures: Picture[], camera: Camera): { x: number; low: number; high: number }[] {
  const step = pictures.at(-1)?.col_step; // stand-ins at another resolution would double the line
  return pictures
    .filter((picture) => picture.col_step === step)
    .flatMap((picture) => {
      const [first, stop] = visibleCells(picture, camera).across;
      return Array.from({ length: Math.max(stop - first, 0) }, (_, i) => ({
        x: camera.x(Math.min(picture.col + (first + i + 0.5) * picture.col_step, camera.frame.cols - 0.5)),
        low: picture.cells[first + i] as number,
        high: picture.cells[picture.width + first + i] as number,
      }));
    })
    .sort((a, b) => a.x - b.x);
}

export function lineRange(pictures: Picture[], camera: Camera): Scale | null {
  const values = points(pictures, camera).flatMap(({ low, high }) => [low, high].filter(Number.isFinite));
  if (!values.length) return null;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = low === high ? Math.abs(low) / 10 || 1 : 0;
  return { kind: "sequential", low: low - room, high: high + room };
}

const heightOf = (value: number, { low, high }: Scale, { frame }: Camera) =>
  PADDING + ((high - value) / (high - low)) * (frame.height - 2 * PADDING);

const levels = (scale: Scale) => multiples([scale.low, scale.high], roundStep((scale.high - scale.low) / 10));

export function drawLine(
  context: CanvasRenderingContext2D,
  camera: Camera,
  pictures: Picture[],
  scale: Scale,
  theme: Theme,
): void {
  if (!pictures.length) return; // a bare grid would look like a line of zeros
  const y = (value: number) => Math.min(Math.max(heightOf(value, scale, camera), -9), camera.frame.height + 9);
  for (const level of levels(scale)) {
    context.fillStyle = level ? theme.line : theme.muted;
    context.fillRect(0, Math.round(y(level)), camera.frame.width, 1);
  }
  const line = new Path2D();
  for (const { x, low, high } of points(pictures, camera)) {
    if (Number.isFinite(low) && Number.isFinite(high)) {
      line.lineTo(x, y(low));
      line.lineTo(x, y(high));
      context.fillStyle = theme.accent;
      if (camera.colScale >= 6) context.fillRect(x - 2, y(low) - 2, 4, 4);
    } else {
      context.fillStyle = Number.isNaN(low) ? NAN_COLOUR : INFINITY_COLOUR;
      context.fillRect(x - 1, 0, 2, camera.frame.height);
    }
  }
  context.strokeStyle = theme.accent;
  context.lineJoin = "bevel";
  context.stroke(line);
}

export function drawValueRuler(context: CanvasRenderingContext2D, { camera, scale, theme, pictures }: Scene): void {
  if (!pictures.length) return;
  context.fillStyle = theme.muted;
  context.textAlign = "right";
  for (const level of levels(scale)) context.fillText(roundedText(level, 8), -7, heightOf(level, scale, camera), 66);
}
