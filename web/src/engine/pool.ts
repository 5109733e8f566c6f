/** More workers for local models with large tensors. They start when such a model is open, and end with it. */

import { proxy, type Remote, wrap } from "comlink";
import type { Calls } from "./calls.gen";
import { type CallOptions, call, callOn, helpersRead, introduceHelpers, onProgressOf, rest } from "./client";
import { spawn } from "./spawn";
import type { Listener, Pool, WorkerApi } from "./worker";

const REST_MS = 120;
const DRAGS_OVER_MS = 1000;
const CORES_FOR_BOTH = 4;
const MOST_HELPERS = 3; // each holds a Python of about 60 MB, and more would wait for the disk

interface Helper {
  worker: Worker;
  api: Remote<WorkerApi>;
  ready: boolean;
  busy: number;
  /** What the first worker has handed to it. */
  task?: { ticket: number; abort: AbortController } | undefined;
  /** By model and tensor: whether it could borrow it. */
  borrowed: Map<string, Promise<boolean>>;
  ended: AbortController;
}

let helpers: Helper[] = [];
let busyInMain = 0;
let postponed: ReturnType<typeof setTimeout> | undefined;
const needing = new Set<number>();

/** How many workers can read at once. */
export const workers = () => 1 + helpers.filter(({ ready }) => ready).length;

function end(helper: Helper): void {
  helpers = helpers.filter((other) => other !== helper);
  helper.worker.terminate();
  helper.ended.abort();
}

/** One that fails to start, or dies, is done without. */
function startHelper(): Helper {
  const worker = spawn("worker.js");
  const api = wrap<WorkerApi>(worker);
  const helper: Helper = { worker, api, ready: false, busy: 0, borrowed: new Map(), ended: new AbortController() };
  const lock = `ggufscope-${Math.random()}`;
  const listener: Listener = {
    note: () => {},
    progress: onProgressOf,
    usage: ({ bytesRead }) => {
      helpersRead.value = { ...helpersRead.value, [lock]: bytesRead };
    },
    died: () => end(helper),
  };
  worker.onerror = () => end(helper);
  api.start(lock, proxy(listener), "helper").then(
    () => {
      helper.ready = true;
      callOn(api, "warm_up", {}, helper.ended).catch(() => {});
      navigator.locks?.request(lock, () => end(helper)).catch(() => {});
    },
    () => end(helper),
  );
  return helper;
}

const pool: Pool = {
  async handOver(ticket, task) {
    const helper = helpers.find((each) => each.ready && !each.task);
    if (!helper) return null;
    helper.task = { ticket, abort: new AbortController() };
    const signal = AbortSignal.any([helper.ended.signal, helper.task.abort.signal]);
    const result = await callOn(helper.api, "take_over", task, { signal, background: true }).catch(() => null);
    helper.task = undefined;
    return result;
  },
  abandon(ticket) {
    helpers.find(({ task }) => task?.ticket === ticket)?.task?.abort.abort();
  },
};

function startHelpers(): void {
  postponed = undefined;
  const wanted = needing.size ? Math.min(navigator.hardwareConcurrency - 1, MOST_HELPERS) : 0;
  while (helpers.length < wanted) helpers.push(startHelper());
  introduceHelpers(wanted, pool);
}

/** For each step of a drag. With few cores, Python would take the one that draws, and the drag would stutter. */
export function giveWayToDrawing(): void {
  const resting = navigator.hardwareConcurrency < CORES_FOR_BOTH ? REST_MS : 0;
  rest(resting);
  if (!resting) return;
  // A Python that is starting cannot rest, so it starts anew afterwards.
  const starting = helpers.filter(({ ready }) => !ready);
  for (const helper of starting) end(helper);
  for (const { api } of helpers) api.rest(resting);
  if (starting.length || postponed) {
    clearTimeout(postponed);
    postponed = setTimeout(startHelpers, DRAGS_OVER_MS);
  }
}

export function helpWith(model: number): void {
  needing.add(model);
  startHelpers();
}

export function stopHelping(model: number): void {
  needing.delete(model);
  for (const helper of helpers) {
    if (!needing.size) end(helper);
    else if (helper.ready) callOn(helper.api, "close", { model }, helper.ended).catch(() => {});
  }
  if (needing.size) return;
  helpersRead.value = {};
  introduceHelpers(0, pool);
}

function borrows(helper: Helper, model: number, tensor: string): Promise<boolean> {
  const key = `${model},${tensor}`;
  const borrow = async () => {
    const loan = await call("lend", { model, tensor });
    if (loan) await callOn(helper.api, "borrow", { model, tensor, loan }, helper.ended);
    return loan !== null;
  };
  if (!helper.borrowed.has(key))
    helper.borrowed.set(
      key,
      borrow().catch(() => false),
    );
  return helper.borrowed.get(key) as Promise<boolean>;
}

/** In the least busy worker. A helper is preferred, so that the main one stays free for the pointer. */
export async function spread<Name extends "tile" | "measure">(
  name: Name,
  args: Calls[Name]["args"],
  options: CallOptions,
): Promise<Calls[Name]["result"]> {
  const [helper] = helpers.filter(({ ready }) => ready).sort((a, b) => a.busy - b.busy);
  if (helper && needing.has(args.model) && helper.busy <= busyInMain) {
    helper.busy++;
    const signal = AbortSignal.any([helper.ended.signal, options.signal ?? helper.ended.signal]);
    const work = async () =>
      (await borrows(helper, args.model, args.tensor)) ? callOn(helper.api, name, args, { ...options, signal }) : null;
    const result = await work()
      .catch((error) => (helper.ended.signal.aborted ? null : Promise.reject(error)))
      .finally(() => helper.busy--);
    if (result) return result;
  }
  busyInMain++;
  return call(name, args, options).finally(() => busyInMain--);
}
