import { useSignal } from "@preact/signals";
import type { Grid } from "../engine/calls.gen";
import { type CallOptions, call } from "../engine/client";
import { bound, Select } from "./controls";
import { useCall } from "./useCall";

/** The grid of one stack of layers, the control that turns its pages, and what a click on a cell does. */
export function useGrid(
  onOpen: (tensor: string) => void,
  which: { model: number; stack: number },
  load: (page: number, options: CallOptions) => Promise<Grid>,
  colouring: string,
) {
  const page = useSignal("0");
  const inputs = [which.model, page.value, colouring];
  const { value: grid, error, progress } = useCall((options) => load(Number(page.value), options), inputs);
  const pager = grid && grid.pages.length > 1 && (
    <Select label="Which layers" options={grid.pages.map((name, i) => [String(i), name])} {...bound(page)} />
  );
  const open = (layer: number, role: string) =>
    call("grid_tensor", { ...which, layer, role }).then(
      onOpen,
      () => {}, // the model was closed
    );
  return { grid, error, progress, pager, open };
}
