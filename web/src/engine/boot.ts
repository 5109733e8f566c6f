/** Starting Python from the site's own engine folder. */

import type { PyodideAPI } from "pyodide";
import { releaseFolder } from "./spawn";

// Last on the path, so that a newer release that micropip installs comes first.
const LIBRARY_FOLDER = "/lib/site";
const ZIP_MEMBER = 0x04034b50;

const address = (name: string) => new URL(`engine/${name}`, releaseFolder()).href;

async function download(name: string): Promise<Response> {
  const response = await fetch(address(name)).catch(() => null);
  if (response?.ok) return response;
  throw new Error(`engine/${name} could not be loaded (${response ? `HTTP ${response.status}` : "no answer"})`);
}

/** Pyodide only logs a failure to load its WebAssembly, and then waits for ever. This rejects instead. */
function wasmFailure(): Promise<never> {
  return new Promise((_, reject) => {
    const stream = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = async (source, imports) => {
      try {
        const response = await source;
        if (!response.ok) throw new Error(`HTTP ${response.status}`);
        // Not every static server knows this media type, and streaming insists on it.
        return response.headers.get("content-type") === "application/wasm"
          ? await stream(response, imports)
          : await WebAssembly.instantiate(await response.arrayBuffer(), imports);
      } catch (error) {
        reject(new Error(`engine/pyodide.asm.wasm could not be loaded (${(error as Error).message})`));
        throw error;
      }
    };
  });
}

/** A pack is a gzipped zip whose members are stored as they are. */
async function downloadPack(name: string): Promise<ArrayBuffer> {
  const { body } = await download(`${name}.pack`);
  return new Response(body?.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
}

/** Python's zipfile takes ten times as long. */
function unpack({ FS }: PyodideAPI, zip: ArrayBuffer): void {
  const view = new DataView(zip);
  for (let at = 0; view.getUint32(at, true) === ZIP_MEMBER; ) {
    const [size, nameLength] = [view.getUint32(at + 18, true), view.getUint16(at + 26, true)];
    const path = `${LIBRARY_FOLDER}/${new TextDecoder().decode(new Uint8Array(zip, at + 30, nameLength))}`;
    const start = at + 30 + nameLength + view.getUint16(at + 28, true);
    FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    FS.writeFile(path, new Uint8Array(zip, start, size));
    at = start + size;
  }
}

/** Through a blob, since a host may redirect a large file to where the page's policy allows no script. */
async function downloadModule<Module>(name: string): Promise<Module> {
  const code = new Blob([await (await download(name)).arrayBuffer()], { type: "text/javascript" });
  const url = URL.createObjectURL(code);
  return import(url).finally(() => URL.revokeObjectURL(url));
}

async function startPyodide(): Promise<PyodideAPI> {
  type Options = NonNullable<Parameters<typeof import("pyodide").loadPyodide>[0]>;
  const [{ loadPyodide }, { default: createPyodideModule }, stdlib] = await Promise.all([
    downloadModule<typeof import("pyodide")>("pyodide.mjs"),
    downloadModule<{ default: Options["createPyodideModule"] }>("pyodide.asm.mjs"),
    downloadPack("stdlib"),
  ]);
  const stdLibURL = URL.createObjectURL(new Blob([stdlib]));
  try {
    return await Promise.race([wasmFailure(), loadPyodide({ indexURL: address(""), stdLibURL, createPyodideModule })]);
  } finally {
    URL.revokeObjectURL(stdLibURL);
  }
}

export async function boot(packNames: string[]): Promise<PyodideAPI> {
  if (typeof WebAssembly !== "object") throw new Error("WebAssembly is turned off in this browser");
  const [pyodide, ...packs] = await Promise.all([startPyodide(), ...packNames.map(downloadPack)]);
  for (const pack of packs) unpack(pyodide, pack);
  pyodide.runPython(`import sys; sys.path.append("${LIBRARY_FOLDER}")`);
  return pyodide;
}

export const memoryOf = (pyodide: PyodideAPI) =>
  (pyodide as unknown as { _module: { HEAPU8: Uint8Array } })._module.HEAPU8.length;

export async function loadMicropip(pyodide: PyodideAPI): Promise<void> {
  pyodide.unpackArchive(await (await download("micropip.zip")).arrayBuffer(), "zip", { extractDir: LIBRARY_FOLDER });
  pyodide.runPython("import importlib; importlib.invalidate_caches()");
}
