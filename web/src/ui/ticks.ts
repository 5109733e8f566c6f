/** Multiples of `step` within a span, both ends included. */
export function multiples([start, stop]: [number, number], step: number): number[] {
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.max(Math.floor(stop / step) - first + 1, 0) }, (_, i) => (first + i) * step);
}

/** The smallest of 1, 2, 5, 10, 20… (or of their fractions) that is at least `least`. */
export function roundStep(least: number): number {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** The smallest power of two that is at least `least`, and at least 1: blocks end on these. */
export const binaryStep = (least: number) => 2 ** Math.max(Math.ceil(Math.log2(least)), 0);
