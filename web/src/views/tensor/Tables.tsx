/** The region in view as numbers, and as bytes. */

import { useSignal } from "@preact/signals";
import { useMemo, useRef } from "preact/hooks";
import type { ByteLine, NumberLine } from "../../engine/calls.gen";
import { type CallOptions, call } from "../../engine/client";
import type { Cell, Span } from "../../heatmap/camera";
import { Button } from "../../ui/controls";
import { hexText } from "../../ui/format";
import { List } from "../../ui/List";
import { useSize } from "../../ui/useSize";
import type { TensorState } from "./state";

const LABEL_WIDTH = 110;
const TOKEN_WIDTH = 120;
const CHARACTER_WIDTH = 7.2;
const GAP = 7;
const WIDE_ENOUGH_FOR_32_BYTES = 860;

/** Where a list starts so that it shows this line, with a few before it and a whole block after. */
const topFor = (line: number) => (line < 10 ? 0 : line - 6);

/** The pinned weight, if the region holds it. Its row counts through the whole tensor. */
function pinInRegion(view: TensorState): Cell | null {
  const [pin, { rows, cols }] = [view.pin.value, view.region];
  const cell = pin && { row: pin.row + view.slice.firstRow, col: pin.col };
  return cell && cell.row >= rows[0] && cell.row < rows[1] && cell.col >= cols[0] && cell.col < cols[1] ? cell : null;
}

export function Numbers({ view }: { view: TensorState }) {
  const ref = useRef<HTMLDivElement>(null);
  const size = useSize(ref);
  const { rows } = view.region;
  const wraps = rows[1] - rows[0] === 1;
  const tokenWidth = view.info.has_tokens && !wraps ? TOKEN_WIDTH : 0;
  const room = Math.max((size.width - LABEL_WIDTH - tokenWidth) / (view.info.number_width * CHARACTER_WIDTH + GAP), 1);
  const width = wraps ? 2 ** Math.floor(Math.log2(room)) : Math.floor(room);
  return (
    <div class="table numbers" ref={ref} style={{ "--columns": width, "--token": `${tokenWidth}px` }}>
      {size.width > 0 && <NumberLines key={width} view={view} width={width} wraps={wraps} />}
    </div>
  );
}

/** `width` columns of each row, or one row that wraps. It opens at the pinned weight. */
function NumberLines({ view, width, wraps }: { view: TensorState; width: number; wraps: boolean }) {
  const target = useSignal(pinInRegion(view));
  const { rows, cols: all } = view.region;
  const { row = rows[0], col = all[0] } = target.value ?? {};
  const top = useSignal(topFor(wraps ? Math.floor((col - all[0]) / width) : row - rows[0]));
  const first = wraps || col < all[0] + width ? all[0] : Math.min(col - Math.floor(width / 2), all[1] - width);
  const cols: Span = [first, all[1]];
  const turn = (by: number) => {
    const start = Math.max(first + by, 0);
    target.value = null;
    view.adjust({ cols: `${start}:${Math.max(cols[1], start + width)}` });
  };
  const chosen = useSignal<NumberLine | null>(null);
  const tokens = useSignal(new Map<number, string>());
  const { firstRow } = view.slice;
  const headings = Array.from({ length: Math.min(width, cols[1] - cols[0]) }, (_, i) =>
    wraps ? `+${i}` : cols[0] + i,
  );
  const pin = (line: NumberLine, col: number) => (view.pin.value = { row: line.row - firstRow, col });
  const pinned = view.pin.value;
  const isPinned = (line: NumberLine, col: number) => pinned?.row === line.row - firstRow && pinned.col === col;

  const load = async (start: number, stop: number, options: CallOptions) => {
    const lines = await call("number_lines", { subject: view.subject, rows, cols, width, start, stop }, options);
    const asked = { model: view.model.id, rows: [...new Set(lines.rows.map(({ row }) => row))] };
    // The numbers neither wait for the tokenizer nor fail with it.
    if (view.info.has_tokens)
      call("token_labels", asked, options).then(
        (found) => (tokens.value = new Map(found.map(({ row, label }) => [row, label]))),
        () => {},
      );
    return lines;
  };
  const look = (line: NumberLine) => ({
    selected: line.numbers.some((_, i) => isPinned(line, line.col + i)),
    content: (
      <>
        <span class="label">
          <span class="clip">{!wraps && tokens.value.get(line.row)}</span>{" "}
          <span class="muted">{wraps ? line.col : line.row - firstRow}</span>
        </span>
        {line.numbers.map((text, i) => (
          <span key={i} class="clip" onPointerDown={() => pin(line, line.col + i)}>
            {isPinned(line, line.col + i) ? <mark>{text}</mark> : text}
          </span>
        ))}
      </>
    ),
  });
  const select = (line: NumberLine) => {
    chosen.value = line;
    const col = view.pin.value?.col ?? -1;
    pin(line, col >= line.col && col < line.col + line.numbers.length ? col : line.col);
  };

  return (
    <>
      <div class="row mono muted headings">
        <span>{wraps ? (view.line ? "index" : `row ${rows[0] - firstRow}`) : "row"}</span>
        {headings.map((heading) => (
          <span key={heading}>{heading === pinned?.col ? <mark>{heading}</mark> : heading}</span>
        ))}
      </div>
      <List
        label="Numbers"
        role="listbox"
        load={load}
        inputs={[first]}
        top={top}
        look={look}
        empty=""
        onSelect={select}
      />
      <div class="toolbar">
        <Extent text={chosen.value && `${wraps ? "" : `Row ${chosen.value.row - firstRow}: `}${chosen.value.extent}`} />
        {wraps ? (
          <span class="mono clip">{tokens.value.get(rows[0])}</span>
        ) : (
          <>
            <Button disabled={cols[0] === 0} onClick={() => turn(-width)}>
              ‹ Columns
            </Button>
            <Button disabled={cols[0] + width >= view.info.cols} onClick={() => turn(width)}>
              Columns ›
            </Button>
          </>
        )}
      </div>
    </>
  );
}

