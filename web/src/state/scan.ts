/** Reading a model's weights. It belongs to the model, so it goes on while other views are shown. */

import { signal } from "@preact/signals";
import type { Calls, ModelInfo, ScanOutcome } from "../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../engine/client";
import { checkingOf } from "./checks";
import { hubAddress, token } from "./settings";

export class Scanning {
  readonly progress = signal<Progress | null>(null);
  readonly outcome = signal<ScanOutcome | null>(null);
  readonly failure = signal<string | null>(null);
  /** A Hub link, to compare the files' hashes with. */
  readonly source = signal("");
  private abort = new AbortController();

  constructor(private readonly model: ModelInfo) {}

  cancel(): void {
    this.abort.abort();
  }

  async run(depth: Calls["run_scan"]["args"]["depth"]): Promise<void> {
    if (this.progress.value) return;
    this.abort = new AbortController();
    const model = this.model.id;
    const fail = (error: unknown) => {
      if (!wasInterrupted(error)) this.failure.value = messageOf(error);
    };
    const onProgress = (progress: Progress) => (this.progress.value = progress);
    this.failure.value = null;
    onProgress({ doing: "Reading the weights", fraction: null });
    const args = { model, depth, source: this.source.value, hub: hubAddress.value, token: token.value };
    await call("run_scan", args, { signal: this.abort.signal, onProgress, background: true }).catch(fail);
    // Also after a cancellation or a failure, since what was read until then still counts.
    const outcome = await call("scan_outcome", { model }, { onProgress }).catch(fail);
    if (outcome) {
      this.outcome.value = outcome;
      checkingOf(this.model).findings.value = outcome.findings;
    }
    this.progress.value = null;
  }
}

const known = new WeakMap<ModelInfo, Scanning>();

export function scanningOf(model: ModelInfo): Scanning {
  const scanning = known.get(model) ?? new Scanning(model);
  known.set(model, scanning);
  return scanning;
}
