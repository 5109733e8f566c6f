/** The statistics of a tensor or slice: started unasked where that is cheap, and kept once they are known. */

import { signal } from "@preact/signals";
import type { ModelInfo, Statistics, Subject } from "../../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../../engine/client";
import type { Span } from "../../heatmap/camera";

const UNASKED_BYTES = 4_000_000; // beyond what the picture has already fetched
const KEPT_PER_MODEL = 32;

type State =
  | { is: "waiting" | "stopped" }
  | { is: "costly"; bytes: number }
  | { is: "running"; progress: Progress }
  | { is: "done"; statistics: Statistics }
  | { is: "failed"; message: string };

const known = new WeakMap<ModelInfo, Map<string, Statistics>>();

export class Measuring {
  readonly state = signal<State>({ is: "waiting" });
  private readonly kept: Map<string, Statistics>;
  private readonly key: string;
  private abort = new AbortController();

  constructor(
    model: ModelInfo,
    private readonly subject: Subject,
    private readonly rows: Span,
  ) {
    this.kept = known.get(model) ?? new Map();
    known.set(model, this.kept);
    this.key = [rows, subject.stored, subject.tensor].join();
    const statistics = this.kept.get(this.key);
    if (statistics) this.state.value = { is: "done", statistics };
  }

  get statistics(): Statistics | null {
    const state = this.state.value;
    return state.is === "done" ? state.statistics : null;
  }

  /** Start, unless that would download much. Reading the picture may since have made it cheap. */
  offer(): void {
    if (["waiting", "costly"].includes(this.state.peek().is)) this.run(false);
  }

  stop(): void {
    this.abort.abort();
    if (this.state.peek().is === "running") this.state.value = { is: "stopped" };
  }

  async run(approved: boolean): Promise<void> {
    this.abort.abort();
    this.abort = new AbortController();
    const args = { subject: this.subject, rows: this.rows };
    const onProgress = (progress: Progress) => {
      this.state.value = { is: "running", progress };
    };
    const options = { signal: this.abort.signal, onProgress };
    try {
      const cost = await call("measuring_cost", args, options);
      if (cost > UNASKED_BYTES && !approved) {
        this.state.value = { is: "costly", bytes: cost };
        return;
      }
      onProgress({ doing: "Measuring every weight", fraction: 0 });
      const statistics = await call("measure", args, options);
      this.kept.set(this.key, statistics);
      for (const key of [...this.kept.keys()].slice(0, -KEPT_PER_MODEL)) this.kept.delete(key);
      this.state.value = { is: "done", statistics };
    } catch (error) {
      if (!wasInterrupted(error)) this.state.value = { is: "failed", message: messageOf(error) };
    }
  }
}
