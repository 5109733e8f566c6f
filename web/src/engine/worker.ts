/** The worker: Python, behind the few methods that client.ts calls. */

import { expose, transfer } from "comlink";
import type { PyodideAPI } from "pyodide";
import { boot, loadMicropip, memoryOf } from "./boot";
import type { Calls } from "./calls.gen";
import { fetchLimited, read, rest, turn } from "./host";
import { render } from "./isolation";

export type Failure = "cancelled" | "changed" | "refused" | "fault";
export type Reply = { result: unknown } | { failure: Failure; message: string };

export interface Usage {
  bytesRead: Record<number, number>; // by model
  memory: number;
}

export interface Listener {
  progress(job: number, doing: string, fraction: number): void;
  usage(usage: Usage): void;
  note(text: string): void;
  died(reason: string): void;
}

/** A piece of work for a helper. */
export type Task = Calls["take_over"]["args"];

/** How the first worker reaches the helpers. */
export interface Pool {
  /** Null if no helper was free, or if it failed. */
  handOver(ticket: number, task: Task, job: number): Promise<Uint8Array | null>;
  abandon(ticket: number): void;
}

interface Bridge {
  start(job: number, name: string, args: object): Promise<Reply>;
  cancel(job: number): void;
  bytes_read(): Usage["bytesRead"];
}

/** Parts of Pyodide that its own types leave out. */
interface Internals {
  _api: { on_fatal: (error: unknown) => void };
}

const SIGALRM = 14;

let pyodide: PyodideAPI & Internals;
let bridge: Bridge;
let listener: Listener;
let helpers: { count: number; pool: Pool } | null = null;
let nextTicket = 1;

function reportUsage(): void {
  listener.usage({ bytesRead: bridge.bytes_read(), memory: memoryOf(pyodide) });
}

/**
 * Busy Python looks for signals in a buffer, which another thread would write if memory could be shared.
 * This one looks at the clock when it is read.
 */
function alarm(seconds: number): void {
  let due = performance.now() + 1000 * seconds;
  const buffer = {
    get 0() {
      if (performance.now() < due) return 0;
      due = Infinity;
      return SIGALRM;
    },
    set 0(_) {},
  };
  pyodide.setInterruptBuffer((seconds ? buffer : undefined) as unknown as Uint8Array);
}

function handOver(task: Task, job: number) {
  const [ticket, pool] = [nextTicket++, helpers?.pool];
  return { outcome: Promise.resolve(pool?.handOver(ticket, task, job)), abandon: () => void pool?.abandon(ticket) };
}

function buffersOf(result: unknown): ArrayBuffer[] {
  const members = typeof result === "object" && result ? [result, ...Object.values(result)] : [];
  return members.filter(ArrayBuffer.isView).map((array) => array.buffer as ArrayBuffer);
}

const api = {
  /** The lock is held for as long as this worker lives, which is how the page learns of a silent death. */
  async start(lock: string, given: Listener, role: "main" | "helper"): Promise<void> {
    listener = given;
    // There are no locks on plain http, and a frame without storage is denied them. The page then has none either.
    await new Promise(
      (held) => navigator.locks?.request(lock, () => new Promise(() => held(null))).catch(held) ?? held(null),
    );
    pyodide = (await boot(["libraries", "ggufscope"])) as typeof pyodide;
    pyodide._api.on_fatal = (error) => listener.died(String(error));
    const progress = (job: number, doing: string, fraction: number) => {
      listener.progress(job, doing, fraction);
      queueMicrotask(reportUsage);
    };
    const host = {
      read,
      turn,
      alarm,
      fetch: fetchLimited,
      render,
      helpers: () => helpers?.count ?? 0,
      hand_over: handOver,
    };
    bridge = pyodide
      .pyimport("ggufscope.browser.bridge")
      .Bridge(host, progress, (text: string) => void listener.note(text), role);
    reportUsage();
  },

  async call(job: number, name: string, args: object): Promise<Reply> {
    if (name === "upgrade_gguf") await loadMicropip(pyodide);
    const reply = await bridge.start(job, name, args);
    reportUsage();
    return transfer(reply, "result" in reply ? buffersOf(reply.result) : []);
  },

  cancel(job: number): void {
    bridge.cancel(job);
  },

  meetHelpers(count: number, pool: Pool): void {
    helpers = { count, pool };
  },

  rest,
};

export type WorkerApi = typeof api;
expose(api);
