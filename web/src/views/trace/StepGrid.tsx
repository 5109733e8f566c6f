/** Every step as a cell, which is filled once it has run. */

import { useSignal } from "@preact/signals";
import type { Calls, OuterStep } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { go } from "../../state/tabs";
import { bound, Choices, Select, Swatch } from "../../ui/controls";
import { LayerGrid } from "../../ui/LayerGrid";
import { useCall } from "../../ui/useCall";
import type { PaneProps } from "./pane";

type Option = [Calls["trace_grid"]["args"]["colouring"], string];

const MAGNITUDES: Option[] = [
  ["max_abs", "Max abs"],
  ["rms", "RMS"],
];
const ERRORS: Option[] = [
  ["own_error", "Own NMSE"],
  ["error", "Built-up NMSE"],
];

export function StepGrid({ tab, pass, state, visit }: PaneProps) {
  const [page, place] = [useSignal("0"), tab.place.value];
  const options = pass.is_compared ? [...ERRORS, ...MAGNITUDES] : MAGNITUDES;
  const usual = pass.shows_effect ? "error" : pass.is_compared ? "own_error" : "max_abs";
  const colouring = options.find(([name]) => name === place.colour)?.[0] ?? usual;
  const args = { model: pass.model, page: Number(page.value), colouring };
  const { value, error } = useCall(
    (given) => call("trace_grid", args, { ...given, background: true }),
    [page.value, colouring, state.done],
  );
  const chosen = place.step ?? state.focus;
  const outside = (steps: OuterStep[]) =>
    steps.map(({ name, look }) => (
      <button
        key={name}
        type="button"
        class="mono"
        title={look.text}
        aria-pressed={name === chosen}
        onClick={() => visit({ pane: "step", step: name })}
      >
        <Swatch colour={look.colour} marks={look.marks}>
          {name}
        </Swatch>
      </button>
    ));
  return (
    <section class="steps" aria-label="Steps">
      <div class="toolbar">
        <h2>Steps</h2>
        <span class="spacer" />
        {value && value.grid.pages.length > 1 && (
          <Select label="Which layers" options={value.grid.pages.map((name, i) => [`${i}`, name])} {...bound(page)} />
        )}
        <Choices
          label="Colour by"
          value={colouring}
          options={options}
          onChange={(colour) => go(tab, { ...place, colour }, "replace")}
        />
      </div>
      {error && <p class="failure">{error}</p>}
      {value && (
        <>
          <div class="outside">
            {outside(value.before)}
            <span class="muted">then the layers, then</span>
            {outside(value.after)}
          </div>
          <LayerGrid
            label="Steps by layer"
            unit="step"
            grid={value.grid}
            mostLabels={20}
            selected={value.names.indexOf(chosen ?? "none")}
            onOpen={(layer, _, cell) => visit({ pane: "step", step: value.names[cell], layer: `${layer}` })}
          />
        </>
      )}
    </section>
  );
}
