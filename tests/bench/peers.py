"""Our speed beside that of the tools that people would otherwise use. Each figure is their time over ours."""

import json
import shutil
import subprocess
import sys
import time
from statistics import geometric_mean

import gguf
import numpy as np

import ggufscope
from sitebuild.environment import SCRIPTS, WEB
from tests.bench import in_pyodide
from tests.support import ggml, real_files, stock
from tests.support.page import App

TENSOR = "blk.79.ffn_down.weight"
COMPARED = """() => {
  const text = document.querySelector("main").textContent;
  return text.includes("Faithful to") && text.includes("Identical: 61") && !document.querySelector("main .waiting");
}"""
PARSE_WITH_THEIRS = """
import {gguf} from "@huggingface/gguf";
const start = performance.now();
await gguf(process.argv[1], {allowLocalFile: true});
console.log(performance.now() - start);
"""


def gguf_decodes(name):
    kind = gguf.GGMLQuantizationType.__members__.get(name)
    return kind in gguf.quants._type_traits and gguf.GGML_QUANT_SIZES[kind][0] > 1


def lay_out(folder, real):
    """The peers, as a static site."""
    stock.lay_out(folder)
    shutil.copy(in_pyodide.__file__, folder)
    tensors = gguf.GGUFReader(real / "all-types.gguf").tensors
    np.savez(folder / "blocks.npz", **{t.name: t.data for t in tensors if gguf_decodes(t.name)})
    with ggufscope.open(real / "large-sparse.gguf") as model:
        tensor = model.tensors[TENSOR]
    np.fromfile(real / "large-sparse.gguf", np.uint8, tensor.bytes, offset=tensor.offset).tofile(folder / "large.bin")


def first_visit(new_app, real):
    """With no pause: the file is dropped once Python is ready, and the tensor is asked for once it is open."""
    with new_app() as app:
        app.open(real / "large-sparse.gguf").show(TENSOR)
        marks = ("open-start", "model-open"), ("view-start", "first-pixels"), ("view-start", "view-complete")
        return [app.between(*pair) for pair in marks]


def comparing(new_app, real, url=None):
    """Milliseconds from asking for the Values pane until it and the verdict above it are complete, on a first visit."""
    with new_app(url=url) as app:
        app.open(real / "smol-BF16.gguf").open(real / "smol-Q4_K_M.gguf")
        start = time.perf_counter()
        app.go("view=compare&with=smol-BF16.gguf&pane=values")
        app.page.wait_for_function(COMPARED, polling=50)
        return 1000 * (time.perf_counter() - start)


def in_the_browser(new_app, context, site_url, peers, peers_url, real):
    """`context` keeps its caches on disk, and has visited both sites before. `peers_url` serves the folder `peers`."""
    opening, first, viewing = first_visit(new_app, real)
    command = ["node", "--input-type=module", "-e", PARSE_WITH_THEIRS, real / "large-sparse.gguf"]
    parsing = float(subprocess.check_output(command, cwd=WEB))
    app = App(context.new_page(), site_url).visit()
    app.until("engine-ready")
    ready = app.marks("engine-ready")[0]
    app.page.close()

    (page := context.new_page()).goto(peers_url)
    stock_ready = page.evaluate(stock.START)

    def ask(call, *files):
        return page.evaluate(
            stock.ASK, {"files": files, "code": f"{stock.WITH_OURS}; import in_pyodide; in_pyodide.{call}"}
        )

    types = ask("each_type('/blocks.npz')", "ours.zip", "in_pyodide.py", "blocks.npz")
    decoding, (casts, products) = 1000 * ask("large_tensor()", "large.bin"), ask("beside_numpy()")
    page.close()
    native = json.loads(in_pyodide.each_type(peers / "blocks.npz"))
    ratios = {name: theirs / ours for name, (ours, theirs) in types.items()}
    against_native = geometric_mean(native[name][1] / ours for name, (ours, _) in types.items())
    return {
        **compared("Open the 20 MB header", opening, parsing, 12),
        **compared("235M weights to view-complete", viewing, decoding, 1.5),
        "first-pixels / view-complete (target: under 0.2)": first / viewing,
        **compared("Engine ready on a repeat visit", ready, stock_ready, 2.5),
        **compared("F16 in Pyodide", *casts, 4),
        **compared("Matrix product in Pyodide", *products, 4),
        "Decode in Pyodide, geometric mean: times as fast (target: 5)": geometric_mean(ratios.values()),
        "The slowest type: times as fast (target: 2)": min(ratios.values()),
        "Against gguf.quants in native Python: times as fast (target: 1)": against_native,
        "Ours in Pyodide, geometric mean, M weights/s": rate(ours for ours, _ in types.values()),
        "Ours natively, geometric mean, M weights/s": rate(ours for ours, _ in native.values()),
        **{f"{name} natively, M weights/s": rate(native[name][:1]) for name in ("Q4_K", "Q5_K", "Q6_K")},
        **{f"  {name}": ratio for name, ratio in ratios.items()},
    }


