/** The state of the Tensor view for one tensor. */

import { effect, type Signal, signal, untracked } from "@preact/signals";
import type { Camera, Cell } from "../../canvas/camera";
import type { Point } from "../../canvas/gestures";
import { sampleCells } from "../../canvas/paint";
import { alike, automatic, type Scale } from "../../canvas/scale";
import type { Anatomy, ModelInfo, TensorInfo } from "../../engine/calls.gen";
import { call } from "../../engine/client";
import type { Tab } from "../../state/tab";
import { go } from "../../state/tabs";
import { cameraAt, regionOf } from "./address";
import { Loader } from "./loader";

export class Scope {
  readonly camera = signal<Camera | null>(null);
  readonly pointer = signal<Point | null>(null);
  readonly anatomy = signal<Anatomy | null>(null);
  readonly scale: Signal<Scale> = signal({ kind: "diverging", low: -1, high: 1 });
  readonly loader: Loader;
  private asking = false;

  constructor(
    readonly tab: Tab,
    readonly model: ModelInfo,
    readonly info: TensorInfo,
  ) {
    this.loader = new Loader({ model: model.id, tensor: info.name, local: model.local, firstRow: 0 });
  }

  /** Returns a function that stops all its work. */
  start(): () => void {
    const stops = [
      effect(() => {
        const camera = this.camera.value;
        if (camera) untracked(() => this.loader.look(camera));
      }),
      effect(() => {
        const camera = this.camera.value;
        const timer = setTimeout(
          () => camera && go(this.tab, { ...this.tab.place.value, ...regionOf(camera) }, "replace"),
          200,
        );
        return () => clearTimeout(timer);
      }),
      effect(() => this.fitColours()),
      effect(() => void this.explain(this.hovered)),
      () => this.loader.stop(),
    ];
    return () => {
      for (const stop of stops) stop();
    };
  }

  resize(width: number, height: number): void {
    const frame = { rows: this.info.rows, cols: this.info.cols, width, height };
    if (width > 0 && height > 0)
      this.camera.value = this.camera.peek()?.inFrame(frame) ?? cameraAt(this.tab.place.peek(), frame);
  }

  move(change: (camera: Camera) => Camera): void {
    if (this.camera.value) this.camera.value = change(this.camera.value);
  }

  get hovered(): Cell | null {
    const at = this.pointer.value;
    return at && (this.camera.value?.cellAt(at.x, at.y) ?? null);
  }

  private fitColours(): void {
    const camera = this.camera.peek();
    const pictures = this.loader.covering.value.length ? this.loader.covering.value : this.loader.pictures.value;
    const scale = camera && automatic("diverging", sampleCells(pictures, camera));
    if (scale && !alike(scale, this.scale.peek())) this.scale.value = scale;
  }

  /** One question at a time, always about the latest weight. */
  private async explain(cell: Cell | null): Promise<void> {
    const known = this.anatomy.peek();
    if (!cell || this.asking || (known?.row === cell.row && known.col === cell.col)) return;
    this.asking = true;
    const anatomy = await call("anatomy", { model: this.model.id, tensor: this.info.name, ...cell }).catch(() => null);
    this.asking = false;
    this.anatomy.value = anatomy;
    if (anatomy) this.explain(this.hovered);
  }
}
