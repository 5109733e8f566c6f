/** What the tree and the file map tell each other. Tensors are known by their index in the model. */

import { signal } from "@preact/signals";
import type { ModelInfo } from "../../engine/calls.gen";
import { atTensor } from "../../state/place";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";

export class Linked {
  /** Under the pointer in the map. */
  readonly inMap = signal<number | null>(null);
  /** Under the pointer in the tree: one tensor, or all of a group. */
  readonly inTree = signal<ArrayLike<number>>([]);
  /** The tensor that the address names. */
  readonly selected = signal<number | undefined>(undefined);

  constructor(
    readonly tab: Tab,
    readonly model: ModelInfo,
  ) {}

  /** The Tensor tab then leads to it. */
  select(index: number, name: string): void {
    const place = this.tab.place.value;
    this.selected.value = index;
    if (place.tensor !== name) go(this.tab, atTensor(place, name), "replace");
  }

  open(name: string): void {
    go(this.tab, { ...atTensor(this.tab.place.value, name), view: "tensor" });
  }
}
