/** Fetches what a view needs: a sample first if the whole would be slow, then every weight. */

import { batch, computed, type Signal, signal } from "@preact/signals";
import type { MatrixInfo, Picture } from "../engine/calls.gen";
import { call, messageOf, wasInterrupted } from "../engine/client";
import { workers } from "../engine/pool";
import { binaryStep } from "../ui/ticks";
import type { Rows } from "./address";
import type { Camera, Region, Span } from "./camera";
import { bounds, cached, keep, type Tile, tilesFor } from "./tiles";

/** With its samples, one action then stays under 64 MB. More than this needs a click that shows the cost. */
export const UNASKED_BYTES = 48_000_000;
const QUICK = { weights: 6 * 2 ** 20, bytes: 3 * 2 ** 20 }; // so that a sample first would be no help
const SKETCH_CELLS = 192;
const SETTLE_MS = 70;
const TILES_AT_ONCE = { local: 2, remote: 3 }; // for each worker
const TOO_COARSE = 32; // a stand-in with this many times the weights in a cell is worse than a sample

export type Coverage =
  | { is: "exact" | "stopped" }
  | { is: "reading"; fraction: number }
  | { is: "costly"; bytes: number }
  | { is: "failed"; message: string };

const area = (picture: Picture) => picture.row_step * picture.col_step;

const same = (a: Picture[], b: Picture[]) => a.length === b.length && a.every((picture, i) => picture === b[i]);

function update(pictures: Signal<Picture[]>, now: Picture[]): void {
  if (!same(pictures.peek(), now)) pictures.value = now;
}

function covers(pictures: Picture[], { rows, cols }: Camera): boolean {
  const [first, last] = [pictures[0], pictures.at(-1)];
  if (!first || !last) return false;
  const [bottom, right] = [last.row + last.height * last.row_step, last.col + last.width * last.col_step];
  return first.row <= rows[0] && first.col <= cols[0] && bottom + 0.5 >= rows[1] && right + 0.5 >= cols[1];
}

export class Loader {
  /** What to paint, back to front. */
  readonly pictures = signal<Picture[]>([]);
  /** The best pictures of the whole view, or none while parts of it are blank. */
  readonly covering = signal<Picture[]>([]);
  /** What the colours should suit. They do not change for stand-ins that a pan shows for a moment. */
  readonly typical = signal<Picture[]>([]);
  readonly coverage = signal<Coverage>({ is: "reading", fraction: 0 });
  /** For drawing, which should not follow each step of progress. */
  readonly exact = computed(() => this.coverage.value.is === "exact");
  readonly settled = computed(() => ["exact", "costly"].includes(this.coverage.value.is));
  /** The whole slice. */
  readonly overview = signal<Picture[]>([]);

  private readonly name: string;
  private camera: Camera | null = null;
  private wanted: Tile[] = [];
  private lastExact: Picture[] = [];
  private sample: Picture[] = [];
  private readonly reading = new Map<string, { abort: AbortController; done: Promise<void>; fraction: number }>();
  private round = new AbortController();
  private timer = 0;

  /** `sharers` is how many loaders share the bytes that may be fetched unasked. */
  constructor(
    private readonly matrix: MatrixInfo,
    private readonly slice: Rows,
    private readonly line: boolean,
    private readonly sharers: number,
  ) {
    this.name = `${matrix.models}|${[matrix.key, slice.firstRow, slice.rows]}`;
  }

  /** Cached tiles show at once; the rest are fetched when the camera has come to rest. */
  look(camera: Camera): void {
    const first = !this.camera;
    this.camera = camera;
    this.wanted = tilesFor(this.name, camera, this.matrix.by_columns && !this.line);
    this.interrupt((key) => !this.wanted.some((tile) => tile.key === key));
    this.publish({ is: "reading", fraction: this.fraction() });
    if (this.missing().length) this.timer = setTimeout(() => this.fetch(false), first ? 0 : SETTLE_MS);
  }

  stop(): void {
    this.interrupt(() => true);
    this.publish({ is: "stopped" });
  }

  /** Read the whole view, whatever it costs. */
  readAll(): void {
    this.interrupt(() => false);
    this.publish({ is: "reading", fraction: this.fraction() });
    this.fetch(true);
  }

  /** For a view that did not start from the whole slice: a small sample of that, once the view itself is there. */
  async sketchOverview(signal: AbortSignal): Promise<void> {
    if (!this.camera || this.overview.peek().length || this.line) return;
    const { rows, cols } = this.camera.frame;
    const key = `${this.name},overview`;
    const whole = { rows: [0, rows] as Span, cols: [0, cols] as Span };
    const picture = cached(key) ?? (await this.sampleOf(whole, SKETCH_CELLS, binaryStep(cols / SKETCH_CELLS), signal));
    if (!picture || this.overview.peek().length) return;
    keep(key, picture);
    this.overview.value = [picture];
  }

  private interrupt(unwanted: (key: string) => boolean): void {
    clearTimeout(this.timer);
    this.round.abort();
    this.round = new AbortController();
    for (const [key, { abort }] of this.reading) {
      if (unwanted(key) && this.reading.delete(key)) abort.abort();
    }
  }

