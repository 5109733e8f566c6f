/** Starting Python from the site's own engine folder. */

import type { PyodideAPI } from "pyodide";

// Last on the path, so that a newer release that micropip installs comes first.
const LIBRARY_FOLDER = "/lib/site";

const address = (name: string) => new URL(`engine/${name}`, location.href).href;

async function download(name: string): Promise<ArrayBuffer> {
  const response = await fetch(address(name)).catch(() => null);
  if (response?.ok) return response.arrayBuffer();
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

async function startPyodide(): Promise<PyodideAPI> {
  const [{ loadPyodide }, stdlib] = await Promise.all([
    import(address("pyodide.mjs")) as Promise<typeof import("pyodide")>,
    download("python_stdlib.zip"),
  ]);
  const stdLibURL = URL.createObjectURL(new Blob([stdlib]));
  try {
    return await Promise.race([wasmFailure(), loadPyodide({ indexURL: address(""), stdLibURL })]);
  } finally {
    URL.revokeObjectURL(stdLibURL);
  }
}

export async function boot(archiveNames: string[]): Promise<PyodideAPI> {
  if (typeof WebAssembly !== "object") throw new Error("WebAssembly is turned off in this browser");
  const [pyodide, ...archives] = await Promise.all([startPyodide(), ...archiveNames.map(download)]);
  for (const archive of archives) pyodide.unpackArchive(archive, "zip", { extractDir: LIBRARY_FOLDER });
  pyodide.runPython(`import sys; sys.path.append("${LIBRARY_FOLDER}")`);
  return pyodide;
}

export const memoryOf = (pyodide: PyodideAPI) =>
  (pyodide as unknown as { _module: { HEAPU8: Uint8Array } })._module.HEAPU8.length;

export async function loadMicropip(pyodide: PyodideAPI): Promise<void> {
  pyodide.unpackArchive(await download("micropip.zip"), "zip", { extractDir: LIBRARY_FOLDER });
  pyodide.runPython("import importlib; importlib.invalidate_caches()");
}
