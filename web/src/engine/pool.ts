/** More workers for local models with large tensors. They start when such a model is open, and end with it. */

import { proxy, type Remote, wrap } from "comlink";
import { callOn, introduceHelpers, onProgressOf, type Progress, rest, untilIdle } from "./client";
import { spawn } from "./spawn";
import type { Listener, Pool, WorkerApi } from "./worker";

const REST_MS = 120;
const DRAGS_OVER_MS = 1000;
const LONG_JOB_MS = 2000;
const CORES_FOR_BOTH = 4;
const MOST_HELPERS = 3; // each holds a Python of about 60 MB, and more would wait for the disk
// By call: how many of its tasks a helper takes, and whether a task is the whole call. A second tile is read while
// the first is decoded. Other calls give a helper one piece at a time, and report their own progress.
const TASKS: Record<string, { atOnce: number; reportsProgress?: boolean }> = {
  matrix_tile: { atOnce: 2, reportsProgress: true },
  measure: { atOnce: 1, reportsProgress: true },
};

interface Helper {
  worker: Worker;
  api: Remote<WorkerApi>;
  ready: boolean;
  /** What the first worker has handed to it, by ticket. */
  tasks: Map<number, { call: string; abort: AbortController }>;
  ended: AbortController;
}

let helpers: Helper[] = [];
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
  const helper: Helper = { worker, api, ready: false, tasks: new Map(), ended: new AbortController() };
  const lock = `ggufscope-${Math.random()}`;
  const listener: Listener = {
    note: () => {},
    progress: onProgressOf,
    usage: () => {}, // what it reads comes back with each result
    died: () => end(helper),
  };
  worker.onerror = () => end(helper);
  api.start(lock, proxy(listener), "helper").then(
    () => {
      helper.ready = true;
      navigator.locks?.request(lock, () => end(helper)).catch(() => {});
    },
    () => end(helper),
  );
  return helper;
}

const pool: Pool = {
  async handOver(ticket, task, job) {
    const { atOnce, reportsProgress } = TASKS[task.call] ?? { atOnce: 1 };
    const load = ({ tasks }: Helper) => [...tasks.values()].filter(({ call }) => call === task.call).length;
    const [helper] = helpers
      .filter((each) => each.ready && load(each) < atOnce)
      .sort((a, b) => a.tasks.size - b.tasks.size);
    if (!helper) return null;
    const abort = new AbortController();
    helper.tasks.set(ticket, { call: task.call, abort });
    const signal = AbortSignal.any([helper.ended.signal, abort.signal]);
    const onProgress = ({ doing, fraction }: Progress) => reportsProgress && onProgressOf(job, doing, fraction ?? -1);
    const result = await callOn(helper.api, "take_over", task, { signal, onProgress, background: true }).catch(
      () => null,
    );
    helper.tasks.delete(ticket);
    return result;
  },
  abandon(ticket) {
    for (const { tasks } of helpers) tasks.get(ticket)?.abort.abort();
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

/** With few cores, a Python that is starting slows the first worker by more than it gains on a short job. */
export async function helpWith(model: number): Promise<void> {
  needing.add(model);
  if (navigator.hardwareConcurrency < CORES_FOR_BOTH)
    await Promise.race([untilIdle(300), new Promise((resolve) => setTimeout(resolve, LONG_JOB_MS))]);
  startHelpers();
}

export function stopHelping(model: number): void {
  needing.delete(model);
  if (needing.size) return;
  helpers.forEach(end);
  introduceHelpers(0, pool);
}
