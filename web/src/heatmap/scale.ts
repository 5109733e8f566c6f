/** From a number to a colour. */

import type { Theme } from "../ui/theme";

export interface Scale {
  kind: "diverging" | "sequential" | "log";
  low: number;
  high: number;
}

export const NAN_COLOUR = "#ff2bd6";
export const INFINITY_COLOUR = "#19d94a";

const STEPS = 256;
const VIRIDIS = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725"];

/** Colours, each with its place from 0 (low) to 1 (high). The neutral colour is kept for zero. */
export function stops({ kind, low, high }: Scale, theme: Theme): [colour: string, place: number][] {
  if (kind !== "diverging" || low >= 0 || high <= 0)
    return VIRIDIS.map((colour, i) => [colour, i / (VIRIDIS.length - 1)]);
  return [
    [theme.negative, 0],
    [theme.zero, -low / (high - low)],
    [theme.positive, 1],
  ];
}

/** Red, green and blue of a hex colour. */
export function channels(colour: string): number[] {
  const hex = colour.length === 4 ? colour.replace(/\w/g, "$&$&") : colour;
  return [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));
}

/** As ImageData holds it on a little-endian machine. */
const pixel = ([red = 0, green = 0, blue = 0]: number[]) => (0xff000000 | (blue << 16) | (green << 8) | red) >>> 0;

function ramp(points: [string, number][]): Uint32Array {
  return Uint32Array.from({ length: STEPS + 1 }, (_, step) => {
    const next = Math.max(
      points.findIndex(([, place]) => place >= step / STEPS),
      1,
    );
    const [[from, start], [to, end]] = points.slice(next - 1) as [[string, number], [string, number]];
    const share = (step / STEPS - start) / (end - start);
    const target = channels(to);
    return pixel(channels(from).map((value, i) => Math.round(value + ((target[i] ?? 0) - value) * share)));
  });
}

/** A scale made ready for colouring millions of cells. */
export interface Palette {
  colours: Uint32Array;
  log: boolean;
  low: number;
  perUnit: number;
}

export function paletteOf(scale: Scale, theme: Theme): Palette {
  const log = scale.kind === "log";
  const [low, high] = log ? [Math.log(scale.low), Math.log(scale.high)] : [scale.low, scale.high];
  const special = [NAN_COLOUR, INFINITY_COLOUR].map((colour) => pixel(channels(colour)));
  const colours = Uint32Array.from([...ramp(stops(scale, theme)), ...special]);
  return { colours, log, low, perUnit: STEPS / (high - low || 1) };
}

/** Colours the cells from `start` up to `stop`, into the same places of `target`. */
export function colourCells(
  cells: Float32Array,
  target: Uint32Array,
  start: number,
  stop: number,
  palette: Palette,
): void {
  const { colours, log, low, perUnit } = palette;
  for (let at = start; at < stop; at++) {
    const value = cells[at] as number;
    const step = ((log ? Math.log(Math.abs(value)) : value) - low) * perUnit + 0.5;
    let entry = step < 0 ? 0 : step > STEPS ? STEPS : step | 0;
    if (!Number.isFinite(value)) entry = STEPS + (Number.isNaN(value) ? 1 : 2);
    target[at] = colours[entry] as number;
  }
}
