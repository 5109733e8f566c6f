/** A row for each role and a column for each layer, with a legend. */

import "./grid.css";
import { useSignal } from "@preact/signals";
import { useId, useMemo, useRef } from "preact/hooks";
import type { Grid } from "../engine/calls.gen";
import { Swatch, Tooltip } from "./controls";
import { countText, plural } from "./format";
import { ARROWS } from "./gestures";

const MOST_LABELS = 32;

interface Props {
  label: string;
  grid: Grid;
  /** How many layers' numbers there is room for. */
  mostLabels?: number;
  /** What a cell stands for. Only tensors are counted. */
  unit?: "tensor" | "step";
  /** A cell, counted along the rows. */
  selected?: number;
  onOpen: (layer: number, role: string, cell: number) => void;
}

export function LayerGrid({ label, grid, mostLabels = MOST_LABELS, unit = "tensor", selected, onOpen }: Props) {
  const id = useId();
  const frame = useRef<HTMLDivElement>(null);
  const active = useSignal<number | null>(null); // a cell, counted along the rows
  const width = grid.layers.length;
  const labels = 12 + 6.7 * Math.min(Math.max(...grid.rows.map((row) => row.label.length), 9), 40);
  const counts = unit === "tensor";
  const body = useMemo(() => <Cells {...{ grid, id, mostLabels, counts, selected }} />, [grid, selected]);

  const cellAt = (index: number) => ({
    layer: grid.layers[index % width] ?? 0,
    row: grid.rows[Math.floor(index / width)],
    look: grid.looks[grid.cells[index] ?? -1],
  });
  const open = () => {
    const { layer, row, look } = cellAt(active.value ?? -1);
    if (row && look) onOpen(layer, row.role, active.value ?? -1);
  };
  const point = (event: Event) => {
    const cell = (event.target as HTMLElement).dataset.cell;
    active.value = cell === undefined ? null : Number(cell);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const arrow = ARROWS[event.key];
    if (event.altKey || (!arrow && event.key !== "Enter")) return;
    event.preventDefault();
    if (!arrow) return open();
    const at = active.value;
    const within = (place: number, count: number) => Math.min(Math.max(place, 0), count - 1);
    active.value =
      at === null
        ? Math.max(selected ?? 0, 0)
        : within(Math.floor(at / width) + arrow.y, grid.rows.length) * width + within((at % width) + arrow.x, width);
    document.getElementById(`${id}-${active.value}`)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  };

  const box = document.getElementById(`${id}-${active.value}`)?.getBoundingClientRect();
  const origin = frame.current?.getBoundingClientRect();
  const at = box && origin && { x: box.left - origin.left, y: box.top - origin.top };
  const cell = cellAt(active.value ?? -1);
  const attributes = {
    role: "grid" as const,
    tabIndex: 0,
    "aria-label": label,
    "aria-activedescendant": box ? `${id}-${active.value}` : undefined,
    style: {
      "--labels": `${labels}px`,
      maxWidth: `${labels + 50 + 30 * width}px`,
      minWidth: `${Math.min(labels, 130) + 50 + Math.min(13 * width, 500)}px`,
    },
    onPointerOver: point,
    onPointerLeave: () => (active.value = null),
    onBlur: () => (active.value = null),
    onClick: (event: Event) => {
      point(event);
      open();
    },
    onKeyDown,
  };
  return (
    <div class="layer-grid" ref={frame}>
      <div class="scroller">
        <table {...attributes}>{body}</table>
      </div>
      <Legend grid={grid} />
      {at && cell.row && (
        <>
          <i
            class="cursor"
            style={{ left: `${at.x}px`, top: `${at.y}px`, width: `${box.width}px`, height: `${box.height}px` }}
          />
          <Tooltip x={at.x + box.width / 2} y={at.y + 4}>
            <p class="mono">
              {cell.row.label}, layer {cell.layer}
            </p>
            <p class="muted">{cell.look?.text ?? `This layer has no such ${unit}.`}</p>
          </Tooltip>
        </>
      )}
    </div>
  );
}

interface CellsProps {
  grid: Grid;
  id: string;
  mostLabels: number;
  counts: boolean;
  selected?: number;
}

function Cells({ grid, id, mostLabels, counts, selected }: CellsProps) {
  const every = 2 ** Math.ceil(Math.log2(Math.max(grid.layers.length / mostLabels, 1)));
  return (
    <>
      <thead class="muted">
        <tr>
          <th class="role">Layer</th>
          {grid.layers.map((layer, i) => (
            <th key={layer} aria-label={`Layer ${layer}`}>
              {i % every === 0 && layer}
            </th>
          ))}
          {counts && <th class="count">Count</th>}
        </tr>
        {grid.letters.length > 0 && grid.layers.length <= 2 * mostLabels && (
          <tr>
            <th class="role">Structure</th>
            {grid.letters.map((letter, i) => (
              <th key={grid.layers[i]}>{letter}</th>
            ))}
          </tr>
        )}
      </thead>
      <tbody>
        {grid.rows.map((row, r) => (
          <tr key={row.role}>
            <th scope="row" class="role mono">
              <bdi>{row.label}</bdi>
            </th>
            {grid.layers.map((layer, c) => {
              const index = r * grid.layers.length + c;
              const look = grid.looks[grid.cells[index] ?? -1];
              return (
                <td
                  key={layer}
                  id={`${id}-${index}`}
                  data-cell={index}
                  aria-label={look?.text ?? "absent"}
                  aria-current={index === selected || undefined}
                  data-marks={look?.marks || undefined}
                  class={look ? (look.dotted ? "dotted" : undefined) : "absent"}
                  style={look && { backgroundColor: look.colour }}
                />
              );
            })}
            {counts && <td class="count mono muted">{countText(row.count)}</td>}
          </tr>
        ))}
      </tbody>
    </>
  );
}

function Legend({ grid }: { grid: Grid }) {
  return (
    <p class="key">
      {grid.legend.map(({ label, colour, marks }) => (
        <Swatch key={label} colour={colour} marks={marks}>
          {label}
        </Swatch>
      ))}
      {grid.looks.some((look) => look.dotted) && (
        <span class="swatched">
          <i class="dotted" />
          fell back
        </span>
      )}
      {grid.cells.includes(-1) && (
        <span class="swatched">
          <i class="absent" />
          absent
        </span>
      )}
      {grid.more_rows > 0 && <span class="muted">Explore lists {plural(grid.more_rows, "more role")}.</span>}
    </p>
  );
}
