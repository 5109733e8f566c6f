/** Running untrusted templates one at a time, in a worker that can be thrown away. Python's side is isolation.py. */

import { wrap } from "comlink";
import type { RendererApi } from "./renderer";
import { spawn } from "./spawn";
import { lastLine } from "./traceback";

const START_SECONDS = 90;
// A sound render that nobody wants any more ends sooner than a new worker would start.
const GRACE_SECONDS = 0.5;
// WebAssembly's memory never shrinks, so a worker that has grown past this is replaced.
const KEPT_MEMORY = 128 * 2 ** 20;

interface Outcome {
  ending: "answered" | "late" | "crashed" | "unstarted" | "abandoned";
  text: string; // the reply, or why there is no worker
}

const after = <T>(seconds: number, value: T) => new Promise<T>((resolve) => setTimeout(resolve, seconds * 1000, value));

class Renderer {
  readonly worker = spawn("renderer.js");
  private readonly api = wrap<RendererApi>(this.worker);
  /** Why it could not start, or null once it has. */
  readonly failure: Promise<string | null>;
  reusable = false;

  constructor(memory: number) {
    this.failure = Promise.race([
      this.api.start(memory).then(() => null, lastLine),
      after(START_SECONDS, `it was not ready after ${START_SECONDS} seconds`),
      new Promise<string>((resolve) => {
        this.worker.onerror = (event) => resolve(event.message || "renderer.js could not be loaded");
      }),
    ]);
  }

  async run(request: string, seconds: number, abandoned: Promise<void>): Promise<Outcome> {
    this.reusable = false;
    const failure = await this.failure;
    if (failure !== null) return { ending: "unstarted", text: failure };
    const result = await Promise.race([
      this.api.render(request).catch(() => "crashed" as const),
      after(seconds, "late" as const),
      abandoned.then(() => after(GRACE_SECONDS, "abandoned" as const)),
    ]);
    if (typeof result === "string") return { ending: result, text: "" };
    this.reusable = result.memory <= KEPT_MEMORY;
    return { ending: "answered", text: result.reply };
  }
}

let renderer: Renderer | null = null;
let queue: Promise<unknown> = Promise.resolve();

export function render(request: string, seconds: number, memory: number) {
  const abandoned = Promise.withResolvers<void>();
  let wanted = true;
  const outcome = queue.then(async (): Promise<Outcome> => {
    if (!wanted) return { ending: "abandoned", text: "" };
    renderer ??= new Renderer(memory);
    const ended = await renderer.run(request, seconds, abandoned.promise);
    if (!renderer.reusable) {
      renderer.worker.terminate();
      renderer = null;
    }
    return ended;
  });
  const settled = outcome.catch((error): Outcome => ({ ending: "unstarted", text: lastLine(error) }));
  queue = settled;
  const abandon = () => {
    wanted = false;
    abandoned.resolve();
  };
  return { outcome: settled, abandon };
}
