/** One statistic of each tensor in a stack of layers. */

import { useSignal } from "@preact/signals";
import type { Calls } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { bound, Choices, Select } from "../../ui/controls";
import { LayerGrid } from "../../ui/LayerGrid";
import { useCall } from "../../ui/useCall";

export function ScanPicture({ tab, model, title, stack }: { tab: Tab; model: number; title: string; stack: number }) {
  const measure = tab.keep<Calls["scan_grid"]["args"]["measure"]>("scan.measure", "rms");
  const page = useSignal("0");
  const { value: grid, error } = useCall(
    (options) => call("scan_grid", { model, stack, page: Number(page.value), measure: measure.value }, options),
    [model, page.value, measure.value],
  );
  const open = (layer: number, role: string) =>
    call("grid_tensor", { model, stack, layer, role }).then(
      (tensor) => go(tab, { view: "tensor", tensor }),
      () => {}, // the model was closed
    );
  return (
    <section aria-label={title}>
      <div class="scan-row">
        <h3 class="clip">{title}</h3>
        <span class="spacer" />
        {grid && grid.pages.length > 1 && (
          <Select label="Which layers" options={grid.pages.map((name, i) => [String(i), name])} {...bound(page)} />
        )}
        <Choices
          label="Colour by"
          options={[
            ["rms", "RMS"],
            ["largest", "Largest magnitude"],
            ["zeros", "Share of zeros"],
          ]}
          {...bound(measure)}
        />
      </div>
      {error && <p class="failure">{error}</p>}
      {grid && <LayerGrid label={`Statistics of ${title} by role`} grid={grid} mostLabels={20} onOpen={open} />}
    </section>
  );
}
