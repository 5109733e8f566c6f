/** A heatmap of one matrix, or of several of one size that share a camera and a cursor. */

import { computed, effect, type ReadonlySignal, type Signal, signal, untracked } from "@preact/signals";
import type { MatrixInfo, MatrixValue } from "../engine/calls.gen";
import { call } from "../engine/client";
import type { Place } from "../state/place";
import type { Tab } from "../state/tab";
import { go } from "../state/tabs";
import type { Point } from "../ui/gestures";
import { cameraAt, pinAt, type Rows, regionOf } from "./address";
import type { Camera, Cell, Span } from "./camera";
import { lineRange } from "./line";
import { Loader } from "./loader";
import { alike, automatic, outlierBound, sampleCells } from "./ranging";
import type { Scale } from "./scale";

const WRITE_ADDRESS_AFTER_MS = 200;

export interface PanelSpec {
  matrix: MatrixInfo;
  /** Panels of one group share a colour scale. */
  group?: string;
  /** A scale that does not follow the values. */
  fixed?: Scale;
  /** Its scale is centred on zero only if there are negative values. */
  unsigned?: boolean;
}

export interface Panel extends PanelSpec {
  loader: Loader;
  scale: ReadonlySignal<Scale>;
  outliersFrom: ReadonlySignal<number>;
}

export const sliceRows = ({ rows }: MatrixInfo, slice: number): Rows => ({ firstRow: slice * rows, rows });

export class HeatmapState {
  readonly camera = signal<Camera | null>(null);
  readonly pointer = signal<Point | null>(null);
  readonly pin: Signal<Cell | null>;
  readonly panels: Panel[];
  readonly cols: number;
  /** What each panel holds at the latest cell in focus. */
  readonly readout = signal<{ cell: Cell; values: (MatrixValue | null)[] } | null>(null);
  protected readonly place: Signal<Place>;
  protected readonly stopped = new AbortController();
  private asking = false;

  /** With `line`, a single row is drawn as a line plot. */
  constructor(
    specs: PanelSpec[],
    readonly slice: Rows,
    place: Place,
    readonly line = false,
  ) {
    this.cols = specs[0]?.matrix.cols ?? 1;
    this.place = signal(place);
    this.pin = signal(pinAt(place, slice.rows, this.cols));
    this.panels = [...Map.groupBy(specs, ({ group }) => group).values()].flatMap((group) => {
      const loaded = group.map((spec) => ({
        ...spec,
        loader: new Loader(spec.matrix, slice, line, group.length),
      }));
      const colours = this.coloursOf(loaded);
      return loaded.map((panel) => ({ ...panel, ...colours }));
    });
  }

  /** The panels that can be drawn. */
  get readable(): Panel[] {
    return this.panels.filter(({ matrix }) => !matrix.problem);
  }

  /** Whether the pictures are as good as they get unasked, so that other work will not hold them up. */
  get settled(): boolean {
    return this.readable.every(({ loader }) => loader.settled.value);
  }

  /** The place that shows exactly this. */
  get here(): Place {
    const [camera, pin] = [this.camera.value, this.pin.value];
    return { ...this.place.value, ...(camera && regionOf(camera)), at: pin ? `${pin.row},${pin.col}` : undefined };
  }

  get logarithmic(): boolean {
    return this.place.value.scale === "log" && !this.line;
  }

  /** A colour range that was typed, in a view that offers that. */
  get manualRange(): Span | null {
    return null;
  }

  get hovered(): Cell | null {
    const at = this.pointer.value;
    return at && (this.camera.value?.cellAt(at.x, at.y) ?? null);
  }

  /** The cell whose values are read out. */
  get focus(): Cell | null {
    return this.hovered ?? this.pin.value;
  }

  /** Returns a function that stops all its work. */
  start(): () => void {
    this.follow(() => {
      const camera = this.camera.value;
      if (camera) for (const { loader } of this.readable) untracked(() => loader.look(camera));
    });
    this.follow(() => void this.read(this.focus));
    return () => {
      this.stopped.abort();
      for (const { loader } of this.panels) loader.stop();
    };
  }

  /** Keeps the address in step with the view, for as long as the tab is at this visit. */
  writeAddress(tab: Tab, visit: number): void {
    this.follow(() => {
      const here = this.here;
      const timer = setTimeout(() => tab.visit.value === visit && go(tab, here, "replace"), WRITE_ADDRESS_AFTER_MS);
      return () => clearTimeout(timer);
    });
  }

  /** A change of the place that Back skips, such as one of colours. */
  adjust(change: Place): void {
    this.place.value = { ...this.place.value, ...change };
  }

  resize(width: number, height: number): void {
    const frame = { rows: this.slice.rows, cols: this.cols, width, height };
    if (width > 0 && height > 0)
      this.camera.value = this.camera.peek()?.inFrame(frame) ?? cameraAt(this.place.peek(), frame);
  }

  move(change: (camera: Camera) => Camera): void {
    if (this.camera.value) this.camera.value = change(this.camera.value);
  }

  /** The values of a cell, if they have arrived. */
  valuesAt({ row, col }: Cell): (MatrixValue | null)[] | null {
    const readout = this.readout.value;
    return readout?.cell.row === row && readout.cell.col === col ? readout.values : null;
  }

  /** An effect that ends when the heatmap stops. */
  protected follow(run: Parameters<typeof effect>[0]): void {
    this.stopped.signal.addEventListener("abort", effect(run));
  }

  /** A heatmap keeps its colours while the same tiles are in view; a line plot follows the camera. */
  private coloursOf(group: (PanelSpec & Pick<Panel, "loader">)[]): Pick<Panel, "scale" | "outliersFrom"> {
    const { fixed, unsigned } = group[0] ?? {};
    const typical = () => group.flatMap(({ loader }) => loader.typical.value);
    const sample = computed(() => {
      const [pictures, camera] = [typical(), this.camera.peek()];
      return camera && sampleCells(pictures, camera);
    });
    let last: Scale = { kind: "diverging", low: -1, high: 1 };
    const following = computed(() => {
      if (this.line) {
        last = (this.camera.value && lineRange(typical(), this.camera.value)) ?? last;
      } else if (sample.value) {
        const signed = !unsigned || (sample.value.values[0] ?? 0) < 0;
        const now = automatic(this.logarithmic ? "log" : signed ? "diverging" : "sequential", sample.value);
        if (now && !alike(now, last)) last = now;
      }
      return last;
    });
    return {
      scale: computed(() => {
        const [scale, range] = [fixed ?? following.value, this.manualRange];
        return range ? { kind: scale.kind, low: range[0], high: range[1] } : scale;
      }),
      outliersFrom: computed(() => (sample.value ? outlierBound(sample.value) : Infinity)),
    };
  }

  /** One question at a time, always about the latest cell. The picture reports what cannot be read. */
  private async read(cell: Cell | null): Promise<void> {
    if (!cell || this.asking || this.stopped.signal.aborted || untracked(() => this.valuesAt(cell))) return;
    this.asking = true;
    const at = { row: cell.row + this.slice.firstRow, col: cell.col };
    const ask = ({ matrix: { key, models, problem } }: Panel) =>
      problem ? null : call("matrix_value", { key, ...at }, { models, signal: this.stopped.signal }).catch(() => null);
    this.readout.value = { cell, values: await Promise.all(this.panels.map(ask)) };
    this.asking = false;
    this.read(this.focus);
  }
}