export function Bytes({ view }: { view: TensorState }) {
  const ref = useRef<HTMLDivElement>(null);
  const size = useSize(ref);
  const width = size.width >= WIDE_ENOUGH_FOR_32_BYTES ? 32 : 16;
  return (
    <div class="table hex" ref={ref}>
      {size.width > 0 && <ByteLines key={width} view={view} width={width} />}
    </div>
  );
}

/** `width` bytes to a line. It opens at the pinned weight, and marks the bytes that it is made from. */
function ByteLines({ view, width }: { view: TensorState; width: number }) {
  const [region, cell] = useMemo(() => [view.region, view.info.matrix.problem ? null : pinInRegion(view)] as const, []);
  const pin = cell && [cell.row, cell.col];
  const top = useSignal(0);
  const opened = useRef(false);
  const load = async (start: number, stop: number, options: CallOptions) => {
    const lines = await call("byte_lines", { subject: view.subject, ...region, pin, width, start, stop }, options);
    if (!opened.current) top.value = topFor(lines.pinned_line);
    opened.current = true;
    return lines;
  };
  const chosen = useSignal<ByteLine | null>(null);
  const look = (line: ByteLine) => ({
    selected: line.offset === chosen.value?.offset,
    content: (
      <>
        <span class="muted">{hexText(line.offset)}</span>
        <span class="clip">
          {line.runs.map((run, i) => (
            <span key={i} class={run.odd_block ? "link" : undefined}>
              {run.pinned ? <mark>{run.hex}</mark> : run.hex}{" "}
            </span>
          ))}
        </span>
      </>
    ),
  });
  return (
    <>
      <List
        label="Bytes"
        role="listbox"
        load={load}
        inputs={[]}
        top={top}
        look={look}
        empty="These bytes have not arrived."
        onSelect={(line) => (chosen.value = line)}
      />
      <div class="toolbar">
        <Extent text={chosen.value?.extent} />
        {cell && (
          <mark class="mono">
            [{cell.row - view.slice.firstRow}, {cell.col}]
          </mark>
        )}
        {view.isUnpacked ? (
          <span class="muted clip">The bytes of the codes, in {view.info.packed?.members[0]?.label}</span>
        ) : (
          !view.info.matrix.problem && <span class="muted">The colour changes with each block</span>
        )}
      </div>
    </>
  );
}

function Extent({ text }: { text?: string | null }) {
  return (
    <output class={text ? "spacer" : "spacer muted"}>
      {text ?? "Select a line to see which elements and bytes it covers."}
    </output>
  );
}
