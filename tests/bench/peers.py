"""Our speed beside that of the tools that people would otherwise use. Each figure is their time over ours."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import gguf
import numpy as np

import ggufscope
from sitebuild.engine import PYODIDE, pinned_wheels
from sitebuild.environment import NODE_MODULES, ROOT, SCRIPTS, WEB
from tests.support import ggml, real_files
from tests.support.page import App

TENSOR = "blk.79.ffn_down.weight"
START_STOCK = """() => new Promise((done, fail) => {
  window.stock = new Worker("stock.mjs", {type: "module"});
  stock.onerror = (event) => fail(event.message);
  stock.onmessage = () => done(performance.now());
})"""
ASK_STOCK = """(message) => new Promise((done) => {
  stock.onmessage = ({data}) => done(JSON.parse(data));
  stock.postMessage(message);
})"""
# It reads ranges of the same dropped file, so that no server's time counts against it.
PARSE_WITH_THEIRS = """async () => {
  const {gguf} = await import("./theirs.js"), [file] = document.querySelector("input").files;
  const fetch = async (_, {headers}) => {
    const [first, last] = headers.Range.match(/\\d+/g).map(Number);
    return new Response(file.slice(first, last + 1));
  };
  const start = performance.now();
  await gguf("https://example.invalid/large.gguf", {fetch});
  return performance.now() - start;
}"""


def gguf_decodes(name):
    kind = gguf.GGMLQuantizationType.__members__.get(name)
    return kind in gguf.quants._type_traits and gguf.GGML_QUANT_SIZES[kind][0] > 1


def lay_out(folder, real):
    """The peers, as a static site."""
    shutil.copytree(PYODIDE, folder / "pyodide")
    for wheel in pinned_wheels():
        shutil.copy(wheel, folder / f"{wheel.name.split('-')[0].lower()}.whl")
    for name in ("stock.mjs", "in_pyodide.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    shutil.make_archive(folder / "ours", "zip", ROOT / "pyapp", "ggufscope")
    (folder / "index.html").write_text("<!doctype html><input type=file>")
    bundle = [NODE_MODULES / ".bin" / "esbuild", "--bundle", "--format=esm", f"--outfile={folder / 'theirs.js'}"]
    subprocess.run(
        bundle,
        input=b'export {gguf} from "./node_modules/@huggingface/gguf/dist/browser/index.mjs"',
        cwd=WEB,
        check=True,
        capture_output=True,
    )
    tensors = gguf.GGUFReader(real / "all-types.gguf").tensors
    np.savez(folder / "blocks.npz", **{t.name: t.data for t in tensors if gguf_decodes(t.name)})
    with ggufscope.open(real / "large-sparse.gguf") as model:
        tensor = model.tensors[TENSOR]
    np.fromfile(real / "large-sparse.gguf", np.uint8, tensor.bytes, offset=tensor.offset).tofile(folder / "large.bin")


def in_the_browser(context, site_url, peers_url, real):
    """`context` keeps its caches on disk, and has visited both sites before."""
    app = App(context.new_page(), site_url).visit()
    app.until("engine-ready")
    app.page.wait_for_timeout(2000)  # as long as it takes to find a file and drop it
    app.open(real / "large-sparse.gguf").page.wait_for_timeout(2000)
    app.show(TENSOR)
    ready, opening, viewing = (
        app.marks("engine-ready")[0],
        app.between("open-start", "model-open"),
        app.between("view-start", "view-complete"),
    )
    app.page.close()

    page = context.new_page()
    page.goto(peers_url)
    page.set_input_files("input", real / "large-sparse.gguf")
    parsing = page.evaluate(PARSE_WITH_THEIRS)
    page.reload()
    stock_ready = page.evaluate(START_STOCK)
    files, start = ["ours.zip", "in_pyodide.py", "blocks.npz"], "sys.path += ['/', '/ours.zip']; import in_pyodide"
    types = page.evaluate(ASK_STOCK, {"files": files, "code": f"{start}; in_pyodide.each_type()"})
    decoding = 1000 * page.evaluate(ASK_STOCK, {"files": ["large.bin"], "code": "in_pyodide.large_tensor()"})
    page.close()
    ratios = {name: theirs / ours for name, (ours, theirs) in types.items()}
    return {
        **compared("Open the 20 MB header", opening, parsing, 8),
        **compared("235M weights to view-complete", viewing, decoding, 1.5),
        **compared("Engine ready on a repeat visit", ready, stock_ready, 2.5),
        "Decode in Pyodide, geometric mean: times as fast (target: 2)": geometric_mean(ratios.values()),
        "The slowest type: times as fast (target: 0.95)": min(ratios.values()),
        "Ours, geometric mean, M weights/s": geometric_mean(4096 * 1024 / 1e6 / ours for ours, _ in types.values()),
        **{f"  {name}": ratio for name, ratio in ratios.items()},
    }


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