  private missing = () => this.wanted.filter(({ key }) => !cached(key));

  private fraction(): number {
    const done = this.wanted.map(({ key }) => (cached(key) ? 1 : (this.reading.get(key)?.fraction ?? 0)));
    return done.reduce((sum, part) => sum + part, 0) / done.length;
  }

  private publish(unlessExact: Coverage): void {
    const camera = this.camera;
    if (!camera) return;
    const tiles = this.wanted.flatMap(({ key }) => cached(key) ?? []);
    const exact = tiles.length === this.wanted.length;
    if (exact) this.lastExact = tiles;
    const standIns = [this.overview.peek(), this.lastExact, this.sample]
      .filter((layer, i, layers) => layer.length && layers.findIndex((other) => same(other, layer)) === i)
      .sort((a, b) => area(b[0] as Picture) - area(a[0] as Picture));
    const best = standIns.findLastIndex((layer) => covers(layer, camera));
    const [known] = this.lastExact;
    const onlyPanned = known?.row_step === camera.steps.row && known.col_step === camera.steps.col;
    batch(() => {
      update(this.pictures, exact ? tiles : [...standIns.slice(Math.max(best, 0)).flat(), ...tiles]);
      update(this.covering, exact ? tiles : (standIns[best] ?? []));
      this.coverage.value = exact ? { is: "exact" } : unlessExact;
      if (exact || !onlyPanned || unlessExact.is !== "reading")
        update(this.typical, this.covering.peek().length ? this.covering.peek() : this.pictures.peek());
      if (camera.fitted && this.covering.peek().length) update(this.overview, this.covering.peek());
    });
  }

  private where({ rows, cols }: Region) {
    return { key: this.matrix.key, rows: rows.map((row) => row + this.slice.firstRow), cols };
  }

  private inSlice = (picture: Picture): Picture => ({ ...picture, row: picture.row - this.slice.firstRow });

  private async fetch(approved: boolean): Promise<void> {
    const { signal } = this.round;
    const queue = this.missing();
    if (!queue.length) return;
    try {
      const { rows, cols } = bounds(queue);
      const cost = this.matrix.local ? 0 : await call("matrix_cost", this.where({ rows, cols }), { signal });
      const quick = (rows[1] - rows[0]) * (cols[1] - cols[0]) <= QUICK.weights && cost <= QUICK.bytes;
      const costly = cost > UNASKED_BYTES / this.sharers && !approved;
      if (!quick && !approved && !this.line) await this.takeSample(costly, signal);
      if (costly) return this.publish({ is: "costly", bytes: cost });
      const work = async () => {
        for (let tile = queue.shift(); tile && !signal.aborted; tile = queue.shift()) await this.read(tile);
      };
      await Promise.all(
        Array.from({ length: this.matrix.local ? TILES_AT_ONCE.local * workers() : TILES_AT_ONCE.remote }, work),
      );
    } catch (error) {
      if (wasInterrupted(error) || signal.aborted) return;
      this.interrupt(() => true);
      this.publish({ is: "failed", message: messageOf(error) });
    }
  }

  private async takeSample(nothingBetterComes: boolean, signal: AbortSignal): Promise<void> {
    const camera = this.camera as Camera;
    const { steps, rows, cols } = camera;
    const [standIn] = this.covering.peek();
    if (standIn && !nothingBetterComes && area(standIn) < TOO_COARSE * steps.row * steps.col) return;
    const key = [this.name, "sample", rows, cols, steps.row, steps.col].join();
    const height = Math.ceil((rows[1] - rows[0]) / steps.row);
    const picture = cached(key) ?? (await this.sampleOf({ rows, cols }, height, steps.col, signal));
    if (!picture) return;
    keep(key, picture);
    this.sample = [picture];
    this.publish({ is: "reading", fraction: this.fraction() });
  }

  private async sampleOf(region: Region, height: number, step: number, signal: AbortSignal) {
    const args = { ...this.where(region), height, col_step: step };
    const picture = await call("matrix_sample", args, { signal, models: this.matrix.models });
    return picture && this.inSlice(picture);
  }

  /** A tile that is still wanted goes on loading when the camera moves. */
  private async read(tile: Tile): Promise<void> {
    if (cached(tile.key)) return;
    const known = this.reading.get(tile.key);
    if (known) return known.done;
    const job = { abort: new AbortController(), done: Promise.resolve(), fraction: 0 };
    const onProgress = ({ fraction }: { fraction: number | null }) => {
      job.fraction = fraction ?? job.fraction;
      if (this.coverage.peek().is === "reading") this.coverage.value = { is: "reading", fraction: this.fraction() };
    };
    const args = { ...this.where(tile), steps: [tile.steps.row, tile.steps.col], line: this.line };
    job.done = call("matrix_tile", args, { signal: job.abort.signal, onProgress, models: this.matrix.models })
      .then((picture) => {
        keep(tile.key, this.inSlice(picture));
        const now = this.coverage.peek();
        this.publish(now.is === "reading" ? { is: "reading", fraction: this.fraction() } : now);
      })
      .finally(() => this.reading.get(tile.key) === job && this.reading.delete(tile.key));
    this.reading.set(tile.key, job);
    return job.done;
  }
}
