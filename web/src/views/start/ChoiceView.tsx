/** The models in a repo or folder. */

import type { Choice, Listed } from "../../engine/calls.gen";
import { choose } from "../../state/opening";
import type { Tab } from "../../state/tab";
import { Filter } from "../../ui/controls";
import { plural, sizeText } from "../../ui/format";
import { List } from "../../ui/List";
import { FitBar, FitCells, useListedFits } from "../run/ListedFits";

export function ChoiceView({ tab, choice }: { tab: Tab; choice: Choice }) {
  const query = tab.keep("choice.query", "");
  const models = choice.models.filter(({ path }) => path.toLowerCase().includes(query.value.trim().toLowerCase()));
  const fits = useListedFits(tab, choice);
  const look = (model: Listed) => ({
    content: (
      <>
        <span class="mono clip link">{model.name}</span>
        <span class="muted end">{model.paths.length > 1 && plural(model.paths.length, "file")}</span>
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
        <span class="muted">{plural(choice.models.length, "model")}: choose one</span>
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
        onClick={(model) => choose(tab, model)}
        onOpen={(model) => choose(tab, model)}
      />
    </div>
  );
}
