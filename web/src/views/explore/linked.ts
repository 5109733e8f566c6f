/** What the tree and the file map tell each other. Tensors are known by their index in the model. */

import { signal } from "@preact/signals";
import type { Mapped, ModelInfo } from "../../engine/calls.gen";
import { asksStored, atTensor } from "../../state/place";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";

export type Chosen = Pick<Mapped, "index" | "name" | "hidden" | "in_file">;

export class Linked {
  /** Under the pointer in the map. */
  readonly inMap = signal<number | null>(null);
  /** Under the pointer in the tree: the stored tensors of one row. */
  readonly inTree = signal<ArrayLike<number>>([]);
  /** The tensor that the address names. */
  readonly selected = signal<Chosen | undefined>(undefined);

  constructor(
    readonly tab: Tab,
    readonly model: ModelInfo,
  ) {}

  /** The Tensor tab then leads to it. */
  select(tensor: Chosen): void {
    const place = this.tab.place.value;
    this.selected.value = tensor;
    if (place.tensor !== tensor.name || asksStored(place) !== tensor.hidden)
      go(this.tab, atTensor(place, tensor.name, tensor.hidden), "replace");
  }

  open(name: string, hidden = false): void {
    go(this.tab, { ...atTensor(this.tab.place.value, name, hidden), view: "tensor" });
  }
}
