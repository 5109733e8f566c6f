"""What the helpers add to scanning and verifying dropped files."""

import time

import gguf
import numpy as np

from tests.support.gguf_bytes import STR, Tensor, write

ROWS, COLS, LAYERS = 4096, 4096, 12
ONE_CORE = "Object.defineProperty(navigator, 'hardwareConcurrency', {value: 1})"
START_MS = 8000  # for the helpers


def lay_out(folder):
    """A model in F16, with a tensor large enough to start the helpers, and the same in Q8_0."""
    rows = np.random.default_rng(0).normal(0, 0.02, (64, COLS)).astype(np.float32)
    sizes = {"token_embd.weight": 3 * ROWS} | {f"blk.{layer}.ffn_up.weight": ROWS for layer in range(LAYERS)}
    paths = {kind: folder / f"{kind.name}.gguf" for kind in map(gguf.GGMLQuantizationType, (8, 1))}
    for kind, path in paths.items():
        if not path.exists():
            data = gguf.quantize(rows, kind).tobytes()
            tensors = [
                Tensor(name, (COLS, size), kind.value, data * (size // len(rows))) for name, size in sizes.items()
            ]
            write(path, {"general.architecture": (STR, "llama")}, tensors)
    return list(paths.values())


def seconds(app, quant, whole):
    app.open(quant).open(whole).go("view=checks")
    app.page.wait_for_timeout(START_MS)
    start = time.perf_counter()
    app.button("Scan the weights").click()
    app.page.get_by_role("complementary", name="Weights scan").get_by_text("No fault found").wait_for()
    scanned = time.perf_counter()
    app.go(f"view=compare&with={quant.name}&pane=verify")
    app.page.get_by_role("region", name="Verification").get_by_text("Faithful to").wait_for()
    verified = time.perf_counter()
    return scanned - start, verified - scanned


def figures(new_app, folder):
    paths, times = lay_out(folder), []
    for script in (ONE_CORE, ""):
        with new_app() as app:
            app.page.evaluate(f"() => {{ {script} }}")
            times.append(seconds(app, *paths))
    figures = {}
    for work, alone, shared in zip(("Scan", "Verification"), *times, strict=True):
        figures |= {f"{work} with helpers, s": shared, f"{work}, times as fast as without": alone / shared}
    return figures
