/** A list of any length, whose rows come from the engine a window at a time. */

import "./list.css";
import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { CallOptions } from "../engine/client";
import { Waiting } from "./controls";
import { useCall } from "./useCall";
import { useSize } from "./useSize";

const ROW_HEIGHT = 25;
const WINDOW_STEP = 64;
// Browsers cap an element's height. A longer list scrolls faster than its scroll bar.
const TALLEST = 15_000_000;

// Both outlive a list, as a position that is kept between visits does.
const scrolledUnder = new WeakMap<Signal<number>, string>();
const revealed = new WeakSet<Reveal>();

export interface Reveal {
  row: number;
  /** The arrow keys go on from it. */
  activate?: boolean;
}

export interface RowLook {
  content: ComponentChildren;
  class?: string;
  level?: number;
  expanded?: boolean;
  selected?: boolean;
}

interface Props<Row> {
  label: string;
  role: "tree" | "listbox";
  /** Fetches rows; it runs again when `inputs` change. */
  load: (start: number, stop: number, options: CallOptions) => Promise<{ total: number; rows: Row[] }>;
  /** A string among them is a filter or an order: when one changes, the list starts again from its first row. */
  inputs: unknown[];
  look: (row: Row) => RowLook;
  empty: string;
  /** The first visible row. Pass one to keep the position between visits. */
  top?: Signal<number>;
  /** A row to bring into view, once, when the rows for `inputs` have come. */
  reveal?: Reveal | null;
  /** By click or by arrow key. */
  onSelect?: (row: Row) => void;
  onClick?: (row: Row) => void;
  onToggle?: (row: Row) => void;
  onOpen?: (row: Row) => void;
  onHover?: (row: Row | null) => void;
  onShown?: (total: number) => void;
}

