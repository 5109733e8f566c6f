/** A LoRA: what it changes, and by how much. */

import "./adapter.css";
import { useSignal } from "@preact/signals";
import { useLayoutEffect } from "preact/hooks";
import type { TargetRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Heatmap } from "../../heatmap/Heatmap";
import { SliceNumber } from "../../heatmap/SliceNumber";
import type { ViewProps } from "../../state/tab";
import { go } from "../../state/tabs";
import { ArrayList, type Column, numberColumn, type Sorting } from "../../ui/ArrayList";
import { bound, Pending } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { useCall } from "../../ui/useCall";

const figure = (value: number) => roundedText(value, 4);

const COLUMNS: [Column<TargetRow>, ...Column<TargetRow>[]] = [
  { heading: "Target", text: ({ label }) => label },
  numberColumn("Rank", ({ rank }) => rank, String),
  numberColumn("Alpha", ({ alpha }) => alpha, figure),
  numberColumn("Scale", ({ scale }) => scale, figure),
  { heading: "Shape", text: ({ shape }) => shape, value: ({ size }) => size },
];

export function AdapterView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const loading = useCall((options) => call("adapter_info", { model: model.id }, options), []);
  const info = loading.value;
  if (!info) return <Pending outcome={loading} />;
  const chosen = info.targets.find(({ name }) => name === tab.place.value.tensor) ?? info.targets[0];
  return (
    <div class="halves with-heatmap adapter">
      <section aria-label="Targets">
        <div class="said">
          {info.sentences.map((sentence) => (
            <p key={sentence}>{sentence}</p>
          ))}
        </div>
        <ArrayList<TargetRow>
          label="Targets"
          rows={info.targets}
          columns={COLUMNS}
          sorting={tab.keep<Sorting>("adapter.sorting", null)}
          selected={chosen}
          onSelect={({ name }) => go(tab, { view: "adapter", tensor: name }, "replace")}
        />
      </section>
      {chosen && <Change key={chosen.name} model={model.id} name={chosen.name} />}
    </div>
  );
}

function Change({ model, name }: { model: number; name: string }) {
  const loading = useCall((options) => call("adapter_matrix", { model, name }, options), []);
  const slice = useSignal(0);
  const matrix = loading.value;
  if (!matrix) return <Pending outcome={loading} />;
  return (
    <section aria-label="Change">
      {matrix.slices > 1 && (
        <div class="toolbar">
          <SliceNumber count={matrix.slices} {...bound(slice)} />
        </div>
      )}
      <Heatmap matrix={matrix} slice={slice.value} />
    </section>
  );
}
