/** Every token and every merge, in lists that can be searched. */

import { useSignal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";
import type { Calls, MergeRow, TokenRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { revealedToken, showToken } from "../../state/showToken";
import { go } from "../../state/tabs";
import { bound, Choices, Filter, Select } from "../../ui/controls";
import { countText } from "../../ui/format";
import { List, type Reveal } from "../../ui/List";
import type { PaneProps } from "./pane";
import { SpecialTokens, TokenPanel } from "./TokenPanel";

type By = Calls["token_rows"]["args"]["by"];

const HINTS: Record<By, string> = {
  text: "Text, a token as stored, or an id",
  id: "17, or 100-120",
  hex: "e2 96 81",
  pattern: "^ \\d+$",
};

export function Vocabulary(props: PaneProps) {
  const { tab, info } = props;
  const listing = tab.keep<"tokens" | "merges">("vocabulary.listing", "tokens");
  const by = tab.keep<By>("vocabulary.by", "text");
  const kind = tab.keep("vocabulary.kind", "");
  const queries = { tokens: tab.keep("vocabulary.query", ""), merges: tab.keep("merges.query", "") };
  const query = queries[listing.value];
  const top = tab.keep(`${listing.value}.top`, 0);
  const found = useSignal<number | null>(null);
  const chosen = /^\d{1,9}$/.test(tab.place.value.token ?? "") ? Number(tab.place.value.token) : null;

  // A link to a token shows it among its neighbours, whatever was being searched for.
  const revealed = revealedToken(tab);
  const reveal = useSignal<Reveal | null>(null);
  useLayoutEffect(() => {
    if (chosen === null || chosen === revealed.value) return;
    revealed.value = chosen;
    [listing.value, queries.tokens.value, kind.value] = ["tokens", "", ""];
    if (chosen < info.token_count) reveal.value = { row: chosen, activate: true };
  }, [chosen, tab.visit.value]);

  const shared = { top, role: "listbox" as const, onShown: (total: number) => (found.value = total) };
  const subject = { model: props.model.id, query: query.value.toWellFormed() };
  const narrowed = query.value || (listing.value === "tokens" && kind.value);
  return (
    <div class={info.has_scores ? "vocabulary" : "vocabulary unscored"}>
      <section aria-label="Vocabulary">
        <div class="toolbar">
          {info.merge_count > 0 && (
            <Choices
              label="List"
              options={[
                ["tokens", "Tokens"],
                ["merges", `Merges (${countText(info.merge_count)})`],
              ]}
              {...bound(listing)}
            />
          )}
          {listing.value === "tokens" ? (
            <>
              <Select
                label="Find by"
                options={[
                  ["text", "Find by text"],
                  ["id", "Find by id"],
                  ["hex", "Find by hex bytes"],
                  ["pattern", "Find by pattern"],
                ]}
                {...bound(by)}
              />
              <Filter label="Find tokens" hint={HINTS[by.value]} text={query} />
              <Select
                label="Type"
                options={[
                  ["", "Every type"],
                  ...info.kinds.map((known): [string, string] => [
                    known.kind,
                    `${known.kind} (${countText(known.count)})`,
                  ]),
                ]}
                {...bound(kind)}
              />
            </>
          ) : (
            <Filter label="Find merges" hint="What a merge makes, or a rank" text={query} />
          )}
          <span class="muted" role="status">
            {narrowed && found.value !== null && `${countText(found.value)} found`}
          </span>
        </div>
        {listing.value === "tokens" ? (
          <div class="table token-table" key="tokens">
            <Headings names={["Id", "Stored", "Text", "Bytes", "Type", "Score"]} />
            <List
              label="Tokens"
              load={(start, stop, options) =>
                call("token_rows", { ...subject, by: by.value, kind: kind.value, start, stop }, options)
              }
              inputs={[query.value, by.value, kind.value]}
              look={(row) => ({ selected: row.id === chosen, content: <TokenCells row={row} /> })}
              empty="No token matches."
              reveal={reveal.value}
              onSelect={({ id }) => {
                revealed.value = id;
                go(tab, { ...tab.place.value, token: `${id}` }, "replace");
              }}
              {...shared}
            />
          </div>
        ) : (
          <div class="table merge-table" key="merges">
            <Headings names={["Rank", "Left", "Right", "Makes"]} />
            <List
              label="Merges"
              load={(start, stop, options) => call("merge_rows", { ...subject, start, stop }, options)}
              inputs={[query.value]}
              look={(row) => ({ content: <MergeCells row={row} /> })}
              empty="No merge makes that."
              {...shared}
            />
          </div>
        )}
      </section>
      <aside aria-label="Details">
        <TokenPanel {...props} token={chosen} />
        <SpecialTokens info={info} onChoose={(token) => showToken(tab, token)} />
      </aside>
    </div>
  );
}

function Headings({ names }: { names: string[] }) {
  return (
    <div class="row headings muted">
      {names.map((name) => (
        <span key={name}>{name}</span>
      ))}
    </div>
  );
}

function TokenCells({ row }: { row: TokenRow }) {
  return (
    <>
      <span class="mono muted">{row.id}</span>
      <span class="mono clip">{row.stored}</span>
      <span class="mono clip">{row.text}</span>
      <span class="mono muted clip">{row.hex}</span>
      <span class={row.kind === "normal" ? "muted clip" : "clip"}>
        {row.kind}
        {row.stops && <b class="stops">stops</b>}
      </span>
      <span class="mono muted clip">{row.score}</span>
    </>
  );
}

function MergeCells({ row }: { row: MergeRow }) {
  return (
    <>
      <span class="mono muted">{row.rank}</span>
      <span class="mono clip">{row.left}</span>
      <span class="mono clip">{row.right}</span>
      <span class="mono clip">{row.result}</span>
    </>
  );
}