def rate(seconds):
    return geometric_mean(in_pyodide.ROWS * in_pyodide.ROW / 1e6 / each for each in seconds)


def compared(work, ours, theirs, target):
    return {
        f"{work}: times as fast (target: {target})": theirs / ours,
        f"{work}: ours, ms": ours,
        f"{work}: theirs, ms": theirs,
    }


def milliseconds(work):
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def process(*command, status=0):
    def run():
        assert subprocess.call(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == status, command

    return milliseconds(run)


def timed_inside(imports, work, path):
    """In a new process, from after its imports."""
    code = f"import sys, time; {imports}; t = time.perf_counter()\ntry: {work}\nfinally: print(time.perf_counter() - t)"
    return 1000 * float(subprocess.run([sys.executable, "-c", code, path], capture_output=True).stdout.split()[-1])


def on_the_command_line(real):
    large, quant = real / "large-sparse.gguf", real / "smol-Q4_K_M.gguf"
    reporting, dumping = process(SCRIPTS / "ggufscope", "report", large), process(SCRIPTS / "gguf-dump", large)
    checking = timed_inside(
        "from ggufscope.cli import main, check", "main.app(['check', sys.argv[1], '--deep'])", quant
    )
    decode = "any(gguf.dequantize(t.data, t.tensor_type) is None for t in {})"
    reading = timed_inside("import gguf", decode.format("gguf.GGUFReader(sys.argv[1]).tensors"), quant)
    decoding = timed_inside("import gguf; read = gguf.GGUFReader(sys.argv[1])", decode.format("read.tensors"), quant)
    return {
        **compared("report, whole process", reporting, dumping, 15),
        **compared("check --deep", checking, reading, 4),
        "check --deep, against their decoding alone: times as fast": decoding / checking,
        "Native ggml, geometric mean, M weights/s": native_rate(real),
    }


def verifying(real, folder):
    """Whole processes, against the checkpoint."""
    source, command = real / "SmolLM2-135M-Instruct", SCRIPTS / "ggufscope"
    quants = [real / f"smol-{kind}.gguf" for kind in ("Q4_K_M", "Q8_0", "IQ3_M")]
    for kind in ("Q6_K", "Q5_K_M", "Q3_K_M"):
        if not (made := folder / f"smol-{kind}.gguf").exists():
            real_files.llama("quantize", real / "smol-BF16.gguf", made, kind)
        quants.append(made)
    comparing = process(command, "diff", quants[0], source, status=1)
    one, six = (process(command, "verify", *models, "--source", source) for models in (quants[:1], quants))
    return {
        "verify one quant, ms": one,
        "verify / diff (target: at most 1.3)": one / comparing,
        "verify six quants / one (target: at most 4)": six / one,
    }


def native_rate(real):
    rates = []
    for tensor in (t for t in gguf.GGUFReader(real / "all-types.gguf").tensors if gguf_decodes(t.name)):
        rows = np.array(tensor.data)  # small, so that its values stay in the processor's cache, as a chunk of ours does
        best = min(milliseconds(lambda: ggml.dequantize(rows, tensor.tensor_type)) for _ in range(50))  # noqa: B023
        rates.append(tensor.n_elements / 1000 / best)
    return geometric_mean(rates)
