/** Tracing a model, and the prompt and dump that its tab holds for that. It goes on while other views are shown. */

import { batch, signal } from "@preact/signals";
import type { DumpInfo, ModelInfo, StartedTrace, TraceRequest, TraceState } from "../engine/calls.gen";
import { call, messageOf, type Progress, wasInterrupted } from "../engine/client";
import { forEngine, type Handed, type Picked } from "./picked";
import type { Tab } from "./tab";
import { go, openModels } from "./tabs";

/** What `against` says in the URL hash for the tab's dump, and for the same model without its add-ons. */
export const [DUMP, WITHOUT] = ["dump", "without"];
/** A larger download waits for a click that shows its size. */
export const UNASKED_BYTES = 1_000_000;
const LOOK_EVERY_MS = 400;
const LONGEST_PAUSE_MS = 3000;
const PAUSE_PER_LOOK = 10; // so that looking takes little of the pass's time

export interface Prompt {
  form: "text" | "ids";
  text: string;
  ids: string;
}

export const promptOf = (tab: Tab) =>
  tab.keep<Prompt>("trace.prompt", { form: "text", text: "The capital of France is", ids: "" });

export const dumpOf = (tab: Tab) => tab.keep<(DumpInfo & { files: Picked[] }) | null>("trace.dump", null);

export const showsTrace = (tab: Tab) => tab.place.value.view === "trace" && !!tab.model.value?.may_trace;

export function showPrompt(tab: Tab, ids: string): void {
  promptOf(tab).value = { ...promptOf(tab).value, form: "ids", ids };
  go(tab, { ...tab.place.value, view: "trace" });
}

/** False for dropped files that are no dump. A dump is of one prompt, so that is taken as well. */
export async function takeDump(tab: Tab, { loose, folders }: Handed, was_dropped: boolean): Promise<boolean> {
  const [files, another] = [...folders, loose].filter((each) => each.length);
  if (!files || another) return false;
  const dump = await call("dump_info", { files: forEngine(files), was_dropped });
  if (!dump) return false;
  batch(() => {
    dumpOf(tab).value = { ...dump, files };
    if (dump.ids) showPrompt(tab, dump.ids);
    go(tab, { ...tab.place.value, against: DUMP }, "replace");
  });
  return true;
}

/** One pass, with what it was asked for. */
export interface Pass extends StartedTrace {
  model: number;
  request: TraceRequest;
}

let passes = 0;

export class Tracing {
  readonly progress = signal<Progress | null>(null);
  readonly failure = signal<string | null>(null);
  /** A request that waits for the user's word, since it would download so much. */
  readonly costly = signal<{ request: TraceRequest; download: number } | null>(null);
  readonly state = signal<TraceState | null>(null);
  private readonly latest = signal<(Pass & { key: number }) | null>(null);
  private abort = new AbortController();

  constructor(private readonly model: number) {}

  /** The latest, until one of its models is closed. */
  get pass() {
    const pass = this.latest.value;
    const needs = pass ? [pass.request.other ?? this.model, ...pass.request.add_ons] : [];
    return needs.every((id) => openModels().some((model) => model.id === id)) ? pass : null;
  }

  cancel(): void {
    this.abort.abort();
  }

  async run(request: TraceRequest, allowed = UNASKED_BYTES): Promise<void> {
    performance.mark("trace-start");
    this.cancel();
    const [abort, { model }] = [new AbortController(), this];
    this.abort = abort;
    const onProgress = (progress: Progress) => (this.progress.value = progress);
    const options = { signal: abort.signal, background: true };
    batch(() => {
      [this.latest.value, this.state.value, this.failure.value, this.costly.value] = [null, null, null, null];
      onProgress({ doing: "Preparing", fraction: null });
    });
    try {
      const started = await call("start_trace", { model, request, allowed }, { ...options, onProgress });
      if ("download" in started) {
        this.costly.value = { request, ...started };
      } else {
        this.latest.value = { ...started, model, request, key: passes++ };
        this.follow(abort);
        await call("run_trace", { model }, options);
      }
    } catch (error) {
      if (!wasInterrupted(error) && this.abort === abort) this.failure.value = messageOf(error);
    }
    abort.abort();
    // Also after a cancellation or a failure, since the steps until then still count.
    const state = this.abort === abort && this.latest.value && (await call("trace_state", { model }).catch(() => null));
    if (this.abort !== abort) return;
    batch(() => {
      this.state.value = state || null;
      this.progress.value = null;
    });
    if (state) performance.mark("trace-end");
  }

  /** Shows steps as they come. That fails once a model of the trace is closed, which ends the pass. */
  private async follow(abort: AbortController): Promise<void> {
    const options = { signal: abort.signal, background: true };
    while (!abort.signal.aborted) {
      const start = performance.now();
      const state = await call("trace_state", { model: this.model }, options).catch(() => abort.abort());
      if (!state || abort.signal.aborted) return;
      this.state.value = state;
      this.progress.value = { doing: state.doing, fraction: state.done / state.total };
      const pause = Math.min(Math.max(LOOK_EVERY_MS, (performance.now() - start) * PAUSE_PER_LOOK), LONGEST_PAUSE_MS);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
}

const known = new WeakMap<ModelInfo, Tracing>();

export function tracingOf(model: ModelInfo): Tracing {
  const tracing = known.get(model) ?? new Tracing(model.id);
  known.set(model, tracing);
  return tracing;
}
