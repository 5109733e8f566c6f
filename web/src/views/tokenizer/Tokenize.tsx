/** Text to ids and back, for one model or for two side by side. */

import { type Signal, signal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import type { Asked, Difference } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { current, tabs, titleOf } from "../../state/tabs";
import { Banner, Button, bound, Choices, CopyButton, Select, Switch } from "../../ui/controls";
import { countText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import type { PaneProps } from "./pane";
import { Tokens } from "./Tokens";

const MOST_CHARACTERS = 100_000; // laying out more would slow the page
const PREVIEW = 2000;
const ESCAPES_TIP = String.raw`Read \r, \n, \t, \xff, \", \' and \\ as llama.cpp does. A text box cannot hold a carriage return itself.`;

// Shared by all models, so that the same question can be put to each.
const direction = signal<"text" | "ids">("text");
const typed = {
  text: signal("Hello, world! It's 12,345 tokens… naïve café Ωμέγα\n    return x_1 + 0.5"),
  ids: signal(""),
};
const [addSpecial, parseSpecial, escapes] = [signal(true), signal(true), signal(false)];

export function Tokenize({ tab, model }: PaneProps) {
  const text = typed[direction.value];
  const asked: Asked = {
    text: text.value.toWellFormed(),
    is_ids: direction.value === "ids",
    escapes: escapes.value,
    add_special: addSpecial.value,
    parse_special: parseSpecial.value,
  };
  const others = tabs.value.filter((open) => open !== tab && open.model.value?.may_tokenize);
  const chosen = tab.keep<string | null>("tokenize.beside", null);
  const other = chosen.value === "" ? undefined : (others.find(({ key }) => key === chosen.value) ?? others.at(-1));
  const otherId = other?.model.value?.id;
  // The two are compared once both have their tokens, so that cancelling either stops all work on it.
  const answered = useMemo(() => signal<Tab[]>([]), [otherId, ...Object.values(asked)]);
  const both = !!other && answered.value.includes(tab) && answered.value.includes(other);
  const { value: compared } = useCall(
    async (options) =>
      both && otherId !== undefined
        ? { answered, difference: await call("token_difference", { model: model.id, other: otherId, asked }, options) }
        : null,
    [answered, both],
  );
  const difference = compared?.answered === answered ? compared.difference : null;

  return (
    <div class="tokenize">
      <div class="toolbar">
        <Choices
          label="Direction"
          options={[
            ["text", "Text to ids"],
            ["ids", "Ids to text"],
          ]}
          {...bound(direction)}
        />
        {!asked.is_ids && (
          <>
            <Switch on={addSpecial} tip="Add what the model puts around each text, if anything">
              Add BOS and EOS
            </Switch>
            <Switch on={parseSpecial} tip="Read text such as <s> as that one token">
              Parse special tokens
            </Switch>
            <Switch on={escapes} tip={ESCAPES_TIP}>
              Read escapes
            </Switch>
          </>
        )}
        <span class="spacer" />
        {others.length > 0 ? (
          <Select
            label="Beside"
            value={other?.key ?? ""}
            options={[
              ["", "This model alone"],
              ...others.map((open): [string, string] => [open.key, `Beside ${titleOf(open)}`]),
            ]}
            onChange={(key) => (chosen.value = key)}
          />
        ) : (
          <span class="muted clip">Open a second model to see both side by side.</span>
        )}
      </div>
      <TextBox text={text} ofIds={asked.is_ids} />
      {other && <Verdict difference={difference} ofIds={asked.is_ids} />}
      <div class="sides">
        {(other ? [tab, other] : [tab]).map((side) => (
          <Side key={side.key} tab={side} beside={!!other} asked={asked} at={difference?.at} answered={answered} />
        ))}
      </div>
    </div>
  );
}

/** A text box that holds megabytes would freeze the page, so a long text is kept outside it and cannot be edited. */
function TextBox({ text, ofIds }: { text: Signal<string>; ofIds: boolean }) {
  const long = text.value.length > MOST_CHARACTERS;
  const onPaste = (event: ClipboardEvent) => {
    const { value, selectionStart, selectionEnd } = event.currentTarget as HTMLTextAreaElement;
    const pasted = event.clipboardData?.getData("text/plain").replace(/\r\n?/g, "\n") ?? "";
    if (long || value.length + pasted.length <= MOST_CHARACTERS) return;
    event.preventDefault();
    text.value = value.slice(0, selectionStart) + pasted + value.slice(selectionEnd);
  };
  return (
    <>
      <textarea
        class="mono"
        aria-label={ofIds ? "Token ids" : "Text to tokenize"}
        placeholder={ofIds ? "Paste ids, such as [1, 15043, 3186]" : "Type or paste text"}
        spellcheck={false}
        readOnly={long}
        value={long ? `${text.value.slice(0, PREVIEW)}…` : text.value}
        onInput={(event) => (text.value = event.currentTarget.value)}
        onPaste={onPaste}
      />
      {long && (
        <p class="muted too-long">
          All {countText(text.value.length)} characters are read, but that is too many to edit here.{" "}
          <Button onClick={() => (text.value = "")}>Clear</Button>
        </p>
      )}
    </>
  );
}

function verdictText({ at, alike }: Difference, ofIds: boolean): string {
  if (at === null && ofIds)
    return alike
      ? "Both give the same text."
      : "Each id stands for the same text in both, but they join it differently.";
  if (at === null) return "Both give the same ids.";
  const though = ofIds ? ", though the whole text is the same" : ", though both cut the text alike";
  return `The first difference is at token ${countText(at + 1)}${alike ? though : ""}.`;
}

function Verdict({ difference, ofIds }: { difference: Difference | null; ofIds: boolean }) {
  return (
    <p class={typeof difference?.at === "number" ? "verdict failure" : "verdict"} role="status">
      {difference ? verdictText(difference, ofIds) : "\u00a0"}
    </p>
  );
}

interface SideProps {
  tab: Tab;
  beside: boolean;
  asked: Asked;
  at?: number | null;
  /** The sides that have their tokens for this question. */
  answered: Signal<Tab[]>;
}

function Side({ tab, beside, asked, at, answered }: SideProps) {
  const subject = { model: tab.model.value?.id ?? 0, asked };
  const inputs = [subject.model, ...Object.values(asked)];
  const { value: info } = useCall(
    (options) => call("tokenizer_info", { model: subject.model }, options),
    [subject.model],
  );
  const { value: text } = useCall(
    async (options) => (asked.is_ids ? call("detokenize", subject, options) : ""),
    inputs,
  );
  return (
    <div class="side">
      <Tokens
        tab={tab}
        title={beside ? titleOf(tab) : "Result"}
        guess={!!info?.caveats.length}
        load={async (around, options) => {
          const page = await call("tokenize", { ...subject, around }, options);
          answered.value = [...answered.value, tab];
          return page;
        }}
        inputs={[subject.model, answered]}
        flagged={typeof at === "number" ? [at] : []}
      >
        <CopyButton text={() => call(asked.is_ids ? "detokenize" : "token_ids", subject)}>
          {asked.is_ids ? "Copy text" : "Copy ids"}
        </CopyButton>
      </Tokens>
      {tab !== current.value && !!info?.caveats.length && <Banner severity="warning">{info.caveats.join(" ")}</Banner>}
      {asked.is_ids && text && (
        // biome-ignore lint/a11y: it scrolls, so the keyboard must reach it
        <pre class="decoded" role="region" aria-label="Text" tabIndex={0}>
          {text.slice(0, MOST_CHARACTERS)}
          {text.length > MOST_CHARACTERS && <span class="muted">… Copy gives all of it.</span>}
        </pre>
      )}
    </div>
  );
}
