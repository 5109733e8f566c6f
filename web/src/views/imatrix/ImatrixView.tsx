/** An imatrix: by layer and role, by tensor, by layer, and by column. */

import "./imatrix.css";
import { useLayoutEffect } from "preact/hooks";
import type { Calls, ImatrixEntry, ImatrixLayer, ImatrixSummary } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Heatmap } from "../../heatmap/Heatmap";
import type { Tab, ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { ArrayList, type Column, numberColumn, type Sorting } from "../../ui/ArrayList";
import { bound, Choices, Pending } from "../../ui/controls";
import { roundedText, shareText } from "../../ui/format";
import { LayerGrid } from "../../ui/LayerGrid";
import { useCall } from "../../ui/useCall";
import { useGrid } from "../../ui/useGrid";
import { Costly } from "./Costly";

const figure = (value: number) => roundedText(value, 4);

const BY_TENSOR: [Column<ImatrixEntry>, ...Column<ImatrixEntry>[]] = [
  { heading: "Tensor", text: ({ name }) => name.replace(/\.weight$/, "") },
  {
    heading: "Sum",
    text: ({ figures, unread }) => (figures ? figure(figures.total) : unread ? "not read" : "no data"),
    value: ({ figures }) => figures?.total,
  },
  numberColumn("Mean", ({ figures }) => figures?.mean, figure),
  numberColumn("Deviation", ({ figures }) => figures?.deviation, figure),
  numberColumn("Greatest", ({ figures }) => figures?.greatest, figure),
  numberColumn("In top 1%", ({ figures }) => figures?.top_share, shareText),
];

const EXPERTS: Column<ImatrixEntry> = {
  heading: "Experts",
  text: ({ covered, experts }) => (experts > 1 ? `${covered} of ${experts}` : ""),
  value: ({ covered, experts }) => (experts > 1 ? covered / experts : null),
};

const BY_LAYER: [Column<ImatrixLayer>, ...Column<ImatrixLayer>[]] = [
  { heading: "Layer", text: ({ layer }) => `Layer ${layer}` },
  {
    heading: "Tensors",
    text: ({ tensors, with_figures }) => (with_figures < tensors ? `${with_figures} of ${tensors}` : `${tensors}`),
    value: ({ with_figures }) => with_figures,
  },
  numberColumn("Sum", ({ total }) => total, figure),
  numberColumn("Mean", ({ mean }) => mean, figure),
  numberColumn("Greatest", ({ greatest }) => greatest, figure),
  numberColumn("With data", ({ coverage }) => coverage, shareText),
];

export function ImatrixView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  return (
    <Costly tab={tab} model={model}>
      <Imatrix tab={tab} model={model.id} />
    </Costly>
  );
}

function Imatrix({ tab, model }: { tab: Tab; model: number }) {
  const loading = useCall((options) => call("imatrix_info", { model }, options), []);
  const listed = tab.keep<"tensors" | "layers">("imatrix.listed", "tensors");
  const info = loading.value;
  if (!info) return <Pending outcome={loading} />;
  const named = tab.place.value.tensor ?? "";
  const chosen = info.tensors.find(({ name }) => named === name || named.startsWith(`${name}.`)) ?? info.tensors[0];
  const hasExperts = info.tensors.some(({ experts }) => experts > 1);
  const choose = (tensor: string) => go(tab, { view: "importance", tensor }, "replace");
  return (
    <div class="halves with-heatmap imatrix">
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
          <ArrayList<ImatrixEntry>
            key="tensors"
            label="Tensors"
            rows={info.tensors}
            columns={hasExperts ? [...BY_TENSOR, EXPERTS] : BY_TENSOR}
            sorting={tab.keep<Sorting>("imatrix.tensor sorting", null)}
            selected={chosen}
            onSelect={({ name }) => choose(name)}
          />
        ) : (
          <ArrayList<ImatrixLayer>
            key="layers"
            label="Layers"
            rows={info.layers}
            columns={BY_LAYER}
            sorting={tab.keep<Sorting>("imatrix.layer sorting", null)}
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
  info: ImatrixSummary;
  onOpen: (name: string) => void;
}) {
  type Measure = Calls["imatrix_grid"]["args"]["measure"];
  const measure = tab.keep<Measure>("imatrix.measure", "mean");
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
      {grid && <LayerGrid label="Imatrix by layer and role" grid={grid} mostLabels={20} onOpen={open} />}
    </div>
  );
}

function Columns({ model, name }: { model: number; name: string }) {
  const loading = useCall((options) => call("importance_matrix", { model, name }, options), [name]);
  return loading.value ? <Heatmap matrix={loading.value} log /> : <Pending outcome={loading} />;
}
