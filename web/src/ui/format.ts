export function sizeText(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const size = bytes / 1024 ** power;
  return `${size.toFixed(power === 0 || (power === 1 && size >= 10) ? 0 : 1)} ${units[power]}`;
}

export const countText = new Intl.NumberFormat("en-US").format;

export const plural = (count: number, noun: string) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A percentage that reads as none or all only when it is. */
export function shareText(share: number): string {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share > 0.999 && share < 1 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

export const hexText = (offset: number) => `0x${offset.toString(16)}`;

/** A rounded number, for legends and plots. Exact values come from Python as text. */
export function roundedText(value: number, digits = 3): string {
  if (!Number.isFinite(value)) return String(value);
  const size = Math.abs(value);
  const rounded = Number(value.toPrecision(digits));
  return size && (size < 1e-4 || size >= 1e6) ? rounded.toExponential() : String(rounded);
}
