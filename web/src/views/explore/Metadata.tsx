import { useSignal } from "@preact/signals";
import type { KeyRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { bound, Filter, Select } from "../../ui/controls";
import { countText } from "../../ui/format";
import { List, type RowLook, toggled } from "../../ui/List";
import type { ViewProps } from "../shell/views";
import { ValuePanel } from "./ValuePanel";

export function Metadata({ tab, model }: ViewProps) {
  const query = tab.keep("metadata.query", "");
  const closed = tab.keep<string[]>("metadata.closed", []);
  const shard = useSignal("");
  const chosen = useSignal<KeyRow | null>(null);
  const file = shard.value || null;
  const shards = model.files.flatMap(({ name, present }, i): [string, string][] =>
    present ? [[name, `Shard ${i + 1}`]] : [],
  );

  const look = (row: KeyRow): RowLook => {
    if (row.key === null)
      return { class: "heading", level: 1, expanded: row.open, content: <b class="clip">{row.label}</b> };
    return {
      level: row.group ? 2 : 1,
      selected: row.key === chosen.value?.key,
      content: (
        <>
          <span class="mono clip">{row.label}</span>
          <span class="mono clip">
            <ShortValue row={row} />
          </span>
          <span class="muted end type">{row.type}</span>
        </>
      ),
    };
  };

  return (
    <section class="metadata" aria-label="Metadata">
      <div class="toolbar">
        <h2>Metadata</h2>
        {!file && <span class="muted">{countText(model.key_count)}</span>}
        <span class="spacer" />
        {model.files.length > 1 && (
          <Select
            label="Whose header"
            options={[["", "Model"], ...shards]}
            {...bound(shard)}
            onChange={(name) => {
              chosen.value = null;
              shard.value = name;
            }}
          />
        )}
        <Filter label="Filter keys and values" text={query} />
      </div>
      {file && <p class="mono muted clip shard-name">{file}</p>}
      <List
        label="Metadata keys"
        role="tree"
        load={(start, stop, options) =>
          call(
            "metadata_rows",
            { model: model.id, file, query: query.value, closed: closed.value, start, stop },
            options,
          )
        }
        inputs={[file, query.value, closed.value]}
        look={look}
        empty={query.value ? "No key or value matches." : "This file has no metadata."}
        top={tab.keep("metadata.top", 0)}
        onToggle={(row) => (closed.value = toggled(closed.value, row.group))}
        onSelect={(row) => (chosen.value = row)}
      />
      {chosen.value && (
        <ValuePanel
          key={chosen.value.key}
          model={model.id}
          file={file}
          row={chosen.value}
          onClose={() => (chosen.value = null)}
        />
      )}
    </section>
  );
}

function ShortValue({ row }: { row: KeyRow }) {
  if (row.long) return <span class="link">{row.length === null ? "Preview" : "Browse"}</span>;
  if (row.url) {
    return (
      <a href={row.url} target="_blank" rel="noreferrer" tabIndex={-1}>
        {row.text}
      </a>
    );
  }
  return (
    <>
      {row.text} {row.enum && <span class="muted">{row.enum}</span>}
    </>
  );
}
