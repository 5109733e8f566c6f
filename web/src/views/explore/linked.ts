/** What the tree and the file map tell each other. Tensors are known by their index in the model. */

import { signal } from "@preact/signals";
import type { ModelInfo } from "../../engine/calls.gen";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";

export class Linked {
  /** Under the pointer in the map. */
  readonly inMap = signal<number | null>(null);
  /** Under the pointer in the tree: one tensor, or all of a group. */
  readonly inTree = signal<ArrayLike<number>>([]);
  readonly selected;

  constructor(
    readonly tab: Tab,
    readonly model: ModelInfo,
  ) {
    this.selected = tab.keep<{ index: number; name: string } | null>(`explore.selected.${model.id}`, null);
  }

  /** The Tensor tab then leads to it. */
  select(index: number, name: string): void {
    this.selected.value = { index, name };
    if (this.tab.place.value.tensor !== name) go(this.tab, { view: "explore", tensor: name }, "replace");
  }

  open(name: string): void {
    go(this.tab, { view: "tensor", tensor: name });
  }
}
