/** One metadata value in full. */

import { useSignal } from "@preact/signals";
import type { ChosenKey, ItemRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Button, CopyButton, Filter, Waiting } from "../../ui/controls";
import { countText } from "../../ui/format";
import { List } from "../../ui/List";
import { useCall } from "../../ui/useCall";

const MOST_CHARACTERS = 200_000; // laying out more would freeze the page

interface Which {
  model: number;
  file: string | null;
  key: string;
}

interface Props {
  which: Which;
  chosen: ChosenKey | null; // null if the header lacks the key
  onClose: () => void;
}

export function ValuePanel({ which, chosen, onClose }: Props) {
  const isTall = chosen && (chosen.row.length !== null || chosen.row.long);
  return (
    <section class={isTall ? "detail tall" : "detail"} aria-label="Value">
      <div class="toolbar">
        <h3 class="mono">{which.key}</h3>
        <span class="spacer" />
        <Button class="plain" label="Close the value" onClick={onClose}>
          ×
        </Button>
      </div>
      {chosen ? <Content which={which} chosen={chosen} /> : <p class="toolbar">This header has no such key.</p>}
    </section>
  );
}

function Content({ which, chosen: { row, item_query } }: { which: Which; chosen: ChosenKey }) {
  const query = useSignal(item_query);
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
      </div>
      {isArray ? <Items which={which} query={query.value} /> : <Text which={which} />}
    </>
  );
}

function Items({ which, query }: { which: Which; query: string }) {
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
