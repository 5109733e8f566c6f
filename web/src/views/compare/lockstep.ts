/** Heatmaps of one size that share a camera, a cursor and their colours. */

import { computed, effect, type ReadonlySignal, signal, untracked } from "@preact/signals";
import type { Camera, Cell } from "../../canvas/camera";
import type { Point } from "../../canvas/gestures";
import { Loader } from "../../canvas/loader";
import { alike, automatic, outlierBound, sampleCells } from "../../canvas/ranging";
import type { Scale } from "../../canvas/scale";
import type { Steered } from "../../canvas/steering";
import type { Drawing, DrawnValue } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Place } from "../../state/place";
import { cameraAt, pinAt } from "../tensor/address";

/** Panels with the same `group` share a colour scale. `fixed` gives one that does not follow the values. */
export interface Shown {
  drawing: Drawing;
  group: string;
  fixed?: Scale;
}

export interface Panel extends Shown {
  loader: Loader;
  scale: ReadonlySignal<Scale>;
  outliersFrom: ReadonlySignal<number>;
}

export class Lockstep implements Steered {
  readonly camera = signal<Camera | null>(null);
  readonly pointer = signal<Point | null>(null);
  readonly pin;
  readonly logarithmic;
  readonly panels: Panel[];
  /** What each panel holds at the cursor. */
  readonly readout = signal<{ cell: Cell; values: (DrawnValue | null)[] } | null>(null);
  readonly size: { rows: number; cols: number };
  private readonly firstRow: number;
  private asking = false;

  constructor(
    shown: Shown[],
    readonly slice: number,
    private readonly place: Place,
  ) {
    const { rows, cols } = shown[0]?.drawing ?? { rows: 1, cols: 1 };
    this.size = { rows, cols };
    this.firstRow = slice * rows;
    this.pin = signal(pinAt(place, rows, cols));
    this.logarithmic = signal(place.scale === "log");
    const colours = new Map(shown.map(({ group }) => [group, this.coloursOf(group)]));
    this.panels = shown.map((each) => ({
      ...each,
      ...(colours.get(each.group) as ReturnType<Lockstep["coloursOf"]>),
      loader: this.loaderOf(each.drawing, shown.filter(({ group }) => group === each.group).length),
    }));
  }

  /** Those that can be drawn. */
  get live(): Panel[] {
    return this.panels.filter(({ drawing }) => !drawing.problem);
  }

  get focus(): Cell | null {
    const at = this.pointer.value;
    return (at && this.camera.value?.cellAt(at.x, at.y)) ?? this.pin.value;
  }

  /** Returns a function that stops all its work. */
  start(): () => void {
    const stops = [
      effect(() => {
        const camera = this.camera.value;
        for (const { loader } of camera ? this.live : []) untracked(() => loader.look(camera as Camera));
      }),
      effect(() => void this.read(this.focus)),
      ...this.live.map(({ loader }) => loader.stop.bind(loader)),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }

  resize(width: number, height: number): void {
    const frame = { ...this.size, width, height };
    if (width > 0 && height > 0) this.camera.value = this.camera.peek()?.inFrame(frame) ?? cameraAt(this.place, frame);
  }

  move(change: (camera: Camera) => Camera): void {
    if (this.camera.value) this.camera.value = change(this.camera.value);
  }

  private loaderOf({ key, local }: Drawing, sharers: number): Loader {
    return new Loader({
      name: key,
      local,
      line: false,
      firstRow: this.firstRow,
      sharers,
      cost: (region, options) => call("drawing_cost", { key, ...region }, options),
      tile: (region, options) => call("drawing_tile", { key, ...region }, options),
      sample: (region, options) => call("drawing_sample", { key, ...region }, options),
    });
  }

  private coloursOf(group: string) {
    const members = () => this.live.filter((panel) => panel.group === group);
    const sample = computed(() => {
      const pictures = members().flatMap(({ loader }) => loader.typical.value);
      const camera = this.camera.peek();
      return camera && sampleCells(pictures, camera);
    });
    let last: Scale | null = null;
    const scale = computed((): Scale => {
      const now = sample.value && automatic(this.logarithmic.value ? "log" : "diverging", sample.value);
      if (now && !(last && alike(now, last))) last = now;
      return members()[0]?.fixed ?? last ?? { kind: "diverging", low: -1, high: 1 };
    });
    return { scale, outliersFrom: computed(() => (sample.value ? outlierBound(sample.value) : 0)) };
  }

  /** One question at a time, always about the latest cell. */
  private async read(cell: Cell | null): Promise<void> {
    const known = this.readout.peek()?.cell;
    if (!cell || this.asking || (known?.row === cell.row && known.col === cell.col)) return;
    this.asking = true;
    const ask = ({ drawing: { key, problem } }: Panel) =>
      problem ? null : call("drawn_value", { key, row: cell.row + this.firstRow, col: cell.col }).catch(() => null);
    this.readout.value = { cell, values: await Promise.all(this.panels.map(ask)) };
    this.asking = false;
    this.read(this.focus);
  }
}
