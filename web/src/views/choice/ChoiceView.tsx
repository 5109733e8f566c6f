/** The models in a repo or folder. */

import "./choice.css";
import type { Choice, Listed } from "../../engine/calls.gen";
import { carryInputs } from "../../panels/runInputs";
import { choose } from "../../state/opening";
import type { Tab } from "../../state/tab";
import { tabs } from "../../state/tabs";
import { Filter } from "../../ui/controls";
import { countText, plural, sizeText } from "../../ui/format";
import { List } from "../../ui/List";
import { FitBar, FitCells, useListedFits } from "./ListedFits";

function holds(tab: Tab, { link, path }: Listed): boolean {
  const origin = tab.origin.value;
  return "link" in origin
    ? link !== null && [origin.link, tab.model.value?.link].includes(link)
    : origin.entry === path;
}

function Contents({ model: { paths, expected_files: expected, aid, problem } }: { model: Listed }) {
  if (problem) {
    return (
      <span class="failure end" title={problem}>
        not whole
      </span>
    );
  }
  if (paths.length < expected) {
    return <span class="failure end">{`${countText(paths.length)} of ${plural(expected, "file")}`}</span>;
  }
  return <span class="muted end">{aid ?? (paths.length > 1 && plural(paths.length, "file"))}</span>;
}

export function ChoiceView({ tab, choice }: { tab: Tab; choice: Choice }) {
  const query = tab.keep("choice.query", "");
  const wanted = query.value.trim().toLowerCase();
  const models = choice.models.filter(({ name, path }) => `${name} ${path}`.toLowerCase().includes(wanted));
  const aids = choice.models.filter(({ aid }) => aid).length;
  const fits = useListedFits(tab, choice);
  const open = (model: Listed) => {
    // A new tab starts at the list's place, and one that is open has a place of its own.
    for (const other of tabs.value.filter((each) => holds(each, model))) carryInputs(tab, other);
    choose(tab, model);
  };
  const look = (model: Listed) => ({
    content: (
      <>
        <span class="mono clip link">{model.name}</span>
        <Contents model={model} />
        <span class="mono">{model.quant}</span>
        <span class="mono end">{sizeText(model.bytes)}</span>
        {fits.value && <FitCells fit={fits.value.get(model.path)} />}
      </>
    ),
  });
  return (
    <div class={`sheet choice ${fits.value ? "with-fits" : ""}`}>
      <div class="toolbar">
        <h2 class="clip">{choice.place}</h2>
        <span class="muted">
          {plural(choice.models.length - aids, "model")}
          {aids > 0 && ` and ${plural(aids, "other file")}`}: choose one
        </span>
        <span class="spacer" />
        <Filter label="Filter models" text={query} />
      </div>
      <FitBar tab={tab} fits={fits} />
      <List
        label="Models"
        role="listbox"
        load={async (start, stop) => ({ total: models.length, rows: models.slice(start, stop) })}
        inputs={[choice, query.value]}
        look={look}
        empty="No model matches."
        onClick={open}
        onOpen={open}
      />
    </div>
  );
}
