// A worker with Pyodide, numpy and gguf as they are published. It answers each line of Python with its value.
import { loadPyodide } from "./pyodide/pyodide.mjs";

const bytesOf = async (path) => new Uint8Array(await (await fetch(path)).arrayBuffer());
const [pyodide, ...wheels] = await Promise.all([loadPyodide(), ...["numpy", "gguf", "pyyaml"].map((name) => bytesOf(`${name}.whl`))]);
for (const wheel of wheels) pyodide.unpackArchive(wheel, "zip", { extractDir: "/wheels" });
pyodide.runPython("import sys; sys.path.append('/wheels'); import numpy, gguf");

self.onmessage = async ({ data: { files, code } }) => {
  for (const name of files) pyodide.FS.writeFile(`/${name}`, await bytesOf(name));
  postMessage(await pyodide.runPythonAsync(code).catch(({ message }) => ({ failure: message })));
};
postMessage("ready");
