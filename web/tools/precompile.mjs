// node precompile.mjs SOURCE.zip TARGET.zip: the same archive with each .py compiled by the site's own Python.
import { readFileSync, writeFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const [source, target] = process.argv.slice(2);
// Without the columns of each instruction, which only underline the source in a traceback: the site has no source.
const pyodide = await loadPyodide({ env: { PYTHONNODEBUGRANGES: "1" } });
pyodide.FS.writeFile("/tmp/source.zip", readFileSync(source));
pyodide.runPython(`
import ast, marshal, zipfile
from importlib.util import MAGIC_NUMBER

def lightened(tree):
    """Making dataclasses is most of the time of our imports. Without a docstring each writes one, and what
    frozen=True adds to hashing only guards against mistakes, which mypy and the native tests catch."""
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.decorator_list):
        if ast.get_docstring(node) is None:
            node.body.insert(0, ast.Expr(ast.Constant(node.name)))
        for call in (each for each in node.decorator_list if ast.unparse(each).startswith("dataclass(")):
            options = {each.arg: each for each in call.keywords}
            if "frozen" in options:
                options["frozen"].arg, options["frozen"].value = "unsafe_hash", ast.Constant("eq" not in options)
    return ast.fix_missing_locations(tree)

with zipfile.ZipFile("/tmp/source.zip") as source, zipfile.ZipFile("/tmp/target.zip", "w") as target:
    for name in sorted(source.namelist()):
        data = source.read(name)
        if name.endswith(".py"):
            # Level 2 drops docstrings and asserts. Pyodide reads its docstrings, and our asserts should stay.
            optimize = 0 if name.startswith(("pyodide", "_pyodide", "ggufscope")) else 2
            tree = lightened(ast.parse(data)) if name.startswith("ggufscope") else data
            code = compile(tree, name, "exec", dont_inherit=True, optimize=optimize)
            name, data = name + "c", MAGIC_NUMBER + bytes(12) + marshal.dumps(code)
        target.writestr(zipfile.ZipInfo(name), data)
`);
writeFileSync(target, pyodide.FS.readFile("/tmp/target.zip"));
