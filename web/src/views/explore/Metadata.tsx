import { useSignal } from "@preact/signals";
import type { KeyRow } from "../../engine/calls.gen";
import { type CallOptions, call } from "../../engine/client";
import type { Place } from "../../state/place";
import type { ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { Button, Filter, Select } from "../../ui/controls";
import { countText } from "../../ui/format";
import { List, type RowLook } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import { NewKey } from "./KeyForms";
import { useOutline } from "./useOutline";
import { ValuePanel } from "./ValuePanel";

export function Metadata({ tab, model }: ViewProps) {
  const query = tab.keep("metadata.query", "");
  const { key, shard } = tab.place.value;
  const shards = model.files.flatMap(({ name, present }, i) => (present ? { name, number: `${i + 1}` } : []));
  const own = shards.find(({ number }) => number === shard);
  const file = own?.name ?? null;
  const mayEdit = model.may_edit && file === null;
  const isAdding = useSignal(false);
  const adjust = (change: Place) => go(tab, { ...tab.place.value, ...change }, "replace");

  const lookUp = async (key: string, query: string, closed: string[], options: CallOptions) =>
    (await call("metadata_rows", { model: model.id, file, query, closed, key, start: 0, stop: 0 }, options)).chosen;
  const outline = useOutline(tab, {
    name: "metadata",
    query,
    unfiltered: tab.keep<string[]>("metadata.closed", []),
    chosen: key,
    find: async (...asked) => (await lookUp(...asked))?.place ?? null,
  });
  const { value: found } = useCall(
    async (options) => (key === undefined ? null : { file, key, chosen: await lookUp(key, query.value, [], options) }),
    [file, key, query.value],
  );
  const select = (row: KeyRow) => {
    if (row.key === null) return;
    outline.markShown(row.key);
    adjust({ key: row.key });
  };
  const args = { model: model.id, file, query: query.value, closed: outline.toggled, key: null };

  const look = (row: KeyRow): RowLook => {
    if (row.key === null)
      return { class: "heading", level: 1, expanded: row.open, content: <b class="clip">{row.label}</b> };
    return {
      level: row.group ? 2 : 1,
      selected: row.key === key,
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
            options={[["", "Model"], ...shards.map(({ number }): [string, string] => [number, `Shard ${number}`])]}
            value={own?.number ?? ""}
            onChange={(number) => adjust({ shard: number || undefined, key: undefined })}
          />
        )}
        <Filter label="Filter keys and values" text={query} />
        {mayEdit && (
          <Button pressed={isAdding.value} onClick={() => (isAdding.value = !isAdding.value)}>
            Add a key
          </Button>
        )}
      </div>
      {mayEdit && isAdding.value && (
        <NewKey
          tab={tab}
          onClose={(edit) => {
            isAdding.value = false;
            if (edit) adjust({ key: edit.name });
          }}
        />
      )}
      {file && <p class="mono muted clip shard-name">{file}</p>}
      {shard !== undefined && !own && (
        <p class="clip shard-name" role="status">
          Shard {shard} is not open. These are the model's keys.
        </p>
      )}
      <List
        label="Metadata keys"
        role="tree"
        load={(start, stop, options) => call("metadata_rows", { ...args, start, stop }, options)}
        inputs={[file, args.query, args.closed]}
        look={look}
        empty={query.value ? "No key or value matches." : "This file has no metadata."}
        top={tab.keep("metadata.top", 0)}
        reveal={outline.reveal.value}
        onToggle={outline.onToggle}
        onSelect={select}
      />
      {found && (
        <ValuePanel
          key={JSON.stringify([found.file, found.key, found.chosen?.item_query])}
          which={{ model: model.id, file: found.file, key: found.key }}
          chosen={found.chosen}
          tab={tab}
          mayEdit={mayEdit}
          onClose={() => adjust({ key: undefined })}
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
