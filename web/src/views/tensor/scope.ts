/** The state of the Tensor view during one visit to a place. */

import { computed, effect, type ReadonlySignal, type Signal, signal, untracked } from "@preact/signals";
import type { Camera, Cell, Span } from "../../canvas/camera";
import type { Point } from "../../canvas/gestures";
import { Loader } from "../../canvas/loader";
import { alike, automatic, outlierBound, sampleCells } from "../../canvas/ranging";
import type { Scale } from "../../canvas/scale";
import type { Anatomy, ModelInfo, TensorInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import { spread } from "../../engine/pool";
import type { Place } from "../../state/place";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { cameraAt, closeUp, pinAt, rangeAt, regionOf, type Slice, sliceAt, spanOf } from "./address";
import { lineRange } from "./line";

const WRITE_ADDRESS_AFTER_MS = 200;

export type Display = "picture" | "numbers" | "hex";

export class Scope {
  readonly slice: Slice;
  readonly mode: string;
  readonly display: Display;
  readonly line: boolean;
  readonly loader: Loader;
  readonly camera = signal<Camera | null>(null);
  readonly pointer = signal<Point | null>(null);
  readonly pin: Signal<Cell | null>;
  readonly anatomy = signal<Anatomy | null>(null);
  readonly outliersFrom = signal(Infinity);
  readonly scale: ReadonlySignal<Scale>;
  private readonly place: Signal<Place>;
  private readonly automaticScale = signal<Scale>({ kind: "diverging", low: -1, high: 1 });
  private readonly stopped = new AbortController();
  private asking = false;

  constructor(
    readonly tab: Tab,
    readonly model: ModelInfo,
    readonly info: TensorInfo,
    readonly visit: number,
  ) {
    const place = tab.place.peek();
    this.place = signal({ ...place, tensor: info.name });
    this.slice = sliceAt(place, info);
    this.mode = info.modes.find(({ name }) => name === place.mode)?.name ?? "value";
    this.display = info.problem || place.as === "hex" ? "hex" : place.as === "numbers" ? "numbers" : "picture";
    this.line = this.slice.rows === 1;
    this.pin = signal(pinAt(place, this.slice.rows, info.cols));
    const { mode, line } = this;
    this.loader = new Loader({
      name: `#${model.id}# ${mode} ${info.name}`,
      local: model.local,
      firstRow: this.slice.firstRow,
      line,
      sharers: 1,
      cost: (region, options) => call("picture_cost", { ...this.subject, ...region }, options),
      tile: (region, options) => spread("tile", { ...this.subject, ...region, mode, line }, options),
      sample: (region, options) => call("sample", { ...this.subject, ...region, mode }, options),
    });
    this.scale = computed(() => {
      const [low, high] = this.manualRange ?? [this.automaticScale.value.low, this.automaticScale.value.high];
      return { kind: this.automaticScale.value.kind, low, high };
    });
  }

  /** Returns a function that stops all its work. */
  start(): () => void {
    const stops = [
      effect(() => {
        const camera = this.camera.value;
        if (camera) untracked(() => this.loader.look(camera));
      }),
      effect(() => {
        const here = this.here;
        const write = () => this.tab.visit.value === this.visit && go(this.tab, here, "replace");
        const timer = setTimeout(write, WRITE_ADDRESS_AFTER_MS);
        return () => clearTimeout(timer);
      }),
      effect(() => this.fitColours()),
      effect(() => void this.explain(this.focus)),
      effect(() => void (this.settled.value && this.loader.sketchOverview(this.stopped.signal).catch(() => {}))),
      () => this.stopped.abort(),
      () => this.loader.stop(),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }

  /** Whether the view is as good as it gets unasked, so that other work will not hold it up. */
  readonly settled = computed(
    () => this.display !== "picture" || ["exact", "costly"].includes(this.loader.coverage.value.is),
  );

  /** What calls about this tensor begin with. */
  get subject() {
    return { model: this.model.id, tensor: this.info.name };
  }

  /** The place that shows exactly this. */
  get here(): Place {
    const [camera, pin] = [this.camera.value, this.pin.value];
    return { ...this.place.value, ...(camera && regionOf(camera)), at: pin ? `${pin.row},${pin.col}` : undefined };
  }

  /** The weights in view, with rows counted through the whole tensor. */
  get region(): { rows: Span; cols: Span } {
    const { rows, cols } = this.here;
    const [top, bottom] = spanOf(rows, this.slice.rows);
    return { rows: [top + this.slice.firstRow, bottom + this.slice.firstRow], cols: spanOf(cols, this.info.cols) };
  }

  get manualRange(): Span | null {
    const place = this.place.value;
    return (place.mode ?? "value") === this.mode ? rangeAt(place) : null; // else it was meant for a term that this type lacks
  }

  get logarithmic(): boolean {
    return this.place.value.scale === "log" && !this.line;
  }

  get hovered(): Cell | null {
    const at = this.pointer.value;
    return at && (this.camera.value?.cellAt(at.x, at.y) ?? null);
  }

  /** The weight that the anatomy panel is about. */
  get focus(): Cell | null {
    const known = this.hovered ?? this.pin.value;
    if (known || this.anatomy.value || !this.settled.value || this.info.problem) return known;
    const { rows, cols } = untracked(() => this.region);
    return { row: rows[0] - this.slice.firstRow, col: cols[0] };
  }

  /** The anatomy of a weight, if it has arrived. */
  anatomyOf({ row, col }: Cell): Anatomy | null {
    const anatomy = this.anatomy.value;
    return anatomy?.row === row + this.slice.firstRow && anatomy.col === col ? anatomy : null;
  }

  /** A step that Back undoes. */
  go(change: Place): void {
    go(this.tab, this.here, "replace");
    go(this.tab, { ...this.here, ...change });
  }

  /** A change of colours or of the table's columns, which is not such a step. */
  adjust(change: Pick<Place, "scale" | "range" | "cols">): void {
    const meant = change.range && { mode: this.mode === "value" ? undefined : this.mode };
    this.place.value = { ...this.place.value, ...change, ...meant };
  }

  /** Show one weight close up and pin it. Its row counts through the whole tensor. */
  jumpTo(cell: Cell): void {
    this.go(closeUp(cell, this.info, this.place.value));
  }

  resize(width: number, height: number): void {
    const frame = { rows: this.slice.rows, cols: this.info.cols, width, height };
    if (width > 0 && height > 0)
      this.camera.value = this.camera.peek()?.inFrame(frame) ?? cameraAt(this.place.peek(), frame);
  }

  move(change: (camera: Camera) => Camera): void {
    if (this.camera.value) this.camera.value = change(this.camera.value);
  }

  private fitColours(): void {
    // A heatmap keeps its colours while the same tiles are in view; a line plot follows the camera.
    const [camera, shown] = [this.line ? this.camera.value : this.camera.peek(), this.loader.typical.value];
    const logarithmic = this.logarithmic;
    if (!camera) return;
    if (this.line) {
      this.automaticScale.value = lineRange(shown, camera) ?? this.automaticScale.peek();
      return;
    }
    const sample = sampleCells(shown, camera);
    this.outliersFrom.value = outlierBound(sample);
    const signed = this.mode === "value" || (sample.values[0] ?? 0) < 0;
    const scale = automatic(logarithmic ? "log" : signed ? "diverging" : "sequential", sample);
    if (scale && !alike(scale, this.automaticScale.peek())) this.automaticScale.value = scale;
  }

  /** One question at a time, always about the latest weight. */
  private async explain(cell: Cell | null): Promise<void> {
    if (!cell || this.asking || untracked(() => this.anatomyOf(cell))) return;
    this.asking = true;
    const args = { ...this.subject, row: cell.row + this.slice.firstRow, col: cell.col };
    const anatomy = await call("anatomy", args, this.stopped).catch(() => null); // the picture reports read errors
    this.asking = false;
    if (!anatomy) return;
    this.anatomy.value = anatomy;
    this.explain(this.focus);
  }
}
