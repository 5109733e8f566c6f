/** The disposable worker that renders chat templates. isolation.ts starts and ends it. */

import { expose } from "comlink";
import { boot, memoryOf } from "./boot";

let render: (request: string) => { reply: string; memory: number };

/** Pyodide fixes its maximum at 4 GiB. A refusal to grow reaches Python as a MemoryError. */
function capMemory(most: number): void {
  const grow = WebAssembly.Memory.prototype.grow;
  WebAssembly.Memory.prototype.grow = function (pages) {
    if (this.buffer.byteLength + pages * 65536 > most) throw new RangeError("past the limit on memory");
    return grow.call(this, pages);
  };
}

const api = {
  async start(memory: number): Promise<void> {
    capMemory(memory);
    const pyodide = await boot(["jinja"]);
    const answer = pyodide.pyimport("chat_sandbox").answer;
    render = (request) => ({ reply: answer(request), memory: memoryOf(pyodide) });
  },

  render: (request: string) => render(request),
};

export type RendererApi = typeof api;
expose(api);
