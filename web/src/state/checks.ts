/** Checking each open model in the background. */

import { computed, effect, signal, untracked } from "@preact/signals";
import type { Checked, ModelInfo } from "../engine/calls.gen";
import { type CallOptions, call, messageOf, type Progress, untilIdle, wasInterrupted } from "../engine/client";
import { current, nameOf, openModels } from "./tabs";

const ADD_ONS: ModelInfo["kind"][] = ["projector", "adapter", "control vector", "imatrix"];

export class Checking {
  /** All that is known so far. Each call of a check or a scan returns it anew. */
  readonly checked = signal<Checked | null>(null);
  readonly findings = computed(() => this.checked.value?.findings ?? this.model.findings);
  readonly progress = signal<Progress | null>(null);
  /** Why the checks did not finish. */
  readonly failure = signal<string | null>(null);
  /** For a file that goes with a model: the id of the open one that the user has chosen. */
  readonly chosenBase = signal<number | null>(null);
  private checkedAgainst: string | undefined;
  private abort = new AbortController();

  constructor(private readonly model: ModelInfo) {}

  /** No verdict is given while the first checks are under way, since it would change at once. */
  get headline(): string {
    if (this.progress.value) return "Checking…";
    return this.checked.value?.headline ?? (this.failure.value ? "Nothing was checked." : "Checking…");
  }

  get goesWithAModel(): boolean {
    return ADD_ONS.includes(this.model.kind);
  }

  get bases(): ModelInfo[] {
    const isToBeChosen = this.goesWithAModel && !this.model.own_base;
    return isToBeChosen ? openModels().filter((other) => other.kind === "model") : [];
  }

  /** With several models open, the user says which, since holding it against the wrong one is a false alarm. */
  get base(): ModelInfo | null {
    const { bases } = this;
    return bases.find(({ id }) => id === this.chosenBase.value) ?? (bases.length === 1 ? (bases[0] ?? null) : null);
  }

  /** The open models, of which some may be its other quants. */
  private get peers(): ModelInfo[] {
    return this.model.kind === "model" ? openModels().filter((other) => other.kind === "model") : [];
  }

  keepUpToDate(): void {
    const against = [this.base, ...this.peers].map((other) => other?.id).join();
    if (against !== this.checkedAgainst) untracked(() => this.run());
    this.checkedAgainst = against;
  }

  cancel(): void {
    this.abort.abort();
    this.progress.value = null;
    this.failure.value = "The checks were cancelled.";
  }

  async run(): Promise<void> {
    this.abort.abort();
    this.abort = new AbortController();
    const { signal: stopped } = this.abort;
    const options: CallOptions = { signal: stopped, onProgress: (progress) => (this.progress.value = progress) };
    const model = this.model.id;
    this.failure.value = null;
    this.progress.value = { doing: "Checking", fraction: null };
    try {
      await untilIdle(0); // so that the view comes first
      this.checked.value = await call("check_header", { model, base: this.base?.id ?? null }, options);
      await untilIdle(300);
      this.checked.value = await call("check_tokenizer", { model }, options);
      const [models, names] = [this.peers.map(({ id }) => id), this.peers.map(nameOf)];
      this.checked.value = await call("check_quants", { model, models, names }, options);
    } catch (error) {
      if (!wasInterrupted(error)) this.failure.value = messageOf(error);
    }
    if (!stopped.aborted) this.progress.value = null;
  }
}

const known = new WeakMap<ModelInfo, Checking>();

export function checkingOf(model: ModelInfo): Checking {
  const checking = known.get(model) ?? new Checking(model);
  known.set(model, checking);
  return checking;
}

export function startChecking(): void {
  effect(() => {
    const model = current.value?.model.value;
    if (model) checkingOf(model).keepUpToDate();
  });
}
