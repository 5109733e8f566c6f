/** One metadata value in full. */

import { type Signal, useSignal } from "@preact/signals";
import type { ChosenKey, ItemRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { editingOf, editOf } from "../../state/edits";
import type { Tab } from "../../state/tab";
import { Button, CopyButton, Filter, Waiting } from "../../ui/controls";
import { countText } from "../../ui/format";
import { List } from "../../ui/List";
import { useCall } from "../../ui/useCall";
import { KeyValue } from "./KeyForms";

const MOST_CHARACTERS = 200_000; // laying out more would freeze the page

interface Which {
  model: number;
  file: string | null;
  key: string;
}

interface Props {
  tab: Tab;
  mayEdit: boolean;
  which: Which;
  chosen: ChosenKey | null; // null if the header lacks the key
  onClose: () => void;
}

export function ValuePanel({ chosen, onClose, ...rest }: Props) {
  const { tab, which, mayEdit } = rest;
  const remove = () => {
    editingOf(tab).offer([editOf("remove", which.key)]);
    onClose();
  };
  const isTall = chosen && (chosen.row.length !== null || chosen.row.long);
  return (
    <section class={isTall ? "detail tall" : "detail"} aria-label="Value">
      <div class="toolbar">
        <h3 class="mono">{which.key}</h3>
        <span class="spacer" />
        {mayEdit && chosen && <Button onClick={remove}>Remove</Button>}
        <Button class="plain" label="Close the value" onClick={onClose}>
          ×
        </Button>
      </div>
      {chosen ? <Content {...rest} chosen={chosen} /> : <p class="toolbar">This header has no such key.</p>}
    </section>
  );
}

function Content({ tab, which, mayEdit, chosen: { row, item_query } }: Omit<Props, "onClose"> & { chosen: ChosenKey }) {
  // An edit starts the view afresh, and the search and the place in the list should outlast that.
  const place = `value.${JSON.stringify([which.file, which.key, item_query])}`;
  const [query, top] = [tab.keep(`${place}.query`, item_query), tab.keep(`${place}.top`, 0)];
  const edited = useSignal<{ index: number | null } | null>(null);
  const edit = mayEdit ? (index: number | null) => (edited.value = { index }) : undefined;
  const isArray = row.length !== null;
  return (
    <>
      <div class="toolbar">
        <span class="muted">
          {row.type} {row.enum && `· ${row.enum}`}
        </span>
        <span class="spacer" />
        {isArray && <Filter label="Find text or an index" text={query} />}
        {row.url && (
          <a href={row.url} target="_blank" rel="noreferrer">
            Open the link
          </a>
        )}
        <CopyButton text={() => call("value_text", which)}>{isArray ? "Copy as JSON" : "Copy"}</CopyButton>
        {edit && <Button onClick={() => edit(null)}>Edit</Button>}
      </div>
      {edited.value && (
        <KeyValue
          key={edited.value.index}
          tab={tab}
          model={which.model}
          name={which.key}
          index={edited.value.index}
          onClose={() => (edited.value = null)}
        />
      )}
      {isArray && <Items which={which} query={query.value} top={top} onOpen={edit} />}
      {isArray && edit && !edited.value && <p class="muted hint">Double-click an item to edit it.</p>}
      {!isArray && !edited.value && <Text which={which} />}
    </>
  );
}

interface ItemsProps {
  which: Which;
  query: string;
  top: Signal<number>;
  onOpen?: (index: number) => void;
}

function Items({ which, query, top, onOpen }: ItemsProps) {
  const look = (item: ItemRow) => ({
    content: (
      <>
        <span class="mono muted end">{item.index}</span>
        <span class="mono clip">
          {item.text} {item.enum && <span class="muted">{item.enum}</span>}
        </span>
      </>
    ),
  });
  return (
    <List
      label="Items"
      role="listbox"
      load={(start, stop, options) => call("array_rows", { ...which, query, start, stop }, options)}
      inputs={[query]}
      look={look}
      top={top}
      onOpen={onOpen && (({ index }) => onOpen(index))}
      empty={query ? "No item matches." : "The array is empty."}
    />
  );
}

function Text({ which }: { which: Which }) {
  const { value, error, progress } = useCall((options) => call("value_text", which, options), []);
  if (value === undefined) return progress ? <Waiting progress={progress} /> : <p>{error}</p>;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <pre tabIndex={0}>
      {value.slice(0, MOST_CHARACTERS)}
      {value.length > MOST_CHARACTERS && (
        <span class="muted">… Copy gives all {countText(value.length)} characters.</span>
      )}
    </pre>
  );
}
