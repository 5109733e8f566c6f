/** Comparing the values of two models. It goes on while other views are shown. */

import { signal } from "@preact/signals";
import type { ModelInfo, Which } from "../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../engine/client";
import { openModels } from "./tabs";

const REFRESH_MS = 1000;

/** The importance matrix that the user has chosen, or "none"; otherwise the one that was opened last is used. */
export const chosenImatrix = signal("");

export const openImatrices = () => openModels().filter(({ kind }) => kind === "imatrix");

export function imatrixInUse(): ModelInfo | null {
  const open = chosenImatrix.value === "none" ? [] : openImatrices();
  return open.find(({ id }) => `${id}` === chosenImatrix.value) ?? open.at(-1) ?? null;
}

export class Comparing {
  readonly progress = signal<Progress | null>(null);
  readonly failure = signal<string | null>(null);
  /** Rises whenever there may be new results. */
  readonly version = signal(0);
  /** The imatrix of the latest run; undefined before the first. */
  weightedBy: number | null | undefined;
  private abort = new AbortController();

  constructor(readonly which: Which) {}

  cancel(): void {
    this.abort.abort();
  }

  async run(sample: boolean): Promise<void> {
    this.abort.abort();
    const abort = new AbortController();
    this.abort = abort;
    const { which } = this;
    const imatrix = imatrixInUse()?.id ?? null;
    const isOpen = (id: number | null) => id === null || openModels().some((model) => model.id === id);
    const refresh = setInterval(() => {
      if (abort.signal.aborted) return;
      if (![which.a, which.b].every(isOpen)) abort.abort();
      else if (isOpen(imatrix)) this.version.value++;
      else this.run(sample); // what has been measured stays
    }, REFRESH_MS);
    const onProgress = (progress: Progress) => (this.progress.value = progress);
    this.weightedBy = imatrix;
    this.failure.value = null;
    onProgress({ doing: "Comparing", fraction: null });
    try {
      await call("compare_values", { which, sample, imatrix }, { signal: abort.signal, onProgress, background: true });
    } catch (error) {
      if (!wasInterrupted(error)) this.failure.value = messageOf(error);
    }
    clearInterval(refresh);
    if (this.abort === abort) this.progress.value = null;
    this.version.value++;
  }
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
