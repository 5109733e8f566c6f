/** A control vector: its directions, their lengths, and the angles between them. */

import "./control_vector.css";
import { useLayoutEffect } from "preact/hooks";
import type { DirectionRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { Heatmap } from "../../heatmap/Heatmap";
import type { ViewProps } from "../../state/tab";
import { nameOf, openModels } from "../../state/tabs";
import { ArrayList, numberColumn, type Sorting } from "../../ui/ArrayList";
import { Pending } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { useCall } from "../../ui/useCall";

const cosineColumn = (heading: string, value: (row: DirectionRow) => number | null | undefined) =>
  numberColumn(heading, value, (cosine) => cosine.toFixed(4));

export function ControlVectorView({ tab, model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const open = openModels().filter((other) => other !== model && other.kind === model.kind);
  const ids = open.map(({ id }) => id);
  const loading = useCall(
    async (options) => ({
      others: open,
      ...(await call("control_vector_info", { model: model.id, others: ids }, options)),
    }),
    [ids.join()],
  );
  const info = loading.value;
  if (!info) return <Pending outcome={loading} />;
  const names = info.others.map(nameOf);
  return (
    <div class="with-heatmap control-vector">
      <Heatmap matrix={info.values} />
      <div class="halves">
        <section aria-label="Norms and cosines">
          <div class="said">
            {info.summary.sentences.map((sentence) => (
              <p key={sentence}>{sentence}</p>
            ))}
            {info.summary.problems.map(
              (problem, i) => problem && <p key={i}>{`No cosines with ${names[i]}. ${problem}`}</p>,
            )}
            {!names.length && <p class="muted">Open another control vector to see the cosines between the two.</p>}
          </div>
          <ArrayList<DirectionRow>
            label="Layers"
            rows={info.summary.rows}
            sorting={tab.keep<Sorting>("control vector.sorting", null)}
            columns={[
              { heading: "Layer", text: ({ layer }) => `Layer ${layer}` },
              {
                heading: "Norm",
                text: ({ norm }) => (norm === null ? "not read" : roundedText(norm, 5)),
                value: ({ norm }) => norm,
              },
              cosineColumn("Cosine with the next", (row) => row.with_next),
              ...names.map((name, i) => cosineColumn(`With ${name}`, (row) => row.with_others[i])),
            ]}
          />
        </section>
        <Heatmap matrix={info.cosines} fixed={{ kind: "diverging", low: -1, high: 1 }} />
      </div>
    </div>
  );
}
