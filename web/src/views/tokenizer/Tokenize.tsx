/** Text to ids and back, for one model or for two side by side. */

import { signal } from "@preact/signals";
import type { Asked, Difference } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { tabs, titleOf } from "../../state/tabs";
import { bound, Choices, CopyButton, Select, Switch } from "../../ui/controls";
import { countText } from "../../ui/format";
import { useCall } from "../../ui/useCall";
import type { PaneProps } from "./TokenizerView";
import { Tokens } from "./Tokens";

const MOST_CHARACTERS = 200_000; // laying out more would freeze the page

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
  const { value: difference } = useCall(
    async (options) =>
      otherId === undefined ? null : call("token_difference", { model: model.id, other: otherId, asked }, options),
    [otherId, ...Object.values(asked)],
  );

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
            <Switch on={escapes} tip="Read \r, \n, \t, \xff and \\. A text box cannot hold a carriage return itself.">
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
      <textarea
        class="mono"
        aria-label={asked.is_ids ? "Token ids" : "Text to tokenize"}
        placeholder={asked.is_ids ? "Paste ids, such as [1, 15043, 3186]" : "Type or paste text"}
        spellcheck={false}
        value={text.value}
        onInput={(event) => (text.value = event.currentTarget.value)}
      />
      {other && difference && <Verdict difference={difference} ofIds={asked.is_ids} />}
      <div class="sides">
        {(other ? [tab, other] : [tab]).map((side) => (
          <Side key={side.key} tab={side} title={other ? titleOf(side) : "Result"} asked={asked} at={difference?.at} />
        ))}
      </div>
    </div>
  );
}

function Verdict({ difference: { at, same_pieces }, ofIds }: { difference: Difference; ofIds: boolean }) {
  const what = ofIds ? "text" : "ids";
  const cut = same_pieces ? ", though both cut the text alike" : "";
  return (
    <p class={at === null ? "verdict" : "verdict failure"} role="status">
      {at === null ? `Both give the same ${what}.` : `The first difference is at token ${countText(at + 1)}${cut}.`}
    </p>
  );
}

function Side({ tab, title, asked, at }: { tab: Tab; title: string; asked: Asked; at?: number | null }) {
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
        title={title}
        guess={!!info?.doubts.length}
        load={(around, options) => call("tokenize", { ...subject, around }, options)}
        inputs={inputs}
        flagged={typeof at === "number" ? [at] : []}
      >
        <CopyButton text={() => call(asked.is_ids ? "detokenize" : "token_ids", subject)}>
          {asked.is_ids ? "Copy text" : "Copy ids"}
        </CopyButton>
      </Tokens>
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
