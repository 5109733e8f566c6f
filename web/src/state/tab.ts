/** One tab: where its model comes from, the model once it is open, and where the user is in it. */

import { batch, type Signal, signal } from "@preact/signals";
import type { Choice, ModelInfo } from "../engine/calls.gen";
import { call, type Progress } from "../engine/client";
import { stopHelping } from "../engine/pool";
import type { Notice } from "./notices";
import { baseName, forEngine, type Picked } from "./picked";
import type { Place } from "./place";
import { hubAddress, token } from "./settings";
import { servedLink } from "./stored";

/** Files without an entry are a folder to choose from. */
export type Origin = { link: string } | { files: Picked[]; entry: string | null };

let nextId = 1;

export const newModelId = () => nextId++;

export class Tab {
  readonly key = `${performance.timeOrigin}-${nextId++}`; // history entries outlive the page
  readonly origin: Signal<Origin>;
  readonly place: Signal<Place>;
  /** Counts the places that were gone to, as against adjusted: a view starts afresh for each. */
  readonly visit = signal(0);
  /** As its files have it. */
  readonly stored = signal<ModelInfo | null>(null);
  /** What the views show: the same, or with the pending changes. */
  readonly model = signal<ModelInfo | null>(null);
  readonly choice = signal<Choice | null>(null);
  readonly progress = signal<Progress | null>(null); // set while it loads
  readonly stale = signal<string | null>(null); // why the model no longer matches its files
  readonly notice = signal<Notice | null>(null);
  /** Resolves when the latest load has ended, however it did. */
  settled = Promise.resolve();
  private readonly kept = new Map<string, Signal<unknown>>();
  private loading = new AbortController();

  constructor(origin: Origin, place: Place) {
    this.origin = signal(origin);
    this.place = signal(place);
  }

  get link(): string | null {
    const origin = this.origin.value;
    return "link" in origin ? origin.link : null;
  }

  get files(): Picked[] {
    const origin = this.origin.value;
    return "files" in origin ? origin.files : [];
  }

  get title(): string {
    const origin = this.origin.value;
    const source = "link" in origin ? origin.link.replace(/[?#].*|\/+$/g, "") : (origin.entry ?? "Folder");
    return this.model.value?.name ?? this.choice.value?.place ?? baseName(source);
  }

  arriveAt(place: Place): void {
    batch(() => {
      this.place.value = place;
      this.visit.value++;
    });
  }

  /** State of a view that should still be there when the user comes back to it. */
  keep<T>(name: string, initial: T): Signal<T> {
    if (!this.kept.has(name)) this.kept.set(name, signal(initial));
    return this.kept.get(name) as Signal<T>;
  }

  /** Read the header, and compare it with `previous`. Until that succeeds, the tab keeps what it had. */
  async load(origin: Origin = this.origin.value, previous = this.stored.value): Promise<void> {
    const done = Promise.withResolvers<void>();
    this.settled = done.promise;
    this.loading.abort();
    const loading = new AbortController();
    this.loading = loading;
    const onProgress = (progress: Progress) => {
      this.progress.value = progress;
    };
    onProgress({ doing: "Reading the header", fraction: null });
    const ids = { model: newModelId(), previous: previous?.id ?? null };
    const options = { signal: loading.signal, onProgress };
    try {
      const opened = await ("link" in origin
        ? call("open_link", { ...ids, link: await servedLink(origin.link), ...linkSettings() }, options)
        : call("open_files", { ...ids, files: forEngine(origin.files), entry: origin.entry }, options));
      batch(() => {
        this.release();
        this.origin.value = "files" in origin && "path" in opened ? { ...origin, entry: opened.path } : origin;
        this.stored.value = "id" in opened ? opened : null;
        this.model.value = this.stored.value;
        this.choice.value = "id" in opened ? null : opened;
        this.stale.value = null;
      });
    } catch (error) {
      call("close", { model: ids.model }).catch(() => {}); // it may have opened just as it was cancelled
      throw error;
    } finally {
      done.resolve();
      if (this.loading === loading) this.progress.value = null;
    }
  }

  cancel(): void {
    this.loading.abort();
    this.progress.value = null;
  }

  showEdited(edited: ModelInfo | null): void {
    const before = this.model.value;
    this.model.value = edited ?? this.stored.value;
    // Once the views have let go of it.
    if (before && before !== this.stored.value) setTimeout(close, 1000, before.id);
  }

  release(): void {
    for (const model of new Set([this.model.value?.id, this.stored.value?.id, this.choice.value?.key])) {
      if (model) close(model);
    }
    this.stored.value = null;
  }
}

function close(model: number): void {
  call("close", { model }).catch(() => {});
  stopHelping(model);
}

const linkSettings = () => ({ base: document.baseURI, hub: hubAddress.value, token: token.value });

export interface ViewProps {
  tab: Tab;
  model: ModelInfo;
  /** To be called once the view shows something of the model. */
  onShown: () => void;
}
