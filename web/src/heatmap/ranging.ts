/** Choosing a colour range from the values in view. */

import type { Picture } from "../engine/calls.gen";
import type { Camera } from "./camera";
import { visibleCells } from "./paint";
import type { Scale } from "./scale";

const SAMPLED_CELLS = 8009; // a prime, so that the sample does not fall on a few columns

/** Some finite values, and their magnitudes, each in ascending order. */
export interface Sample {
  values: Float32Array;
  magnitudes: Float32Array;
}

const tellsRange = (value: number) => value !== 0 && Number.isFinite(value);

/** Some thousands of the visible cells, evenly spread. */
export function sampleCells(pictures: Picture[], camera: Camera): Sample {
  const areas = pictures.map((picture) => {
    const { down, across } = visibleCells(picture, camera);
    const width = Math.max(across[1] - across[0], 0);
    return { picture, top: down[0], left: across[0], width, count: width * Math.max(down[1] - down[0], 0) };
  });
  const stride = Math.max(areas.reduce((sum, { count }) => sum + count, 0) / SAMPLED_CELLS, 1);
  const found: number[] = [];
  for (const { picture, top, left, width, count } of areas) {
    for (let at = 0; at < count; at += stride) {
      const row = Math.floor(at / width);
      const value = picture.cells[(top + row) * picture.width + left + Math.floor(at) - row * width] as number;
      if (Number.isFinite(value)) found.push(value);
    }
  }
  // Nearly all zeros: the few other values, which an even sample misses, have to set the range.
  if (!found.some(tellsRange)) found.push(...pictures.flatMap(({ cells }) => cells.find(tellsRange) ?? []).slice(0, 8));
  const values = new Float32Array(found).sort();
  return { values, magnitudes: values.map(Math.abs).sort() };
}

/** A range that the bulk of the values fill, so that a few outliers do not wash the rest out. */
export function automatic(kind: Scale["kind"], { values, magnitudes }: Sample): Scale | null {
  const sorted = kind === "sequential" ? values : magnitudes.subarray(magnitudes.lastIndexOf(0) + 1);
  if (!sorted.length) return values.length ? { kind, low: kind === "log" ? 0.1 : -1, high: 1 } : null;
  const quantile = (share: number) => sorted[Math.round(share * (sorted.length - 1))] as number;
  const high = quantile(0.998);
  if (kind === "diverging") return { kind, low: -high, high };
  const low = quantile(kind === "log" ? 0.01 : 0.002);
  return low < high ? { kind, low, high } : { kind, low: kind === "log" ? high / 10 : Math.min(0, high - 1), high };
}

/** The magnitude past which a value stands out. Among zeros, any other value does. */
export function outlierBound({ magnitudes }: Sample): number {
  return 3 * (magnitudes[Math.floor(0.998 * (magnitudes.length - 1))] ?? 0);
}

/** Whether two ranges are so alike that changing from one to the other would only flicker. */
export function alike(a: Scale, b: Scale): boolean {
  const place = (value: number) => (a.kind === "log" ? Math.log(value) : value);
  const slack = 0.1 * (place(a.high) - place(a.low));
  const near = (x: number, y: number) => Math.abs(place(x) - place(y)) <= slack;
  return a.kind === b.kind && near(a.low, b.low) && near(a.high, b.high);
}
