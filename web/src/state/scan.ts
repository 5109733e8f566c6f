/** Reading a model's weights. It belongs to the model, so it goes on while other views are shown. */

import { effect, signal, untracked } from "@preact/signals";
import type { Calls, ModelInfo, ScanOutcome } from "../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../engine/client";
import { checkingOf } from "./checks";
import { baseName, type Picked } from "./picked";
import { hubAddress, token } from "./settings";
import { tabs } from "./tabs";

const LOOK_EVERY_MS = 1000;
const LONGEST_PAUSE_MS = 10_000;
const PAUSE_PER_LOOK = 10; // so that looking takes little of the scan's time

export class Scanning {
  readonly progress = signal<Progress | null>(null);
  readonly outcome = signal<ScanOutcome | null>(null);
  readonly failure = signal<string | null>(null);
  /** A Hub link, to compare the files' hashes with. */
  readonly source = signal("");
  private abort = new AbortController();
  private stopWatching: (() => void) | undefined;

  constructor(private readonly model: ModelInfo) {}

  cancel(): void {
    this.abort.abort();
  }

  async run(depth: Calls["run_scan"]["args"]["depth"]): Promise<void> {
    if (this.progress.value) return;
    this.abort = new AbortController();
    this.watchTab();
    const onProgress = (progress: Progress) => (this.progress.value = progress);
    this.failure.value = null;
    onProgress({ doing: "Reading the weights", fraction: null });
    const args = { model: this.model.id, depth, source: this.source.value, hub: hubAddress.value, token: token.value };
    const ended = new AbortController();
    this.follow(ended.signal);
    await call("run_scan", args, { signal: this.abort.signal, onProgress, background: true }).catch(this.fail);
    ended.abort();
    await this.conclude(); // also after a cancellation or a failure, since what was read until then still counts
    this.progress.value = null;
  }

  private readonly fail = (error: unknown): void => {
    if (!wasInterrupted(error)) this.failure.value = messageOf(error);
  };

  private async conclude(): Promise<void> {
    const outcome = await call("scan_outcome", { model: this.model.id }).catch(this.fail);
    if (!outcome) return;
    this.outcome.value = outcome;
    checkingOf(this.model).checked.value = outcome.checked;
  }

  /** Show findings as they come. */
  private async follow(ended: AbortSignal): Promise<void> {
    for (let pause = LOOK_EVERY_MS / 4; !ended.aborted; ) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      const start = performance.now();
      const options = { signal: ended, background: true };
      const checked = await call("scan_progress", { model: this.model.id }, options).catch(() => null);
      if (checked) checkingOf(this.model).checked.value = checked;
      pause = Math.min(Math.max(LOOK_EVERY_MS, (performance.now() - start) * PAUSE_PER_LOOK), LONGEST_PAUSE_MS);
    }
  }

  /** When the model is closed the scan ends. When its tab reads it again, what is known of unchanged files stays. */
  private watchTab(): void {
    const tab = tabs.value.find((open) => open.model.value === this.model);
    if (!tab || this.stopWatching) return;
    const [before, isStored] = [tab.files, tab.stored.value === this.model];
    this.stopWatching = effect(() => {
      const now = tabs.value.includes(tab) ? tab[isStored ? "stored" : "model"].value : null;
      if (now === this.model) return;
      this.stopWatching?.();
      untracked(() => this.passOn(isStored ? now : null, unchangedNames(before, tab.files)));
    });
  }

  private async passOn(model: ModelInfo | null, unchanged: string[]): Promise<void> {
    this.cancel();
    const successor = model && scanningOf(model);
    successor?.watchTab();
    await call("pass_on_scans", { model: this.model.id, successor: model?.id ?? null, unchanged }).catch(() => {});
    if (!successor) return;
    successor.source.value ||= this.source.value;
    await successor.conclude();
  }
}

/** A file that is dropped anew does not count, since a damaged copy may have the same name, size and time. */
function unchangedNames(before: Picked[], now: Picked[]): string[] {
  const old = new Map(before.map(({ entry, file }) => [entry ?? file, file]));
  const changed = now.filter(({ entry, file }) => {
    const earlier = old.get(entry ?? file);
    return earlier?.size !== file.size || earlier.lastModified !== file.lastModified;
  });
  const names = (files: Picked[]) => new Set(files.map(({ path }) => baseName(path)));
  const doubtful = names(changed);
  return [...names(now)].filter((name) => !doubtful.has(name));
}

const known = new WeakMap<ModelInfo, Scanning>();

export function scanningOf(model: ModelInfo): Scanning {
  const scanning = known.get(model) ?? new Scanning(model);
  known.set(model, scanning);
  return scanning;
}
