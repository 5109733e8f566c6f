/** A run of tokens as coloured chips with their ids, a page at a time. */

import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Chip, TokenPage } from "../../engine/calls.gen";
import type { CallOptions } from "../../engine/client";
import { showToken } from "../../state/showToken";
import type { Tab } from "../../state/tab";
import { Button, Waiting } from "../../ui/controls";
import { countText, plural } from "../../ui/format";
import { useCall } from "../../ui/useCall";

const TINTS = 6;
const OPENING_CHIPS = 32;

interface Props {
  /** Whose vocabulary a click on a token opens. */
  tab: Tab;
  title: string;
  guess: boolean;
  /** Fetches the page that holds one place in the run; when `inputs` change, it is a new run. */
  load: (around: number, options: CallOptions) => Promise<TokenPage>;
  inputs: unknown[];
  /** Places in the run to mark. The first is brought into view. */
  flagged?: number[];
  /** More for the toolbar. */
  children?: ComponentChildren;
}

export function Tokens({ tab, title, guess, load, inputs, flagged = [], children }: Props) {
  const [first] = flagged;
  const around = useMemo(() => signal(first ?? 0), inputs);
  const list = useRef<HTMLDivElement>(null);
  const {
    value: page,
    error,
    progress,
    cancel,
    retry,
  } = useCall((options) => load(around.value, options), [around.value, ...inputs]);
  const holds = (place = -1) => !!page && place >= page.start && place < page.start + page.size;
  useLayoutEffect(() => {
    if (first !== undefined && !holds(first)) around.value = first;
  }, [first]);
  // Typing at the end of a text leaves the chips scrolled as they are.
  const opening = page?.chips
    .slice(0, OPENING_CHIPS)
    .map(({ id }) => id)
    .join();
  useLayoutEffect(() => {
    list.current?.scrollTo(0, 0);
  }, [page?.start, opening]);
  useLayoutEffect(() => {
    list.current?.querySelector(".flagged")?.scrollIntoView({ block: "nearest" });
  }, [first, page?.start, opening]);

  const open = (event: MouseEvent) => {
    const token = (event.target as Element).closest<HTMLElement>("[data-token]")?.dataset.token;
    if (token !== undefined) showToken(tab, Number(token));
  };
  const marked = new Set(flagged);
  return (
    <section class="tokens" aria-label={title}>
      <div class="toolbar">
        <h2 class="clip">{title}</h2>
        {page && (
          <span class="muted count" role="status">
            {plural(page.total, "token")}
            {guess && <b class="guess">a guess</b>}
          </span>
        )}
        {progress && <Waiting progress={progress} onCancel={cancel} />}
        <span class="spacer" />
        {page && page.total > page.size && <Pager page={page} onTurn={(place) => (around.value = place)} />}
        {children}
      </div>
      {error && (
        <p class="failure message" role="alert">
          {error} {retry && <Button onClick={retry}>Try again</Button>}
        </p>
      )}
      {/* biome-ignore lint/a11y: one listener and one tab stop serve hundreds of chips; ids are found by key under Vocabulary */}
      <div class="chips" ref={list} role="list" aria-label={title} tabIndex={0} onClick={open}>
        {page?.chips.map((chip, i) => (
          <TokenChip key={i} chip={chip} place={page.start + i} flagged={marked.has(page.start + i)} />
        ))}
      </div>
    </section>
  );
}

function TokenChip({ chip, place, flagged }: { chip: Chip; place: number; flagged: boolean }) {
  return (
    <>
      {/* biome-ignore lint/a11y/useSemanticElements: line breaks stand between the items */}
      <span
        role="listitem"
        class={`chip tint-${place % TINTS} ${chip.kind} ${flagged ? "flagged" : ""}`}
        data-token={chip.id}
        aria-current={flagged || undefined}
      >
        <bdi>{chip.text || "\u00a0"}</bdi>
        <small>{chip.id}</small>
      </span>
      {chip.ends_line && <br />}
    </>
  );
}

function Pager({ page: { start, size, total }, onTurn }: { page: TokenPage; onTurn: (place: number) => void }) {
  const last = start + size >= total;
  return (
    <span class="pager">
      <span class="muted">
        {countText(start + 1)} to {countText(Math.min(start + size, total))}
      </span>
      <Button class="plain" label="First tokens" disabled={!start} onClick={() => onTurn(0)}>
        «
      </Button>
      <Button class="plain" label="Earlier tokens" disabled={!start} onClick={() => onTurn(start - size)}>
        ‹
      </Button>
      <Button class="plain" label="Later tokens" disabled={last} onClick={() => onTurn(start + size)}>
        ›
      </Button>
      <Button class="plain" label="Last tokens" disabled={last} onClick={() => onTurn(Number.MAX_SAFE_INTEGER)}>
        »
      </Button>
    </span>
  );
}
