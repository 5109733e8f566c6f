/** Weights, cache and compute, stacked, against the context length on a doubling scale. */

import { useSignal } from "@preact/signals";
import { useRef } from "preact/hooks";
import type { Memory, RunPlan } from "../../engine/calls.gen";
import { Swatch, Tooltip } from "../../ui/controls";
import { countText, sizeText } from "../../ui/format";
import { binaryStep, multiples } from "../../ui/ticks";
import { useSize } from "../../ui/useSize";

export const PARTS = ["weights", "cache", "compute"] as const;
const MARGIN = { left: 66, right: 24, top: 12, bottom: 38 };

export const partText = (bytes: number | null) => (bytes === null ? "unknown" : sizeText(bytes));

const tokensText = (n: number) => (n >= 2 ** 20 ? `${n / 2 ** 20}M` : n >= 1024 ? `${n / 1024}K` : String(n));

const topOf = (point: Memory, parts: number) =>
  PARTS.slice(0, parts).reduce((sum, part) => sum + (point[part] ?? 0), 0);

export function MemoryPlot({ plan, onChoose }: { plan: RunPlan; onChoose: (context: number) => void }) {
  const ref = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(ref);
  const pointer = useSignal<{ x: number; y: number } | null>(null);
  const { curve, memory, usable_vram: vram } = plan;
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];

  const first = Math.log2(curve[0]?.context ?? 1);
  const last = Math.log2(curve.at(-1)?.context ?? 2);
  const most = Math.max(...curve.map((point) => point.total), 1);
  // A line far above the curves would flatten them.
  const showsVram = vram !== null && vram < 3 * most;
  const ceiling = 1.06 * Math.max(most, showsVram ? vram : 0);
  const x = (context: number) => left + ((right - left) * (Math.log2(context) - first)) / (last - first);
  const y = (bytes: number) => bottom - ((bottom - top) * bytes) / ceiling;
  const edge = (parts: number) => curve.map((point) => `${x(point.context)},${y(topOf(point, parts))}`);
  const nearest = (at: number) =>
    curve.reduce((best, point) => (Math.abs(x(point.context) - at) < Math.abs(x(best.context) - at) ? point : best));
  const hovered = pointer.value && nearest(pointer.value.x);
  const inPlot = (event: MouseEvent) => {
    const box = ref.current?.getBoundingClientRect();
    return { x: event.clientX - (box?.x ?? 0), y: event.clientY - (box?.y ?? 0) };
  };
  const handlers = {
    onPointerMove: (event: PointerEvent) => (pointer.value = inPlot(event)),
    onPointerLeave: () => (pointer.value = null),
    onClick: (event: MouseEvent) => onChoose(nearest(inPlot(event).x).context),
  };
  const marker = (point: Memory, name: string) => (
    <g class={name}>
      <line x1={x(point.context)} x2={x(point.context)} y1={top} y2={bottom} />
      <circle cx={x(point.context)} cy={y(point.total)} r={3.5} />
    </g>
  );

  return (
    <div class="memory-plot" ref={ref} {...handlers}>
      {width > 0 && (
        <svg width={width} height={height} role="img" aria-label="Memory against context length">
          {multiples([0, ceiling], binaryStep((ceiling * 40) / Math.max(bottom - top, 40))).map((bytes) => (
            <g key={bytes}>
              <line class="grid" x1={left} x2={right} y1={y(bytes)} y2={y(bytes)} />
              <text x={left - 8} y={y(bytes) + 4} text-anchor="end">
                {sizeText(bytes).replace(".0", "")}
              </text>
            </g>
          ))}
          {multiples([first, last], Math.ceil((40 * (last - first)) / Math.max(right - left, 40))).map((power) => (
            <text key={power} x={x(2 ** power)} y={bottom + 16} text-anchor="middle">
              {tokensText(2 ** power)}
            </text>
          ))}
          <text x={(left + right) / 2} y={bottom + 33} text-anchor="middle">
            tokens of context
          </text>
          {PARTS.map((part, i) => (
            <polygon key={part} fill={`var(--${part})`} points={[...edge(i + 1), ...edge(i).reverse()].join(" ")} />
          ))}
          {showsVram && (
            <g class="vram">
              <line x1={left} x2={right} y1={y(vram)} y2={y(vram)} />
              <text x={left + 6} y={y(vram) - 5}>
                usable VRAM
              </text>
            </g>
          )}
          {hovered && marker(hovered, "hovered")}
          {memory && marker(memory, "marked")}
        </svg>
      )}
      {hovered && pointer.value && (
        <Tooltip {...pointer.value}>
          <b>
            {countText(hovered.context)} tokens: {sizeText(hovered.total)}
          </b>
          {PARTS.map((part) => (
            <p key={part}>
              <Swatch colour={`var(--${part})`}>
                {part} {partText(hovered[part])}
              </Swatch>
            </p>
          ))}
          <p class="muted">Click to choose this context</p>
        </Tooltip>
      )}
    </div>
  );
}
