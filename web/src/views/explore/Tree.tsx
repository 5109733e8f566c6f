import { useEffect, useRef } from "preact/hooks";
import type { Arrangement, TreeRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button, bound, Filter, Select, Swatch } from "../../ui/controls";
import { countText, sizeText } from "../../ui/format";
import { List, type RowLook, toggled } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import type { Linked } from "./linked";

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

export function Tree({ linked, onShown }: { linked: Linked; onShown: () => void }) {
  const { tab, model, selected } = linked;
  const query = tab.keep("tree.query", "");
  const group = tab.keep<Arrangement["group"]>("tree.group", "layer");
  const sort = tab.keep<Arrangement["sort"]>("tree.sort", "file");
  const axes = tab.keep<"shape" | "ne">("tree.axes", "shape");
  // Filtering opens every group, so what the user closes then is kept apart.
  const flipped = tab.keep<string[]>(`tree.toggled.${group.value}.${!!query.value.trim()}`, []);
  const how = { group: group.value, sort: sort.value, query: query.value, toggled: flipped.value };
  const args = { model: model.id, how };
  const inputs = Object.values(how);

  const pointed = linked.inMap.value;
  const placeOf = async (index: number | null, options = {}) =>
    index === null ? null : call("tree_place", { ...args, index }, options);
  const { value: place } = useCall((options) => placeOf(pointed, options), [pointed, ...inputs]);
  useEffect(() => {
    if (pointed === null || pointed !== selected.value?.index) return;
    placeOf(pointed).then(
      (found) => {
        if (found && !found.open) flipped.value = toggled(flipped.value, found.group);
      },
      () => {},
    );
  }, [selected.value]);

  const hovering = useRef(new AbortController());
  const hover = async (row: TreeRow | null) => {
    hovering.current.abort();
    hovering.current = new AbortController();
    linked.inTree.value = row?.index == null ? [] : [row.index];
    if (row?.index !== null) return;
    const members = await call("tree_members", { ...args, group: row.group }, hovering.current).catch(() => null);
    if (members) linked.inTree.value = members;
  };

  const isLit = (row: TreeRow) =>
    pointed !== null &&
    (row.index === null ? place?.open === false && place.group === row.group : row.index === pointed);
  const look = (row: TreeRow): RowLook => ({
    class: isLit(row) ? "lit" : "",
    level: row.tensor !== null && row.group ? 2 : 1,
    expanded: row.tensor === null ? row.open : undefined,
    selected: row.index === selected.value?.index,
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
        <span class="muted">{countText(model.tensor_count)}</span>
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
        reveal={place}
        onToggle={(row) => (flipped.value = toggled(flipped.value, row.group))}
        onSelect={({ index, tensor }) => index !== null && tensor !== null && linked.select(index, tensor)}
        onOpen={({ tensor }) => tensor !== null && linked.open(tensor)}
        onHover={hover}
        onShown={onShown}
      />
      {model.tensor_count > 0 && <Selection linked={linked} />}
    </section>
  );
}

function Selection({ linked }: { linked: Linked }) {
  const name = linked.selected.value?.name;
  return (
    <div class="toolbar selection">
      {name === undefined ? (
        <span class="muted clip">Double-click a tensor to see its weights.</span>
      ) : (
        <>
          <span class="mono spacer">{name}</span>
          <Button class="primary" onClick={() => linked.open(name)}>
            See its weights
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
