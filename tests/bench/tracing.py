"""A trace beside reading the weights and beside transformers; and the memory that a large or a long one takes."""

import os
import re
from statistics import median

from sitebuild.environment import SCRIPTS
from tests.bench.editing import measured
from tests.bench.peers import compared, process

IDS = ",".join(str(300 + 7 * at) for at in range(32))
TEXT = (
    "The Eiffel Tower is in Paris, the Colosseum is in Rome, and the Brandenburg Gate is in Berlin. "
    "And the capital city of Spain is"
)
# In the page's own engine, from the dropped file.
DECODE = """
import gc, time
from ggufscope.browser.engine import Engine
from ggufscope.weights.parameters import matrix_of
[model] = next(each for each in gc.get_objects() if isinstance(each, Engine)).models.values()
start = time.perf_counter()
for matrix in (matrix_of(model, tensor) for tensor in model.tensors.values()):
    async for _ in matrix.pieces([range(matrix.rows)], range(matrix.cols), ""):
        pass
1000 * (time.perf_counter() - start)
"""
WITH_TRANSFORMERS = """
import sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
def show(name, output):
    if torch.is_tensor(output := output[0] if isinstance(output, tuple) else output):
        print(name, output.square().mean().sqrt().item(), output.abs().max().item())
for name, module in model.named_modules():
    module.register_forward_hook(lambda _, __, output, name=name: show(name, output))
with torch.no_grad():
    top = model(**tokenizer(sys.argv[2], return_tensors="pt"), use_cache=False).logits[0, -1].softmax(-1).topk(10)
print(top.values, tokenizer.convert_ids_to_tokens(top.indices))
"""


def expose_pyodide(route):
    code = route.fetch().text()
    [name] = re.findall(r"([\w$]+) as loadPyodide", code)
    exposed = f"const exposing = async (options) => (globalThis.pyodide = await {name}(options));"
    route.fulfill(body=code.replace(f"{name} as loadPyodide", "exposing as loadPyodide") + f"\n{exposed}")


def trace(app, prompt, form="Ids"):
    """Milliseconds from the click until the verdict is there."""
    app.button(form).click()
    app.page.get_by_label("Prompt", exact=True).fill(prompt)
    app.until("trace-end", app.button("Trace").click)
    app.expect_text(re.compile("steps are finite|No divergence"))
    app.page.wait_for_function("() => !document.querySelector('main .waiting')")
    return app.between("trace-start", "trace-end")


def in_the_page(new_app, real):
    with new_app() as app:
        app.page.context.route("**/pyodide.mjs", expose_pyodide)
        app.page.reload()
        app.open(real / "smol-Q4_K_M.gguf").go("view=trace")
        app.page.wait_for_timeout(5000)  # the checks of a model that has just been opened
        first = trace(app, TEXT, "Text")
        app.expect_text("after 32 tokens")
        worker = app.page.workers[0]
        turns = [
            (trace(app, TEXT, "Text"), worker.evaluate("code => pyodide.runPythonAsync(code)", DECODE))
            for _ in range(3)
        ]
    tracing, decoding = map(median, zip(*turns, strict=True))
    return {
        "Trace 32 tokens in the page / read and decode (target: at most 4)": tracing / decoding,
        "The same for the page's first trace": first / decoding,
        "Trace 32 tokens in the page, ms": tracing,
        "Read and decode in the page, ms": decoding,
    }


def on_the_command_line(real):
    if "TORCH_PYTHON" not in os.environ:
        print("The command is not timed beside transformers, since TORCH_PYTHON is not set.")
        return {}
    folder = real / "SmolLM2-135M-Instruct"
    ours, quant = (process(SCRIPTS / "ggufscope", "trace", each, TEXT) for each in (folder, real / "smol-Q4_K_M.gguf"))
    theirs = process(os.environ["TORCH_PYTHON"], "-I", "-c", WITH_TRANSFORMERS, folder, TEXT)
    return compared("trace, whole process", ours, theirs, 3) | {"trace of the Q4_K_M, ms": quant}


def megabytes(app):
    return app.status_bytes("Engine memory") / 1e6


def long_prompt(new_app, real):
    with new_app() as app:
        app.page.context.set_default_timeout(1_800_000)
        app.open(real / "smol-Q4_K_M.gguf").go("view=trace")
        seconds = trace(app, ",".join([IDS] * 64)) / 1000
        for pane in ("step&step=ffn_swiglu-20", "attention&layer=20&head=3", "lens"):
            app.go(f"view=trace&pane={pane}")
            app.page.locator(".pane :is(table, canvas)").first.wait_for()
            app.page.wait_for_function("() => !document.querySelector('main .waiting')")
        return {"Trace 2,048 tokens in the page, s": seconds, "Its engine, MB (target: under 512)": megabytes(app)}


def large_file(new_app, real):
    """Eight tokens, whose steps do not all fit the page's budget."""
    large, ids = real / "large-sparse.gguf", "1,2,3,4,5,6,7,8"
    seconds, memory = measured(None, SCRIPTS / "ggufscope", "trace", large, "--ids", ids)
    with new_app() as app:
        app.page.context.set_default_timeout(3_600_000)
        app.open(large).go("view=trace")
        return {
            "trace of the large file, s": seconds,
            "Its memory, MB (target: under 1,074)": memory,
            "The large file in the page, s": trace(app, ids) / 1000,
            "The engine after that, MB (target: under 512)": megabytes(app),
        }
