"""The pictures in docs/images, from the built site and the real files: `python -m tests.support.screenshots [NAME...]`.

Each function sets the scene of the picture that has its name.
"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from sitebuild.environment import ROOT
from tests.support import planting, real_files, servers
from tests.support.checkpoint_shapes import write_gemma4
from tests.support.gguf_bytes import BOOL, U64
from tests.support.page import App, launch

QUANT, CHECKPOINT = "smol-Q4_K_M.gguf", "SmolLM2-135M-Instruct"
WEIGHT = "blk.4.ffn_down.weight"
PROMPT = "The Eiffel Tower is in Paris, and the Colosseum is in"


def rest(app):
    for _ in range(3):  # for what starts when something else has ended
        app.page.wait_for_timeout(700)
        app.page.wait_for_function("() => !document.querySelector('main .waiting')")


def trace(app, real, folder):
    wrong_base = planting.key("llama.rope.freq_base", lambda _: 10_000.0)
    app.open(real / CHECKPOINT).open(planting.plant(real / QUANT, folder / "converted-Q4_K_M.gguf", wrong_base))
    app.go("view=trace&against=model.safetensors")
    app.page.get_by_label("Prompt", exact=True).fill(PROMPT)
    app.until("trace-end", app.button("Trace").click)
    app.page.mouse.move(0, 0)


def lens(app, real, _):
    app.open(real / QUANT).go("view=trace&pane=lens")
    app.page.get_by_label("Prompt", exact=True).fill(PROMPT)
    app.until("trace-end", app.button("Trace").click)
    app.page.mouse.move(0, 0)


def tensor(app, real, _):
    app.open(real / QUANT).show(WEIGHT, "&rows=177:251&cols=1016:1125&at=212,1078")
    rest(app)
    app.hover(62.5 / 109, 35.5 / 74)


def overview(app, _, folder):
    app.open(write_gemma4(folder / "gemma")).button("Shape").first.click()
    app.page.mouse.move(0, 0)


def explore(app, real, _):
    app.open(real / QUANT).go(f"view=explore&tensor={WEIGHT}")


def checks(app, real, folder):
    (folder / QUANT).write_bytes((real / QUANT).read_bytes()[:70_000_000])
    app.open(folder / QUANT).go("view=checks")


def compare(app, real, _):
    app.open(real / "smol-BF16.gguf").open(real / QUANT)
    app.go("view=compare&pane=slice&tensor=blk.15.ffn_down.weight&rows=490:526&cols=336:441&at=505,391")


def edit(app, real, folder):
    faults = {"llama.context_length": (U64, 8192), "tokenizer.ggml.add_eos_token": (BOOL, True)}
    bugs = planting.without("tokenizer.ggml.pre"), planting.key("tokenizer.ggml.eos_token_id", lambda _: 51)
    app.open(planting.plant(real / QUANT, folder / QUANT, *bugs, lambda keys, _: keys.update(faults))).go("view=checks")
    rest(app)
    app.button("Fix").first.click()
    app.button("Command").click()
    app.page.mouse.move(0, 0)


def run(app, real, _):
    app.open(real / "large-sparse.gguf").go("view=run&ctx=32K&vram=24G&ram=64G")


def tokenizer(app, real, folder):
    wrong = planting.key("tokenizer.ggml.pre", lambda _: "falcon")
    app.open(real / CHECKPOINT).open(planting.plant(real / QUANT, folder / "converted.gguf", wrong))
    app.go("view=tokenizer")


def verify(app, real, folder):
    app.open(real / CHECKPOINT).open(real / "smol-imatrix.gguf")
    for kind in ("Q2_K", "Q5_K_M"):
        real_files.llama("quantize", real / "smol-BF16.gguf", folder / f"{kind}.gguf", kind)
    for kind in ("Q8_0", "IQ3_M"):
        planting.plant(real / f"smol-{kind}.gguf", folder / f"{kind}.gguf")
    bugs = planting.tensors(WEIGHT, planting.rows_swapped(1, 2)), planting.swap("blk.7.ffn_gate", "blk.7.ffn_up")
    planting.plant(real / QUANT, folder / "Q4_K_M.gguf", *bugs)
    for kind in ("Q2_K", "Q8_0", "IQ3_M", "Q5_K_M", "Q4_K_M"):
        app.open(folder / f"{kind}.gguf")
    app.go("view=compare&with=model.safetensors&pane=verify")


SCENES = [trace, lens, tensor, overview, explore, checks, compare, edit, run, tokenizer, verify]
DARK = [trace, tensor, compare]
HEIGHTS = {checks: 860, run: 860, tokenizer: 620, verify: 760}


def main(names):
    real = real_files.folder()
    with sync_playwright() as playwright, servers.static_server(ROOT / "dist") as server:
        browser = launch(playwright)
        for scene in (each for each in SCENES if each.__name__ in names or not names):
            look = {"viewport": {"width": 1440, "height": HEIGHTS.get(scene, 900)}}
            look |= {"color_scheme": "dark" if scene in DARK else "light"}
            with browser.new_context(service_workers="block", **look) as context, tempfile.TemporaryDirectory() as tmp:
                context.set_default_timeout(300_000)
                scene(app := App(context.new_page(), f"{server.url}/site/").visit(), real, Path(tmp))
                rest(app)
                app.page.screenshot(path=ROOT / "docs" / "images" / f"{scene.__name__}.png")


if __name__ == "__main__":
    main(sys.argv[1:])
