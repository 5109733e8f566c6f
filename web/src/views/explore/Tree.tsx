import type { TreeRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { go } from "../../state/tabs";
import { bound, Filter, Select, Swatch } from "../../ui/controls";
import { countText, sizeText } from "../../ui/format";
import { List, type RowLook, toggled } from "../../ui/List";
import type { ViewProps } from "../shell/views";

export function Tree({ tab, model, onShown }: ViewProps) {
  const query = tab.keep("tree.query", "");
  const flipped = tab.keep<string[]>("tree.toggled", []);
  const order = tab.keep<"shape" | "ne">("tree.order", "shape");
  const open = (row: TreeRow) => row.tensor !== null && go(tab, { view: "tensor", tensor: row.tensor });

  const look = (row: TreeRow): RowLook => ({
    level: row.tensor !== null && row.group ? 2 : 1,
    expanded: row.tensor === null ? row.open : undefined,
    selected: row.tensor !== null && row.tensor === tab.place.value.tensor,
    content: (
      <>
        <span class="mono clip">{row.label}</span>
        <span class={row.tensor === null ? "muted" : "mono muted clip"}>{row[order.value]}</span>
        <Types row={row} />
        <span class="mono end">{row.absent ? <span class="absent">missing</span> : sizeText(row.bytes)}</span>
      </>
    ),
  });

  return (
    <section class="tree" aria-label="Tensors">
      <div class="toolbar">
        <h2>Tensors</h2>
        <span class="muted">{countText(model.tensor_count)}</span>
        <span class="spacer" />
        <Select
          label="Axis order"
          options={[
            ["shape", "rows × cols"],
            ["ne", "ggml ne"],
          ]}
          {...bound(order)}
        />
        <Filter label="Filter tensors" hint="Filter" text={query} />
      </div>
      <List
        label="Tensor tree"
        role="tree"
        load={(start, stop, options) =>
          call("tree_rows", { model: model.id, query: query.value, toggled: flipped.value, start, stop }, options)
        }
        inputs={[query.value, flipped.value]}
        look={look}
        empty={query.value ? "No tensor matches." : "This file has no tensors."}
        top={tab.keep("tree.top", 0)}
        onToggle={(row) => (flipped.value = toggled(flipped.value, row.group))}
        onClick={open}
        onOpen={open}
        onShown={onShown}
      />
    </section>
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
