/** What to trace: the prompt, the other side, and what to apply. */

import type { ModelInfo, TraceRequest } from "../../engine/calls.gen";
import { beginOpening } from "../../state/opening";
import { forEngine, pick } from "../../state/picked";
import type { Place } from "../../state/place";
import { inTurn } from "../../state/placing";
import type { Tab } from "../../state/tab";
import { addressOf, go, tabNamed, tabs, titleOf } from "../../state/tabs";
import { DUMP, dumpOf, promptOf, showPrompt, takeDump, tracingOf, WITHOUT } from "../../state/tracing";
import { Button, Choices, Select, Waiting } from "../../ui/controls";
import { toggled } from "../../ui/List";

const BETWEEN_ADD_ONS = "|";

const tabsOf = (tab: Tab, ...kinds: ModelInfo["kind"][]) =>
  tabs.value.filter((other) => other !== tab && kinds.some((kind) => kind === other.model.value?.kind));
const rivalsOf = (tab: Tab) => tabsOf(tab, "model", "tensors");
const addOnsOf = (tab: Tab) => tabsOf(tab, "adapter", "control vector");

const applied = (tab: Tab) =>
  (tab.place.value.apply?.split(BETWEEN_ADD_ONS) ?? []).flatMap((name) => tabNamed(name, addOnsOf(tab)) ?? []);

/** What the address asks for, as far as it is there. */
function againstOf(tab: Tab): Tab | string {
  const asked = tab.place.value.against;
  if ((asked === DUMP && dumpOf(tab).value) || (asked === WITHOUT && applied(tab).length)) return asked;
  return tabNamed(asked, rivalsOf(tab)) ?? "";
}

export function requestOf(tab: Tab, model: ModelInfo): TraceRequest {
  const [prompt, against] = [promptOf(tab).value, againstOf(tab)];
  const other = typeof against === "string" ? (against === WITHOUT ? tab : null) : against;
  return {
    prompt: prompt[prompt.form].toWellFormed(),
    is_ids: prompt.form === "ids",
    other: other === tab ? model.id : (other?.model.value?.id ?? null),
    other_name: other ? titleOf(other) + (other === tab ? " alone" : "") : "",
    dump: against === DUMP ? forEngine(dumpOf(tab).value?.files ?? []) : [],
    add_ons: applied(tab).flatMap((each) => each.model.value?.id ?? []),
  };
}

export const isSame = (a: TraceRequest, b: TraceRequest) =>
  a.dump[0]?.file === b.dump[0]?.file && JSON.stringify(a) === JSON.stringify(b);

export function PromptForm({ tab, model, isStale }: { tab: Tab; model: ModelInfo; isStale: boolean }) {
  const [tracing, prompt, dump] = [tracingOf(model), promptOf(tab), dumpOf(tab).value];
  const [{ form }, progress, against] = [prompt.value, tracing.progress.value, againstOf(tab)];
  const run = () => tracing.run(requestOf(tab, model));
  const adjust = (change: Place) => go(tab, { ...tab.place.value, ...change }, "replace");
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    run();
  };
  const pickDump = (what: "files" | "folder") =>
    pick(what, (handed) => {
      beginOpening();
      inTurn(async () => void (await takeDump(tab, handed, false)));
    });
  const options: [string, string][] = [
    ["", "Nothing"],
    ...rivalsOf(tab).map((other): [string, string] => [addressOf(other), titleOf(other)]),
  ];
  if (dump) options.push([DUMP, dump.name]);
  if (applied(tab).length) options.push([WITHOUT, "This model, with nothing applied"]);
  const asked = tab.place.value.against;
  const dumpIds = against === DUMP && (form !== "ids" || prompt.value.ids !== dump?.ids) && dump?.ids;
  return (
    <section class="asking" aria-label="What to trace">
      <div class="toolbar">
        <Choices
          label="Form of the prompt"
          value={form}
          options={[
            ["text", "Text"],
            ["ids", "Ids"],
          ]}
          onChange={(to) => (prompt.value = { ...prompt.value, form: to })}
        />
        <textarea
          class="mono"
          aria-label="Prompt"
          rows={1}
          spellcheck={false}
          placeholder={form === "ids" ? "Token ids, such as 1, 504, 3575" : "Enter traces it; Shift+Enter adds a line"}
          value={prompt.value[form]}
          onInput={(event) => (prompt.value = { ...prompt.value, [form]: event.currentTarget.value })}
          onKeyDown={onKeyDown}
        />
        <Button class="primary" onClick={run}>
          Trace
        </Button>
      </div>
      <div class="toolbar">
        <span class="muted">Against</span>
        <Select
          label="Against"
          value={typeof against === "string" ? against : addressOf(against)}
          options={options}
          onChange={(to) => adjust({ against: to || undefined })}
        />
        <Button onClick={() => pickDump("files")}>Pick a dump</Button>
        <Button onClick={() => pickDump("folder")}>Pick a folder of .npy</Button>
        {dumpIds && <Button onClick={() => showPrompt(tab, dumpIds)}>Use the dump's prompt</Button>}
        {addOnsOf(tab).length > 0 && <span class="muted">Apply</span>}
        {addOnsOf(tab).map((each) => (
          <Button
            key={each.key}
            class="clip"
            pressed={applied(tab).includes(each)}
            onClick={() =>
              adjust({
                apply: toggled(applied(tab).map(addressOf), addressOf(each)).join(BETWEEN_ADD_ONS) || undefined,
              })
            }
          >
            {titleOf(each)}
          </Button>
        ))}
        {asked && asked !== WITHOUT && !against && (
          <span class="muted clip">{asked === DUMP ? "The dump" : asked} is not open.</span>
        )}
        <span class="spacer" />
        {progress && <Waiting progress={progress} onCancel={() => tracing.cancel()} />}
        {!progress && isStale && <span class="stale">The results below are from before this change.</span>}
      </div>
    </section>
  );
}
