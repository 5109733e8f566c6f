/** A filterable table whose rows are all at hand. */

import { useSignal } from "@preact/signals";
import { Filter } from "./controls";
import { List } from "./List";

interface Props<Row> {
  label: string;
  rows: Row[];
  headings: string[];
  /** The first is the row's name, which the filter searches. */
  cells: (row: Row) => string[];
  selected?: Row;
  onSelect?: (row: Row) => void;
}

export function HeldList<Row>({ label, rows, headings, cells, selected, onSelect }: Props<Row>) {
  const query = useSignal("");
  const wanted = query.value.trim().toLowerCase();
  const load = async (start: number, stop: number) => {
    const found = rows.filter((row) => cells(row)[0]?.toLowerCase().includes(wanted));
    return { total: found.length, rows: found.slice(start, stop) };
  };
  return (
    <div class="table held" style={{ "--columns": headings.length }}>
      <div class="row headings muted">
        <Filter label={`Filter ${label.toLowerCase()}`} text={query} />
        {headings.map((heading) => (
          <span key={heading} class="clip end">
            {heading}
          </span>
        ))}
      </div>
      <List<Row>
        label={label}
        role="listbox"
        load={load}
        inputs={[rows, wanted]}
        empty="Nothing is listed."
        onSelect={onSelect}
        look={(row) => ({
          selected: row === selected,
          content: cells(row).map((cell, i) => <span class={i ? "clip end" : "clip"}>{cell}</span>),
        })}
      />
    </div>
  );
}
