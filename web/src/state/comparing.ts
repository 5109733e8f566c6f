/** Comparing or verifying the values of models. It goes on while other views are shown. */

import { signal } from "@preact/signals";
import type { ModelInfo, Which } from "../engine/calls.gen";
import { type CallOptions, call, messageOf, type Progress, wasInterrupted } from "../engine/client";
import { openModels } from "./tabs";

const REFRESH_MS = 1000;

/** The importance matrix that the user has chosen, or "none"; otherwise the one that was opened last is used. */
export const chosenImatrix = signal("");

export const openImatrices = () => openModels().filter(({ kind }) => kind === "imatrix");

export function imatrixInUse(): ModelInfo | null {
  const open = chosenImatrix.value === "none" ? [] : openImatrices();
  return open.find(({ id }) => `${id}` === chosenImatrix.value) ?? open.at(-1) ?? null;
}

/** A long reading of values, which keeps what it has when it is cancelled. */
abstract class Reading {
  readonly progress = signal<Progress | null>(null);
  readonly failure = signal<string | null>(null);
  /** Rises whenever there may be new results. */
  readonly version = signal(0);
  /** The imatrix of the latest run; undefined before the first. */
  weightedBy: number | null | undefined;
  private abort = new AbortController();

  protected abstract needs(): number[];
  protected abstract read(sample: boolean, imatrix: number | null, options: CallOptions): Promise<unknown>;

  cancel(): void {
    this.abort.abort();
  }

  async run(sample: boolean): Promise<void> {
    this.abort.abort();
    const abort = new AbortController();
    this.abort = abort;
    const imatrix = imatrixInUse()?.id ?? null;
    const isOpen = (id: number | null) => id === null || openModels().some((model) => model.id === id);
    const refresh = setInterval(() => {
      if (abort.signal.aborted) return;
      if (!this.needs().every(isOpen)) abort.abort();
      else if (isOpen(imatrix)) this.version.value++;
      else this.run(sample); // what has been measured stays
    }, REFRESH_MS);
    const onProgress = (progress: Progress) => (this.progress.value = progress);
    this.weightedBy = imatrix;
    this.failure.value = null;
    onProgress({ doing: "Comparing", fraction: null });
    try {
      await this.read(sample, imatrix, { signal: abort.signal, onProgress, background: true });
    } catch (error) {
      if (!wasInterrupted(error)) this.failure.value = messageOf(error);
    }
    clearInterval(refresh);
    if (this.abort === abort) this.progress.value = null;
    this.version.value++;
  }
}

export class Comparing extends Reading {
  constructor(readonly which: Which) {
    super();
  }

  protected needs() {
    return [this.which.a, this.which.b];
  }

  protected read(sample: boolean, imatrix: number | null, options: CallOptions) {
    return call("compare_values", { which: this.which, sample, imatrix }, options);
  }
}

/** Models against one source, which is read once for all of them. */
export class Verifying extends Reading {
  models: number[] = [];

  constructor(readonly source: number) {
    super();
  }

  protected needs() {
    return [this.source, ...this.models];
  }

  protected read(sample: boolean, imatrix: number | null, options: CallOptions) {
    return call("verify_values", { models: this.models, source: this.source, imatrix, sample }, options);
  }
}

const bySource = new WeakMap<ModelInfo, Verifying>();

export function verifyingOf(source: ModelInfo): Verifying {
  const verifying = bySource.get(source) ?? new Verifying(source.id);
  bySource.set(source, verifying);
  return verifying;
}

const known = new WeakMap<ModelInfo, WeakMap<ModelInfo, Comparing>>();

/** Other rules for pairing start it afresh. */
export function comparingOf(a: ModelInfo, b: ModelInfo, rules: string[]): Comparing {
  const ofA = known.get(a) ?? new WeakMap<ModelInfo, Comparing>();
  const last = ofA.get(b);
  if (last?.which.rules.join("\n") === rules.join("\n")) return last;
  last?.cancel();
  const comparing = new Comparing({ a: a.id, b: b.id, rules });
  known.set(a, ofA.set(b, comparing));
  return comparing;
}
