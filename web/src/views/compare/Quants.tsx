/** The open quants of one source, by size and error. */

import { useRef } from "preact/hooks";
import type { QuantRow } from "../../engine/calls.gen";
import { Button } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { multiples, roundStep } from "../../ui/ticks";
import { useSize } from "../../ui/useSize";

interface Props {
  rows: QuantRow[];
  chosen: QuantRow;
  onChoose: (row: QuantRow) => void;
}

const MARGIN = { left: 44, right: 72, top: 20, bottom: 24 };
const TICKS = 5;

/** Round ticks that span the values, and where a value lies between the first and the last, from 0 to 1. */
function axis(least: number, most: number) {
  const step = roundStep((most - least || most || 1) / TICKS);
  const start = Math.floor(least / step) * step;
  const stop = Math.max(Math.ceil(most / step) * step, start + step);
  return {
    ticks: multiples([start - step / 2, stop + step / 2], step),
    share: (value: number) => (value - start) / (stop - start),
  };
}

export function ErrorPlot({ rows, chosen, onChoose }: Props) {
  const ref = useRef<HTMLElement>(null);
  const { width, height } = useSize(ref);
  const [unit, unitName] = rows.some(({ result }) => (result.bytes ?? 0) >= 2 ** 31)
    ? [2 ** 30, "GiB"]
    : [2 ** 20, "MiB"];
  const points = rows.flatMap((row) => {
    const { bytes, error } = row.result;
    return bytes === null || error === null ? [] : [{ row, size: bytes / unit, percent: 100 * error }];
  });
  const sizes = points.length ? points.map(({ size }) => size) : [0];
  const across = axis(Math.min(...sizes), Math.max(...sizes));
  const up = axis(0, Math.max(0, ...points.map(({ percent }) => percent)));
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (size: number) => MARGIN.left + across.share(size) * (right - MARGIN.left);
  const y = (percent: number) => bottom - up.share(percent) * (bottom - MARGIN.top);
  return (
    <figure class="error-plot" ref={ref} aria-label="Error against size">
      <svg aria-hidden="true" visibility={points.length ? undefined : "hidden"}>
        {up.ticks.map((tick) => (
          <g key={tick}>
            <line x1={MARGIN.left} x2={right} y1={y(tick)} y2={y(tick)} />
            <text x={MARGIN.left - 8} y={y(tick) + 4} text-anchor="end">
              {roundedText(tick)}%
            </text>
          </g>
        ))}
        {across.ticks.map((tick) => (
          <text key={tick} x={x(tick)} y={height - 4} text-anchor="middle">
            {roundedText(tick, 4)} {unitName}
          </text>
        ))}
      </svg>
      {points.map(({ row, size, percent }) => (
        <button
          key={row.id}
          type="button"
          class={row.result.verdict}
          style={{ left: `${x(size)}px`, top: `${y(percent)}px` }}
          aria-label={`${row.cells[0]}: ${row.cells[1]}, error ${row.cells[4]}, ${row.result.verdict}`}
          aria-pressed={row === chosen}
          onClick={() => onChoose(row)}
        >
          <span>{row.label}</span>
        </button>
      ))}
    </figure>
  );
}

export function QuantTable({ rows, chosen, onChoose }: Props) {
  const bySize = [...rows].sort((a, b) => (a.result.bytes ?? 0) - (b.result.bytes ?? 0));
  return (
    <table class="quants" aria-label="Quants">
      <thead>
        <tr>
          <th>Model</th>
          <th class="end">Size</th>
          <th class="end">Bits per weight</th>
          <th>Verdict</th>
          <th class="end">Error</th>
        </tr>
      </thead>
      <tbody>
        {bySize.map((row) => (
          <tr key={row.id}>
            <td>
              <Button class="plain" pressed={row === chosen} onClick={() => onChoose(row)}>
                {row.cells[0]}
              </Button>
            </td>
            <td class="end mono">{row.cells[1]}</td>
            <td class="end mono">{row.cells[2]}</td>
            <td class={row.result.verdict}>{row.cells[3]}</td>
            <td class="end mono">{row.cells[4]}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
