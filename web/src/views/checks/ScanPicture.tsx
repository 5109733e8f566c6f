/** One statistic of each tensor in a stack of layers. */

import type { Calls } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { bound, Choices } from "../../ui/controls";
import { LayerGrid } from "../../ui/LayerGrid";
import { useGrid } from "../../ui/useGrid";

export function ScanPicture({ tab, model, title, stack }: { tab: Tab; model: number; title: string; stack: number }) {
  const measure = tab.keep<Calls["scan_grid"]["args"]["measure"]>("scan.measure", "rms");
  const which = { model, stack };
  const { grid, error, pager, open } = useGrid(
    (tensor) => go(tab, { view: "tensor", tensor }),
    which,
    (page, options) => call("scan_grid", { ...which, page, measure: measure.value }, options),
    measure.value,
  );
  return (
    <section aria-label={title}>
      <div class="scan-row">
        <h3 class="clip">{title}</h3>
        <span class="spacer" />
        {pager}
        <Choices
          label="Colour by"
          options={[
            ["rms", "RMS"],
            ["largest", "Max abs"],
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
