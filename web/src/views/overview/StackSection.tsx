/** One stack of layers: how they differ, and the grid of their tensors. */

import type { Calls, StackInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { bound, Choices, Waiting } from "../../ui/controls";
import { plural } from "../../ui/format";
import { LayerGrid } from "../../ui/LayerGrid";
import { useGrid } from "../../ui/useGrid";

interface Props {
  tab: Tab;
  model: number;
  stack: StackInfo;
  index: number;
}

export function StackSection({ tab, model, stack, index }: Props) {
  const colouring = tab.keep<Calls["layer_grid"]["args"]["colouring"]>("overview.colouring", "type");
  const which = { model, stack: index };
  const { grid, error, progress, pager, open } = useGrid(
    (tensor) => go(tab, { view: "tensor", tensor }),
    which,
    (page, options) => call("layer_grid", { ...which, page, colouring: colouring.value }, options),
    colouring.value,
  );
  return (
    <section aria-label={stack.title}>
      <div class="title">
        <h3>{stack.title}</h3>
        <span class="muted clip">
          {plural(stack.layers, "layer")} in <span class="mono">{stack.prefix}</span>
        </span>
        {progress && <Waiting progress={progress} />}
        <span class="spacer" />
        {pager}
        <Choices
          label="Colour by"
          options={[
            ["type", "Type"],
            ["shape", "Shape"],
            ["size", "Size"],
          ]}
          {...bound(colouring)}
        />
      </div>
      <ul class="differences">
        {stack.differences.map((sentence) => (
          <li key={sentence}>{sentence}</li>
        ))}
      </ul>
      {error && <p class="failure">{error}</p>}
      {grid && <LayerGrid label={`${stack.title} by role`} grid={grid} onOpen={open} />}
      {stack.groups.length > 1 && (
        <ul class="groups muted" aria-label="Layers of the same structure">
          {stack.groups.map(({ letter, layers, count, tensors }) => (
            <li key={letter}>
              <b>{letter}</b> {count === 1 ? "layer" : "layers"} {layers}: {plural(tensors, "tensor")}
              {count > 1 && " each"}
            </li>
          ))}
        </ul>
      )}
    </section>
  );
}
