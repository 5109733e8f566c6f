/** The page's typed handle on the worker. It starts it, and starts another if it dies. */

import { signal } from "@preact/signals";
import { proxy, type Remote, wrap } from "comlink";
import type { Calls } from "./calls.gen";
import { spawn } from "./spawn";
import { lastLine } from "./traceback";
import type { Failure, Listener, Pool, Usage, WorkerApi } from "./worker";

const START_SECONDS = 90;
const MOST_DEATHS_IN_A_MINUTE = 3;

export class EngineError extends Error {
  constructor(
    readonly failure: Failure | "died",
    message: string,
  ) {
    super(message);
  }
}

/** Whether a call ended for a reason that needs no message of its own. */
export const wasInterrupted = (error: unknown) =>
  error instanceof EngineError && (error.failure === "cancelled" || error.failure === "died");

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export interface Progress {
  doing: string;
  fraction: number | null;
}

export interface CallOptions {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  /** It may run for hours, so `untilIdle` does not wait for it. */
  background?: boolean;
  /** Those whose files it reads, where its arguments name none. */
  models?: number[];
}

type State = { is: "starting" | "ready" } | { is: "failed"; reason: string };

export const engineState = signal<State>({ is: "starting" });
export const usage = signal<Usage>({ bytesRead: {}, memory: 0 });

/** The state layer fills these in. */
export const engineEvents = {
  lost: (_reason: string) => {},
  note: (_text: string) => {},
  changed: (_model: number, _message: string) => {},
};

const running = new Map<number, { fail: (error: EngineError) => void; options: CallOptions }>();
let nextJob = 1;
let restingUntil = 0;
let deaths: number[] = [];
// Calls wait here while there is no engine, also across a failed start and its retry.
let ready = Promise.withResolvers<{ api: Remote<WorkerApi> }>();

export const onProgressOf: Listener["progress"] = (job, doing, fraction) =>
  running.get(job)?.options.onProgress?.({ doing, fraction: fraction < 0 ? null : fraction });

export async function startEngine(): Promise<void> {
  engineState.value = { is: "starting" };
  const worker = spawn("worker.js");
  const api = wrap<WorkerApi>(worker);
  const lock = `ggufscope-${Math.random()}`;
  const death = Promise.withResolvers<string>();
  const listener: Listener = {
    progress: onProgressOf,
    usage: (now) => {
      usage.value = now;
    },
    note: (text) => engineEvents.note(text),
    died: death.resolve,
  };
  worker.onerror = (event) => death.resolve(event.message || "worker.js could not be loaded");
  const timer = setTimeout(
    () => death.resolve(`it was not ready after ${START_SECONDS} seconds`),
    START_SECONDS * 1000,
  );
  const started = api.start(lock, proxy(listener), "main").then(() => null, lastLine);
  const failure = await Promise.race([started, death.promise]);
  clearTimeout(timer);
  if (failure !== null) {
    worker.terminate();
    engineState.value = { is: "failed", reason: `Python could not start: ${failure}.` };
    return;
  }
  engineState.value = { is: "ready" };
  performance.mark("engine-ready");
  ready.resolve({ api });
  navigator.locks?.request(lock, () => death.resolve("its worker was stopped")).catch(() => {});
  const reason = await death.promise;
  worker.terminate();
  recover(reason);
}

function recover(reason: string): void {
  ready = Promise.withResolvers();
  for (const job of running.values()) job.fail(new EngineError("died", `Python stopped: ${reason}.`));
  deaths = [...deaths.filter((time) => time > Date.now() - 60_000), Date.now()];
  if (deaths.length < MOST_DEATHS_IN_A_MINUTE) startEngine();
  else engineState.value = { is: "failed", reason: `Python keeps stopping: ${reason}.` };
  engineEvents.lost(reason);
}

/** Long work in the main worker pauses for this long, and none starts unasked. */
export function rest(milliseconds: number): void {
  restingUntil = performance.now() + milliseconds;
  if (milliseconds) ready.promise.then(({ api }) => api.rest(milliseconds));
}

export async function introduceHelpers(count: number, pool: Pool): Promise<void> {
  (await ready.promise).api.meetHelpers(count, proxy(pool));
}

/** Resolves once no call has been under way for this long, for work that nobody is waiting for. */
export async function untilIdle(milliseconds: number): Promise<void> {
  const busy = () =>
    performance.now() < restingUntil || [...running.values()].some(({ options }) => !options.background);
  for (let seen = 0; seen !== nextJob || busy(); ) {
    seen = busy() ? 0 : nextJob;
    await new Promise((resolve) => setTimeout(resolve, Math.max(milliseconds, 50)));
  }
}

export async function call<Name extends keyof Calls>(
  name: Name,
  args: Calls[Name]["args"],
  options: CallOptions = {},
): Promise<Calls[Name]["result"]> {
  return callOn((await ready.promise).api, name, args, options);
}

export async function callOn<Name extends keyof Calls>(
  api: Remote<WorkerApi>,
  name: Name,
  args: Calls[Name]["args"],
  options: CallOptions,
): Promise<Calls[Name]["result"]> {
  if (options.signal?.aborted) throw new EngineError("cancelled", "Cancelled.");
  const job = nextJob++;
  const failed = Promise.withResolvers<never>();
  const cancel = () => {
    api.cancel(job);
    failed.reject(new EngineError("cancelled", "Cancelled."));
  };
  running.set(job, { fail: failed.reject, options });
  options.signal?.addEventListener("abort", cancel);
  try {
    const reply = await Promise.race([api.call(job, name, args), failed.promise]);
    if ("result" in reply) return reply.result as Calls[Name]["result"];
    const [model, another] = "model" in args ? [args.model] : (options.models ?? []);
    if (reply.failure === "changed" && model && !another) engineEvents.changed(model, reply.message);
    throw new EngineError(reply.failure, reply.message);
  } finally {
    running.delete(job);
    options.signal?.removeEventListener("abort", cancel);
  }
}
