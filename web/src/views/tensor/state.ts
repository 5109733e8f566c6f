/** The state of the Tensor view during one visit to a place: a heatmap of one panel, which the tables follow too. */

import { computed, untracked } from "@preact/signals";
import type { Anatomy, ModelInfo, Subject, TensorInfo } from "../../engine/calls.gen";
import { closeUp, rangeAt, type Slice, sliceAt, spanOf } from "../../heatmap/address";
import type { Cell, Region, Span } from "../../heatmap/camera";
import { HeatmapState, type Panel } from "../../heatmap/state";
import type { Place } from "../../state/place";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";

export type Display = "picture" | "numbers" | "hex";

export class TensorState extends HeatmapState {
  declare readonly slice: Slice;
  readonly panel = this.panels[0] as Panel;
  readonly display: Display;
  /** Of the weight that was last in focus. */
  readonly anatomy = computed<Anatomy | null>(() => this.readout.value?.values[0]?.stored ?? null);

  constructor(
    readonly tab: Tab,
    readonly model: ModelInfo,
    readonly info: TensorInfo,
    readonly visit: number,
  ) {
    const place = { ...tab.place.peek(), tensor: info.name };
    const slice = sliceAt(place, info);
    super([{ matrix: info.matrix, unsigned: info.mode !== "value" }], slice, place, slice.rows === 1);
    this.display = info.matrix.problem || place.as === "hex" ? "hex" : place.as === "numbers" ? "numbers" : "picture";
  }

  override start(): () => void {
    this.writeAddress(this.tab, this.visit);
    this.follow(() => void (this.settled && this.panel.loader.sketchOverview(this.stopped.signal).catch(() => {})));
    return super.start();
  }

  override get settled(): boolean {
    return this.display !== "picture" || super.settled;
  }

  override get manualRange(): Span | null {
    const place = this.place.value;
    return (place.mode ?? "value") === this.info.mode ? rangeAt(place) : null; // else it was meant for a term that this type lacks
  }

  /** Until a weight is pointed at, the first in view. */
  override get focus(): Cell | null {
    const known = super.focus;
    if (known || this.readout.value || !this.settled) return known;
    const { rows, cols } = untracked(() => this.region);
    return { row: rows[0] - this.slice.firstRow, col: cols[0] };
  }

  /** Whether it shows the real weights of a packed matrix. */
  get isUnpacked(): boolean {
    return this.info.packed?.shown === null;
  }

  /** What calls about this tensor begin with. */
  get subject(): Subject {
    return { model: this.model.id, tensor: this.info.name, stored: !!this.info.packed?.shown };
  }

  /** The weights in view, with rows counted through the whole tensor. */
  get region(): Region {
    const { rows, cols } = this.here;
    const [top, bottom] = spanOf(rows, this.slice.rows);
    return { rows: [top + this.slice.firstRow, bottom + this.slice.firstRow], cols: spanOf(cols, this.cols) };
  }

  /** A step that Back undoes. */
  go(change: Place): void {
    go(this.tab, this.here, "replace");
    go(this.tab, { ...this.here, ...change });
  }

  /** Show one weight close up and pin it. Its row counts through the whole tensor. */
  jumpTo(cell: Cell): void {
    this.go(closeUp(cell, this.info, this.place.value));
  }
}
