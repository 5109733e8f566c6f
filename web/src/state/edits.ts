/** The user's pending changes to a tab's model. The tab shows their result at once; no file changes until a save. */

import { batch, effect, signal, untracked } from "@preact/signals";
import type { Edit, PendingChanges } from "../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../engine/client";
import { newModelId, type Tab } from "./tab";

const TYPING_PAUSE_MS = 600;

export const editOf = (action: Edit["action"], name: string, more: Partial<Edit> = {}): Edit => ({
  action,
  name,
  value: null,
  type: null,
  index: null,
  ...more,
});

const targetOf = ({ action, name, index }: Edit) => JSON.stringify([action.endsWith("tensor"), name, index]);
const spelt = (edit: Edit) => JSON.stringify([targetOf(edit), edit.action, edit.value, edit.type]);

export class Editing {
  /** Each is one thing that the user did. Of a model that cannot be edited, only templates, for the chat pane. */
  readonly steps = signal<Edit[][]>([]);
  readonly pending = signal<PendingChanges | null>(null);
  readonly progress = signal<Progress | null>(null);
  /** Why the steps do not apply, as after the file has changed. */
  readonly failure = signal<string | null>(null);
  readonly isSaving = signal(false);
  /** The steps that the last copy holds. */
  readonly copied = signal<Edit[][] | null>(null);
  /** What Undo took back, which Redo gives again until something else is done. */
  private readonly undone = signal<{ from: Edit[][]; steps: Edit[][] } | null>(null);
  /** Templates that are in files of their own. */
  private readonly onDisk = signal(new Set<string>());
  private readonly offered = new Set<string>();
  private typed: Edit[] | undefined;
  private applied: Edit[][] | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private queue: Promise<unknown> = Promise.resolve();

  constructor(private readonly tab: Tab) {
    effect(() => {
      if (!tab.stored.value) return;
      this.applied = undefined;
      untracked(() => {
        this.pending.value = this.copied.value = null;
        this.catchUp();
      });
    });
  }

  /** The last edit of each key, item and tensor. */
  get latest(): Edit[] {
    return [...new Map(this.steps.value.flat().map((edit) => [targetOf(edit), edit])).values()];
  }

  get isCopied(): boolean {
    const [copied, steps] = [this.copied.value, this.steps.value];
    return copied?.length === steps.length && copied.every((step, at) => step === steps[at]);
  }

  get unsaved(): Edit[] {
    return this.isCopied ? [] : this.latest.filter((edit) => !this.onDisk.value.has(spelt(edit)));
  }

  get canRedo(): boolean {
    return this.undone.value?.from === this.steps.value && this.undone.value.steps.length > 0;
  }

  markSaved(template: Edit): void {
    this.onDisk.value = new Set([...this.onDisk.value, spelt(template)]);
  }

  /** Typing that follows is a new step. */
  endTyping(): void {
    this.typed = undefined;
  }

  /** Rejects, and keeps nothing of them, if they do not fit. */
  propose(edits: Edit[]): Promise<void> {
    if (this.isSaving.value) return Promise.reject(new Error("Wait until the copy is saved, or cancel that."));
    return this.inTurn(async () => {
      const [before, steps] = [this.steps.value, [...this.steps.value, edits]];
      const isVoid = await this.apply(steps);
      if (this.steps.value !== before)
        this.steps.value = [...this.steps.value, edits]; // typed in meanwhile
      else this.steps.value = isVoid ? [] : steps;
    });
  }

  /** For a button, which has no place of its own for a refusal, and may get a double click. */
  offer(edits: Edit[]): void {
    const key = edits.map(spelt).join();
    if (this.offered.has(key)) return;
    this.offered.add(key);
    this.propose(edits)
      .catch((error) => (this.tab.notice.value = { severity: "error", text: messageOf(error) }))
      .finally(() => this.offered.delete(key));
  }

  /** Keystrokes in one value are one step, and are applied once the typing pauses. */
  type(edit: Edit): void {
    const steps = this.steps.value;
    const goesOn = steps.at(-1) === this.typed && this.typed?.[0]?.name === edit.name;
    this.typed = [edit];
    this.steps.value = [...(goesOn ? steps.slice(0, -1) : steps), this.typed];
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.catchUp(), TYPING_PAUSE_MS);
  }

  undo(): void {
    const steps = [...this.steps.value.slice(-1), ...(this.canRedo ? (this.undone.value?.steps ?? []) : [])];
    this.keep(this.steps.value.slice(0, -1));
    this.undone.value = { from: this.steps.value, steps };
  }

  redo(): void {
    const [next, ...steps] = this.undone.value?.steps ?? [];
    if (!next || !this.canRedo) return;
    this.keep([...this.steps.value, next]);
    this.undone.value = { from: this.steps.value, steps };
  }

  revert(key: string): void {
    this.keep(this.steps.value.map((step) => step.filter(({ name }) => name !== key)).filter(({ length }) => length));
  }

  keep(steps: Edit[][]): void {
    this.endTyping();
    this.steps.value = steps;
    this.catchUp();
  }

  /** Resolves once the tab shows the steps. */
  catchUp(): Promise<void> {
    clearTimeout(this.timer);
    return this.inTurn(async () => {
      const steps = this.steps.value;
      if (steps === this.applied || !(steps.length || this.pending.value || this.failure.value)) return;
      try {
        const isVoid = await this.apply(steps);
        if (isVoid && steps.length && this.steps.value === steps) this.steps.value = [];
      } catch (error) {
        if (!wasInterrupted(error)) this.failure.value = messageOf(error);
      }
    });
  }

  inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.queue.then(work);
    this.queue = done.catch(() => {});
    return done;
  }

  /** Gives true if they turn out to change nothing. */
  private async apply(steps: Edit[][]): Promise<boolean> {
    const stored = this.tab.stored.value;
    if (!stored?.may_edit) return false;
    const args = { model: newModelId(), stored: stored.id, shown: this.tab.model.value?.id ?? stored.id, steps };
    const onProgress = (progress: Progress) => (this.progress.value = progress);
    onProgress({ doing: "Applying the change", fraction: null });
    const pending = await call("apply_edits", args, { onProgress }).finally(() => (this.progress.value = null));
    if (this.tab.stored.value !== stored) {
      call("close", { model: args.model }).catch(() => {});
      return false;
    }
    this.applied = steps;
    batch(() => {
      this.pending.value = pending.model ? pending : null;
      this.failure.value = null;
      this.tab.showEdited(pending.model);
    });
    return !pending.model;
  }
}

const known = new WeakMap<Tab, Editing>();

export function editingOf(tab: Tab): Editing {
  const editing = known.get(tab) ?? new Editing(tab);
  known.set(tab, editing);
  return editing;
}

export const hasUnsavedEdits = (tab: Tab, key?: string) =>
  editingOf(tab).unsaved.some(({ name }) => name === (key ?? name));

/** Asks, if there is anything to lose: in one key, or at all. `doing` is as in "Close it". */
export const mayDiscardEdits = (tab: Tab, doing: string, key?: string) =>
  !hasUnsavedEdits(tab, key) ||
  confirm(`Your changes to ${key ? "the chat template of " : ""}${tab.title} are not saved. ${doing} and lose them?`);
