/** Histograms. */

import "./bars.css";
import { useSignal } from "@preact/signals";
import type { Histogram } from "../engine/calls.gen";
import { countText, roundedText } from "./format";

export function ValueBars({ histogram, label }: { histogram: Histogram; label: string }) {
  const { start, width, counts, below, above } = histogram;
  const digits = 3 + Math.max(Math.ceil(Math.log10(Math.abs(start) / width / 100)), 0);
  const edge = (bin: number) => roundedText(start + bin * width, digits);
  return (
    <Bars
      label={label}
      counts={counts}
      size={(count) => Math.log1p(count)}
      ends={[edge(0), edge(counts.length)]}
      caption={`log count${below + above ? ` · ${countText(below + above)} outside` : ""}`}
      name={(bin) => `${edge(bin)} to ${edge(bin + 1)}`}
    />
  );
}

interface BarsProps {
  label: string;
  class?: string;
  counts: Float64Array;
  size: (count: number) => number;
  ends: [string, string];
  caption: string;
  name: (bar: number) => string;
}

/** Pointing at a bar puts its count in place of the caption. */
export function Bars({ label, counts, size, ends, caption, name, ...rest }: BarsProps) {
  const hovered = useSignal<number | null>(null);
  const tallest = size(Math.max(...counts));
  const width = counts.length > 128 ? 1 : 0.86;
  const path = Array.from(counts, (count, bar) => `M${bar} 1h${width}v${-size(count) / tallest}h${-width}z`).join("");
  const point = (event: PointerEvent) => {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    hovered.value = Math.min(Math.floor(((event.clientX - box.left) / box.width) * counts.length), counts.length - 1);
  };
  const bar = hovered.value;
  return (
    <figure class={`bars ${rest.class ?? ""}`}>
      <svg
        role="img"
        aria-label={label}
        viewBox={`0 0 ${counts.length} 1`}
        preserveAspectRatio="none"
        onPointerMove={point}
        onPointerLeave={() => (hovered.value = null)}
      >
        <path d={path} />
      </svg>
      <figcaption class="muted">
        <span class="mono">{ends[0]}</span>
        <span class="clip">{bar === null ? caption : `${name(bar)}: ${countText(counts[bar] ?? 0)}`}</span>
        <span class="mono">{ends[1]}</span>
      </figcaption>
    </figure>
  );
}
