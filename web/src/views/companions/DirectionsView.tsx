/** A control vector: its directions, their lengths, and the angles between them. */

import { useLayoutEffect } from "preact/hooks";
import type { DirectionRow } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { nameOf, openModels } from "../../state/tabs";
import { Pending } from "../../ui/controls";
import { roundedText } from "../../ui/format";
import { HeldList } from "../../ui/HeldList";
import { useCall } from "../../ui/useCall";
import { Heatmap } from "../compare/Heatmaps";
import type { ViewProps } from "../shell/views";

const cosine = (value: number | null) => value?.toFixed(4) ?? "";

export function DirectionsView({ model, onShown }: ViewProps) {
  useLayoutEffect(onShown, []);
  const others = openModels().filter((other) => other !== model && other.kind === model.kind);
  const ids = others.map(({ id }) => id);
  const loading = useCall(
    (options) => call("directions_info", { model: model.id, others: ids }, options),
    [ids.join()],
  );
  const info = loading.value;
  if (!info) return <Pending outcome={loading} />;
  return (
    <div class="companion directions">
      <Heatmap drawing={info.values} />
      <div class="halves">
        <section aria-label="Norms and cosines">
          <HeldList<DirectionRow>
            label="Layers"
            rows={info.rows}
            headings={["Norm", "Cosine with the next", ...others.map((other) => `With ${nameOf(other)}`)]}
            cells={(row) => [
              `Layer ${row.layer}`,
              roundedText(row.norm, 5),
              ...[row.with_next, ...row.with_others].map(cosine),
            ]}
          />
          {!others.length && <p class="said muted">Open another control vector to see the cosines between the two.</p>}
        </section>
        <Heatmap drawing={info.cosines} fixed={{ kind: "diverging", low: -1, high: 1 }} />
      </div>
    </div>
  );
}
