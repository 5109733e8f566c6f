/** An importance matrix: by layer and role, by tensor, by layer, and by column. */

import { useLayoutEffect } from "preact/hooks";
import type { Calls, Figures, ImatrixInfo, LayerImportance } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { bound, Choices, Pending } from "../../ui/controls";
import { roundedText, shareText } from "../../ui/format";
import { HeldList } from "../../ui/HeldList";
import { LayerGrid } from "../../ui/LayerGrid";
import { useCall } from "../../ui/useCall";
import { Heatmap } from "../compare/Heatmaps";
import { useGrid } from "../overview/useGrid";
import type { ViewProps } from "../shell/views";
import { Costly } from "./Costly";

const figure = (value: number) => roundedText(value, 4);

export function ImportanceView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  return (
    <Costly tab={tab} model={model}>
      <Importance tab={tab} model={model.id} />
    </Costly>
  );
}

function Importance({ tab, model }: { tab: Tab; model: number }) {
  const loading = useCall((options) => call("imatrix_info", { model }, options), []);
  const listed = tab.keep<"tensors" | "layers">("importance.listed", "tensors");
  const info = loading.value;
  if (!info) return <Pending outcome={loading} />;
  const named = tab.place.value.tensor ?? "";
  const chosen = info.tensors.find(({ name }) => named === name || named.startsWith(`${name}.`)) ?? info.tensors[0];
  const hasExperts = info.tensors.some(({ experts }) => experts > 1);
  const choose = (tensor: string) => go(tab, { view: "importance", tensor }, "replace");
  return (
    <div class="halves companion imatrix">
      <section aria-label="Figures">
        <div class="said">
          {info.sentences.map((sentence) => (
            <p key={sentence}>{sentence}</p>
          ))}
          <p class="muted">A column's importance is the mean square of the activations that reach it.</p>
          <Choices
            label="List"
            options={[
              ["tensors", "By tensor"],
              ["layers", "By layer"],
            ]}
            {...bound(listed)}
          />
        </div>
        {listed.value === "tensors" ? (
          <HeldList<Figures>
            key="tensors"
            label="Tensors"
            rows={info.tensors}
            headings={["Sum", "Mean", "Deviation", "Greatest", "In top 1%", ...(hasExperts ? ["Experts"] : [])]}
            cells={(each) => [
              each.name.replace(/\.weight$/, ""),
              ...[each.total, each.mean, each.deviation, each.greatest].map(figure),
              shareText(each.top_share),
              ...(hasExperts ? [each.experts > 1 ? `${each.covered} of ${each.experts}` : ""] : []),
            ]}
            selected={chosen}
            onSelect={({ name }) => choose(name)}
          />
        ) : (
          <HeldList<LayerImportance>
            key="layers"
            label="Layers"
            rows={info.layers}
            headings={["Tensors", "Sum", "Mean", "Greatest", "With data"]}
            cells={(each) => [
              `Layer ${each.layer}`,
              `${each.tensors}`,
              ...[each.total, each.mean, each.greatest].map(figure),
              shareText(each.coverage),
            ]}
          />
        )}
      </section>
      <section aria-label="Pictures">
        {info.layers.length > 0 && <ByRole tab={tab} model={model} info={info} onOpen={choose} />}
        {chosen && <Columns model={model} name={chosen.name} />}
      </section>
    </div>
  );
}

function ByRole({
  tab,
  model,
  info,
  onOpen,
}: {
  tab: Tab;
  model: number;
  info: ImatrixInfo;
  onOpen: (name: string) => void;
}) {
  type Measure = Calls["imatrix_grid"]["args"]["measure"];
  const measure = tab.keep<Measure>("importance.measure", "mean");
  const { grid, pager, open } = useGrid(
    onOpen,
    { model, stack: 0 },
    (page, options) => call("imatrix_grid", { model, page, measure: measure.value }, options),
    measure.value,
  );
  const options: [Measure, string][] = [
    ["mean", "Mean"],
    ["greatest", "Greatest"],
  ];
  if (info.tensors.some(({ experts }) => experts > 1)) options.push(["coverage", "Experts reached"]);
  return (
    <div class="picture scrolling">
      <div class="heading">
        <h3>Layers</h3>
        <span class="spacer" />
        {pager}
        <Choices label="Colour by" options={options} {...bound(measure)} />
      </div>
      {grid && <LayerGrid label="Importance by layer and role" grid={grid} mostLabels={20} onOpen={open} />}
    </div>
  );
}

function Columns({ model, name }: { model: number; name: string }) {
  const loading = useCall((options) => call("importance_drawing", { model, name }, options), [name]);
  return loading.value ? <Heatmap drawing={loading.value} log /> : <Pending outcome={loading} />;
}
