import { useSignal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";
import type { Arrangement, Edit, TreeRow } from "../../engine/calls.gen";
import { type CallOptions, call } from "../../engine/client";
import { EditForm } from "../../panels/EditForm";
import { editingOf, editOf } from "../../state/edits";
import { asksStored } from "../../state/place";
import { go } from "../../state/tabs";
import { Button, bound, Filter, Select, Swatch } from "../../ui/controls";
import { countText, sizeText } from "../../ui/format";
import { List, type RowLook } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import type { Linked } from "./linked";
import { useOutline } from "./useOutline";

const GROUPS: [Arrangement["group"], string][] = [
  ["layer", "By layer"],
  ["role", "By role"],
  ["type", "By type"],
  ["shard", "By shard"],
  ["none", "No groups"],
];
const SORTS: [Arrangement["sort"], string][] = [
  ["file", "File order"],
  ["name", "Name order"],
  ["size", "Largest first"],
];
const AXES: ["shape" | "ne", string][] = [
  ["shape", "rows × cols"],
  ["ne", "ggml ne"],
];

/** A member may have the name of its packed matrix. */
const keyOf = (name: string, stored: boolean) => [stored, name].join();

export function Tree({ linked, onShown }: { linked: Linked; onShown: () => void }) {
  const { tab, model } = linked;
  const query = tab.keep("tree.query", "");
  const group = tab.keep<Arrangement["group"]>("tree.group", "layer");
  const sort = tab.keep<Arrangement["sort"]>("tree.sort", "file");
  const axes = tab.keep<"shape" | "ne">("tree.axes", "shape");
  const [name, stored] = [tab.place.value.tensor, asksStored(tab.place.value)];
  const chosen = name === undefined ? name : keyOf(name, stored);
  const placeOf = (tensor: number | string, query: string, toggled: string[], options: CallOptions) =>
    call(
      "tree_place",
      { model: model.id, how: { group: group.value, sort: sort.value, query, toggled }, tensor, stored },
      options,
    );
  const unfiltered = tab.keep<string[]>(`tree.toggled.${group.value}`, []);
  const outline = useOutline(tab, {
    name: "tree",
    query,
    unfiltered,
    chosen,
    find: (_, ...rest) => placeOf(name ?? "", ...rest),
  });
  const how = { group: group.value, sort: sort.value, query: query.value, toggled: outline.toggled };
  const args = { model: model.id, how };
  const inputs = Object.values(how);

  const pointed = linked.inMap.value;
  const { value: place } = useCall(
    async (options) => (pointed === null ? null : placeOf(pointed, how.query, how.toggled, options)),
    [pointed, ...inputs],
  );
  useEffect(() => {
    if (place) outline.reveal.value = { row: place.open ? place.row : place.group_row };
  }, [place?.row, place?.group]);
  const select = ({ index, tensor, hidden, in_file }: TreeRow) => {
    if (index === null || tensor === null) return;
    outline.markShown(keyOf(tensor, hidden));
    linked.select({ index, name: tensor, hidden, in_file });
  };

  const hovering = useRef(new AbortController());
  const hover = async (row: TreeRow | null) => {
    hovering.current.abort();
    hovering.current = new AbortController();
    linked.inTree.value = row?.in_file ?? [];
    if (row?.index !== null) return;
    const members = await call("tree_members", { ...args, group: row.group }, hovering.current).catch(() => null);
    if (members) linked.inTree.value = members;
  };

  const isLit = (row: TreeRow) =>
    pointed !== null &&
    (row.index === null ? place?.open === false && place.group === row.group : row.index === pointed);
  const selected = linked.selected.value;
  const look = (row: TreeRow): RowLook => ({
    class: `${isLit(row) ? "lit" : ""} ${row.is_member ? "member" : ""}`,
    level: row.level,
    expanded: row.tensor === null ? row.open : undefined,
    selected: row.index === selected?.index,
    content: (
      <>
        <span class="mono clip">{row.label}</span>
        <span class={row.tensor === null ? "muted" : "mono muted clip"}>{row[axes.value]}</span>
        <Types row={row} />
        <span class="mono end">{row.lack ? <span class="failure">{row.lack}</span> : sizeText(row.bytes)}</span>
      </>
    ),
  });

  return (
    <section class="tree" aria-label="Tensors">
      <div class="toolbar">
        <h2>Tensors</h2>
        <span class="muted clip">
          {countText(model.tensor_count)}
          {model.stored_count !== model.tensor_count && `, stored as ${countText(model.stored_count)}`}
        </span>
        <span class="spacer" />
        <Filter label="Filter tensors" hint="Filter by text or pattern" text={query} />
      </div>
      <div class="toolbar arranging">
        <Select
          label="Group"
          options={GROUPS.filter(([by]) => by !== "shard" || model.files.length > 1)}
          {...bound(group)}
        />
        <Select label="Sort" options={SORTS} {...bound(sort)} />
        <Select label="Axis order" options={AXES} {...bound(axes)} />
      </div>
      <List
        label="Tensor tree"
        role="tree"
        load={(start, stop, options) => call("tree_rows", { ...args, start, stop }, options)}
        inputs={inputs}
        look={look}
        empty={query.value ? "No tensor matches." : "This file has no tensors."}
        top={tab.keep("tree.top", 0)}
        reveal={outline.reveal.value}
        onToggle={outline.onToggle}
        onSelect={select}
        onOpen={({ tensor, hidden }) => tensor !== null && linked.open(tensor, hidden)}
        onHover={hover}
        onShown={onShown}
      />
      {model.tensor_count > 0 && <Selection linked={linked} />}
    </section>
  );
}

function Selection({ linked }: { linked: Linked }) {
  const [name, stored] = [linked.tab.place.value.tensor, asksStored(linked.tab.place.value)];
  const { value: found, error } = useCall(
    async (options) => {
      try {
        const which = name === undefined ? [] : [name];
        const [tensor] = await call("mapped_tensors", { model: linked.model.id, which, stored }, options);
        linked.selected.value = tensor;
        return tensor;
      } catch (failure) {
        if (!options.signal?.aborted) linked.selected.value = undefined;
        throw failure;
      }
    },
    [name, stored],
  );
  const isRenaming = useSignal(false);
  const { tab, model } = linked;
  const select = (tensor?: string) => go(tab, { ...tab.place.value, tensor }, "replace");
  if (isRenaming.value && name !== undefined) {
    const onClose = (edit?: Edit) => {
      isRenaming.value = false;
      if (edit?.value) select(edit.value);
    };
    const edit = (value: string) => editOf("rename-tensor", name, { value: value.trim() });
    return <EditForm key={name} tab={tab} label="New name" text={name} edit={edit} onClose={onClose} />;
  }
  return (
    <div class="toolbar selection">
      {error ? (
        <span class="spacer" role="status">
          {error}
        </span>
      ) : name === undefined ? (
        <span class="muted clip">Double-click a tensor to see its weights.</span>
      ) : (
        <>
          <span class="mono spacer">{name}</span>
          {model.may_edit && (
            <>
              <Button onClick={() => (isRenaming.value = true)}>Rename</Button>
              <Button
                onClick={() => {
                  editingOf(tab).offer([editOf("remove-tensor", name)]);
                  select();
                }}
              >
                Remove
              </Button>
            </>
          )}
          <Button class="primary" onClick={() => linked.open(name, stored)}>
            See its {found?.owner ? "stored numbers" : "weights"}
          </Button>
        </>
      )}
    </div>
  );
}

function Types({ row }: { row: TreeRow }) {
  const [first] = row.types;
  if (first && row.types.length === 1) {
    return (
      <span class="mono clip">
        <Swatch colour={first.colour}>{first.type}</Swatch>
      </span>
    );
  }
  return (
    <span class="mix" role="img" aria-label={row.types.map(({ type }) => type).join(", ")}>
      {row.types.map(({ type, colour, bytes }) => (
        <i key={type} style={{ background: colour, flexGrow: bytes / row.bytes }} />
      ))}
    </span>
  );
}