export function List<Row>(props: Props<Row>) {
  const ref = useRef<HTMLDivElement>(null);
  const id = useId();
  const { height } = useSize(ref);
  const ownTop = useSignal(0);
  const top = props.top ?? ownTop;
  const active = useSignal(-1);
  const pageRows = height / ROW_HEIGHT;

  const start = Math.max(Math.floor(top.value / WINDOW_STEP) - 1, 0) * WINDOW_STEP;
  const stop = start + (3 + Math.ceil(screen.height / ROW_HEIGHT / WINDOW_STEP)) * WINDOW_STEP;
  const inputs = useMemo(() => props.inputs, props.inputs);
  const { value, error, progress, cancel } = useCall(
    async (options) => ({ start, inputs, ...(await props.load(start, stop, options)) }),
    [start, stop, inputs],
  );
  const total = value?.total ?? 0;
  const rowAt = (index: number) => value?.rows[index - value.start];
  const tall = Math.min(total * ROW_HEIGHT, TALLEST);
  const lastTop = Math.max(total - pageRows, 0);
  const pixelsPerRow = lastTop ? (tall - height) / lastTop : ROW_HEIGHT;

  const filters = JSON.stringify(inputs.filter((input) => typeof input === "string"));
  useLayoutEffect(() => {
    if ((scrolledUnder.get(top) ?? filters) !== filters) [top.value, active.value] = [0, -1];
    scrolledUnder.set(top, filters);
  }, [filters, top]);
  useLayoutEffect(() => {
    if (!value || !ref.current || !height) return;
    top.value = Math.min(top.value, lastTop);
    if (Math.abs(ref.current.scrollTop - top.value * pixelsPerRow) >= 1)
      ref.current.scrollTop = top.value * pixelsPerRow;
  });
  useEffect(() => {
    if (value) props.onShown?.(value.total);
  }, [value]);

  const bringIntoView = (row: number) => {
    top.value = Math.max(Math.min(Math.max(top.value, row + 1 - pageRows), row), 0);
  };
  const isAmong = (row: number, rows: number) => row > top.value - 1 && row < top.value + rows;
  useLayoutEffect(() => {
    const { reveal } = props;
    if (!reveal || revealed.has(reveal) || value?.inputs !== inputs || !height) return;
    revealed.add(reveal);
    if (!isAmong(reveal.row, pageRows)) top.value = Math.max(reveal.row - Math.floor(pageRows / 3), 0);
    bringIntoView(reveal.row);
    if (reveal.activate) active.value = reveal.row;
  });
  // A panel that opens under the list must not cover the row that opened it.
  const pageRowsBefore = useRef(0);
  useLayoutEffect(() => {
    if (height && isAmong(active.value, pageRowsBefore.current)) bringIntoView(active.value);
    pageRowsBefore.current = pageRows;
  }, [height]);

  // A key selects the row that it moves to, which may first have to arrive.
  const moved = useRef(false);
  useLayoutEffect(() => {
    const row = moved.current && rowAt(active.value);
    if (!row) return;
    moved.current = false;
    if (props.look(row).expanded === undefined) props.onSelect?.(row);
  });

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.target !== ref.current || event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(pageRows);
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      Home: -total,
      End: total,
    };
    const move = moves[event.key];
    const row = rowAt(active.value);
    const expanded = row && props.look(row).expanded;
    if (move) {
      active.value = Math.min(Math.max(active.value + move, 0), total - 1);
      bringIntoView(active.value);
      moved.current = true;
    } else if (
      row &&
      expanded !== undefined &&
      ["Enter", " ", expanded ? "ArrowLeft" : "ArrowRight"].includes(event.key)
    ) {
      props.onToggle?.(row);
    } else if (row && (event.key === "Enter" || event.key === " ")) {
      ((event.key === "Enter" && props.onOpen) || props.onSelect)?.(row);
    } else {
      return;
    }
    event.preventDefault();
  };

  const renderRow = (index: number) => {
    const row = rowAt(index);
    if (!row) return <div key={index} class="row" />;
    const look = props.look(row);
    const isGroup = look.expanded !== undefined;
    const attributes = {
      id: `${id}-${index}`,
      role: props.role === "tree" ? ("treeitem" as const) : ("option" as const),
      class: `row ${look.class ?? ""} ${index === active.value ? "active" : ""}`,
      "aria-level": look.level,
      "aria-expanded": look.expanded,
      "aria-selected": !!look.selected,
      onClick: () => {
        active.value = index;
        (isGroup ? props.onToggle : (props.onClick ?? props.onSelect))?.(row);
      },
      onDblClick: () => isGroup || props.onOpen?.(row),
      onPointerEnter: () => props.onHover?.(row),
    };
    return (
      <div key={index} {...attributes}>
        {look.content}
      </div>
    );
  };

  const first = Math.floor(Math.min(top.value, lastTop));
  const count = Math.max(Math.min(Math.ceil(pageRows) + 1, total - first), 0);
  const attributes = {
    role: props.role,
    tabIndex: 0,
    "aria-label": props.label,
    "aria-activedescendant":
      active.value >= first && active.value < first + count ? `${id}-${active.value}` : undefined,
    onKeyDown,
    onPointerLeave: () => props.onHover?.(null),
    onScroll: () => {
      const scrolled = ref.current?.scrollTop ?? 0;
      if (value && Math.abs(scrolled - top.value * pixelsPerRow) >= 1) top.value = scrolled / pixelsPerRow;
    },
  };
  return (
    <div class="list-frame">
      <div class="list" ref={ref} {...attributes}>
        <div style={{ height: `${tall}px` }}>
          <div class="rows" style={{ height: `${Math.min(height, tall)}px` }}>
            <div style={{ transform: `translateY(${(first - Math.min(top.value, lastTop)) * ROW_HEIGHT}px)` }}>
              {Array.from({ length: count }, (_, i) => renderRow(first + i))}
            </div>
          </div>
        </div>
      </div>
      {(error || (value && !total)) && <p class="list-message">{error ?? props.empty}</p>}
      {progress && <Waiting progress={progress} onCancel={cancel} />}
    </div>
  );
}

/** A list of the same items with `item` added, or taken out if it was there. */
export const toggled = (items: string[], item: string) =>
  items.includes(item) ? items.filter((other) => other !== item) : [...items, item];
