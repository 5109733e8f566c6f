/** A filterable, sortable table whose rows are all at hand. */

import { type Signal, useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { Button, Filter } from "./controls";
import { List } from "./List";

export interface Column<Row> {
  heading: string;
  text: (row: Row) => string;
  /** What it is sorted by, if not its text. A row without a value goes last either way. */
  value?: (row: Row) => number | null | undefined;
}

export type Sorting = { column: number; rising: boolean } | null;

interface Props<Row> {
  label: string;
  rows: Row[];
  /** The first is the row's name, which the filter searches. */
  columns: [Column<Row>, ...Column<Row>[]];
  sorting: Signal<Sorting>;
  selected?: Row;
  onSelect?: (row: Row) => void;
}

export function numberColumn<Row>(
  heading: string,
  value: (row: Row) => number | null | undefined,
  format: (value: number) => string,
): Column<Row> {
  const text = (row: Row) => {
    const found = value(row) ?? null;
    return found === null ? "–" : format(found);
  };
  return { heading, value, text };
}

const byText = new Intl.Collator("en", { numeric: true }).compare;

function sorted<Row>(rows: Row[], { text, value }: Column<Row>, rising: boolean): Row[] {
  const sign = rising ? 1 : -1;
  if (!value) return rows.toSorted((a, b) => sign * byText(text(a), text(b)));
  const isAbsent = (row: Row) => (value(row) ?? null) === null;
  const size = (row: Row) => (Number.isNaN(value(row)) ? Number.POSITIVE_INFINITY : (value(row) as number));
  const present = rows.filter((row) => !isAbsent(row)).sort((a, b) => sign * (size(a) - size(b)) || 0);
  return [...present, ...rows.filter(isAbsent)];
}

export function ArrayList<Row>({ label, rows, columns, sorting, selected, onSelect }: Props<Row>) {
  const query = useSignal("");
  const top = useSignal(0);
  const [wanted, order] = [query.value.trim().toLowerCase(), sorting.value];
  const shown = useMemo(() => {
    const found = rows.filter((row) => columns[0].text(row).toLowerCase().includes(wanted));
    const column = order && columns[order.column];
    return column ? sorted(found, column, order.rising) : found;
  }, [rows, wanted, order]);
  useLayoutEffect(() => {
    top.value = 0;
  }, [shown]);
  const reveal = useMemo(() => (selected ? { row: Math.max(shown.indexOf(selected), 0) } : null), [selected]);

  const [byName, ...byOthers] = columns.map(({ heading }, column) => {
    const isChosen = order?.column === column;
    const sort = () => (sorting.value = { column, rising: isChosen ? !order.rising : column === 0 });
    return (
      <Button key={heading} class="plain sorter" pressed={isChosen} onClick={sort}>
        <span class="clip">{heading}</span>
        {isChosen && (order.rising ? "↑" : "↓")}
      </Button>
    );
  });
  return (
    <div class="table held" style={{ "--columns": byOthers.length }}>
      <div class="row headings muted">
        <span class="named">
          {byName}
          <Filter label={`Filter ${label.toLowerCase()}`} text={query} />
        </span>
        {byOthers}
      </div>
      <List<Row>
        label={label}
        role="listbox"
        load={async (start, stop) => ({ total: shown.length, rows: shown.slice(start, stop) })}
        inputs={[shown]}
        empty="Nothing is listed."
        top={top}
        reveal={reveal}
        onSelect={onSelect}
        look={(row) => ({
          selected: row === selected,
          content: columns.map(({ text }, i) => <span class={i ? "clip end" : "clip"}>{text(row)}</span>),
        })}
      />
    </div>
  );
}
