/** The region in view as numbers, and as bytes. */

import { useSignal } from "@preact/signals";
import { useMemo, useRef } from "preact/hooks";
import type { ByteLine, NumberLine } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button } from "../../ui/controls";
import { hexText } from "../../ui/format";
import { List } from "../../ui/List";
import { useSize } from "../../ui/useSize";
import type { Scope } from "./scope";

const LABEL_WIDTH = 110;
const CHARACTER_WIDTH = 7.2;
const GAP = 7;
const WIDE_ENOUGH_FOR_32_BYTES = 860;

export function Numbers({ scope }: { scope: Scope }) {
  const ref = useRef<HTMLDivElement>(null);
  const size = useSize(ref);
  const { rows, cols } = scope.region;
  const wraps = rows[1] - rows[0] === 1;
  const room = Math.max((size.width - LABEL_WIDTH) / (scope.info.number_width * CHARACTER_WIDTH + GAP), 1);
  const width = wraps ? 2 ** Math.floor(Math.log2(room)) : Math.floor(room);
  const turn = (by: number) => {
    const first = Math.max(cols[0] + by, 0);
    scope.adjust({ cols: `${first}:${Math.max(cols[1], first + width)}` });
  };
  const chosen = useSignal<NumberLine | null>(null);
  const { firstRow } = scope.slice;
  const headings = Array.from({ length: Math.min(width, cols[1] - cols[0]) }, (_, i) =>
    wraps ? `+${i}` : cols[0] + i,
  );
  const pin = (line: NumberLine, col: number) => (scope.pin.value = { row: line.row - firstRow, col });
  const pinned = scope.pin.value;

  const look = (line: NumberLine) => ({
    selected: line.row === chosen.value?.row && (!wraps || line.col === chosen.value.col),
    content: (
      <>
        <span class="muted">{wraps ? line.col : line.row - firstRow}</span>
        {line.numbers.map((text, i) => (
          <span
            key={i}
            class={pinned?.row === line.row - firstRow && pinned.col === line.col + i ? "clip link" : "clip"}
            onPointerDown={() => pin(line, line.col + i)}
          >
            {text}
          </span>
        ))}
      </>
    ),
  });
  const select = (line: NumberLine) => {
    chosen.value = line;
    const col = scope.pin.value?.col ?? -1;
    pin(line, col >= line.col && col < line.col + line.numbers.length ? col : line.col);
  };

  return (
    <div class="table numbers" ref={ref} style={{ "--columns": width }}>
      <div class="row mono muted headings">
        <span>{wraps ? (scope.line ? "index" : `row ${rows[0] - firstRow}`) : "row"}</span>
        {headings.map((heading) => (
          <span key={heading}>{heading}</span>
        ))}
      </div>
      <List
        label="Numbers"
        role="listbox"
        load={(start, stop, options) =>
          call("number_lines", { ...scope.subject, rows, cols, width, start, stop }, options)
        }
        inputs={[width, cols[0]]}
        look={look}
        empty=""
        onSelect={select}
      />
      <div class="toolbar">
        <Extent text={chosen.value && `${wraps ? "" : `Row ${chosen.value.row - firstRow}: `}${chosen.value.extent}`} />
        {!wraps && (
          <>
            <Button disabled={cols[0] === 0} onClick={() => turn(-width)}>
              ‹ Columns
            </Button>
            <Button disabled={cols[0] + width >= scope.info.cols} onClick={() => turn(width)}>
              Columns ›
            </Button>
          </>
        )}
      </div>
    </div>
  );
}

export function Bytes({ scope }: { scope: Scope }) {
  const ref = useRef<HTMLDivElement>(null);
  const width = useSize(ref).width >= WIDE_ENOUGH_FOR_32_BYTES ? 32 : 16;
  const region = useMemo(() => scope.region, []);
  const chosen = useSignal<ByteLine | null>(null);
  const look = (line: ByteLine) => ({
    selected: line.offset === chosen.value?.offset,
    content: (
      <>
        <span class="muted">{hexText(line.offset)}</span>
        <span class="clip">
          {line.runs.map((run, i) => (
            <span key={i} class={run.odd_block ? "link" : undefined}>
              {run.hex}{" "}
            </span>
          ))}
        </span>
      </>
    ),
  });
  return (
    <div class="table hex" ref={ref}>
      <List
        label="Bytes"
        role="listbox"
        load={(start, stop, options) =>
          call("byte_lines", { ...scope.subject, ...region, width, start, stop }, options)
        }
        inputs={[width]}
        look={look}
        empty="These bytes have not arrived."
        onSelect={(line) => (chosen.value = line)}
      />
      <div class="toolbar">
        <Extent text={chosen.value?.extent} />
        {!scope.info.obstacle && <span class="muted">The colour changes with each block</span>}
      </div>
    </div>
  );
}

function Extent({ text }: { text?: string | null }) {
  return (
    <output class={text ? "spacer" : "spacer muted"}>
      {text ?? "Select a line to see which elements and bytes it covers."}
    </output>
  );
}
