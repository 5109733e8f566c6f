// node precompile.mjs SOURCE.zip TARGET.zip: the same archive with each .py compiled by the site's own Python.
import { readFileSync, writeFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const [source, target] = process.argv.slice(2);
// Without the columns of each instruction, which only underline the source in a traceback: the site has no source.
const pyodide = await loadPyodide({ env: { PYTHONNODEBUGRANGES: "1" } });
pyodide.FS.writeFile("/tmp/source.zip", readFileSync(source));
pyodide.runPython(`
import marshal, zipfile
from importlib.util import MAGIC_NUMBER

with zipfile.ZipFile("/tmp/source.zip") as source, zipfile.ZipFile("/tmp/target.zip", "w") as target:
    for name in sorted(source.namelist()):
        data = source.read(name)
        if name.endswith(".py"):
            # Level 2 drops docstrings and asserts. Pyodide reads its docstrings, and our asserts should stay.
            optimize = 0 if name.startswith(("pyodide", "_pyodide", "ggufscope")) else 2
            code = compile(data, name, "exec", dont_inherit=True, optimize=optimize)
            name, data = name + "c", MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
        target.writestr(zipfile.ZipInfo(name), data)
`);
writeFileSync(target, pyodide.FS.readFile("/tmp/target.zip"));
