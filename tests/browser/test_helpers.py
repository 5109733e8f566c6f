"""The pool of workers that share the work on large local models."""

import gguf
import numpy as np
import pytest
from playwright.sync_api import expect
from safetensors.numpy import load_file, save_file

from tests.checks.test_values_packed import in_layers
from tests.support.command import run_json
from tests.support.conversions import normal, write_gguf
from tests.support.gguf_bytes import Tensor, write

Q8_0 = gguf.GGMLQuantizationType.Q8_0
# A worker first writes to the page's port at the end of its start.
NOTE_READS = """() => {
  const [{slice}, {postMessage}] = [Blob.prototype, MessagePort.prototype];
  Blob.prototype.slice = function (...span) { self.bytesRead += span[1] - span[0]; return slice.apply(this, span) };
  self.bytesRead = 0;
  MessagePort.prototype.postMessage = function (...sent) { self.isReady = true; return postMessage.apply(this, sent) };
}"""


def with_two_cores(new_app):
    app = new_app()
    app.page.add_init_script("Object.defineProperty(navigator, 'hardwareConcurrency', {value: 2})")
    app.visit().until("engine-ready")
    return app


def open_with_helper(app, *paths):
    held = []
    app.page.context.route("**/ggufscope.pack", lambda route: held.append(route))
    with app.page.expect_worker() as started:
        app.open(*paths)
    helper = started.value
    helper.evaluate(NOTE_READS)
    while not held:
        app.page.wait_for_timeout(50)
    held[0].continue_()
    helper.evaluate("async () => { while (!self.isReady) await new Promise(done => setTimeout(done, 50)) }")
    return helper


def test_helpers_start_for_a_large_model_share_its_picture_and_end_with_it(new_app, tmp_path):
    rows, cols, path = 8192, 8192, tmp_path / "large.gguf"
    offset = write(path, {}, [Tensor("w", (cols, rows), 1, 2 * rows * cols)])["w"]
    with path.open("r+b") as file:
        for row in range(100, rows, 1024):
            file.seek(offset + 2 * (row * cols + 4000))
            file.write(np.float16(np.nan).tobytes())
    app = with_two_cores(new_app)
    assert len(app.page.workers) == 1
    helper = open_with_helper(app, path)
    app.page.workers[0].evaluate(NOTE_READS)
    before, size = app.status_bytes("Read"), 2 * rows * cols
    app.show("w")
    expect(app.page.get_by_role("region", name="Distribution")).to_contain_text("NaN8")
    # The helper takes the statistics, and at least the first two tiles. What it failed at would be read twice.
    in_first, in_helper = (worker.evaluate("bytesRead") for worker in (app.page.workers[0], helper))
    assert in_helper >= size + size / 16 and in_first + in_helper < 2.2 * size
    assert app.status_bytes("Read") - before == pytest.approx(in_first + in_helper, abs=1000)
    magenta = (app.pixels() == [0xFF, 0x2B, 0xD6]).all(axis=2).any(axis=1)
    assert np.count_nonzero(np.diff(np.flatnonzero(magenta)) > 30) == 7  # so eight rings
    with helper.expect_event("close"):
        app.button("Close large.gguf").click()


def test_a_helper_that_is_starting_gives_way_to_a_drag_and_starts_again(new_app, tmp_path):
    write(path := tmp_path / "large.gguf", {}, [Tensor("w", (8192, 8192), 1, 2 * 8192**2)])
    app = with_two_cores(new_app)
    app.page.context.route("**/ggufscope.pack", lambda _: None)  # so that its start never ends
    with app.page.expect_worker() as started:
        app.open(path)
    app.show("w", "&rows=100:200&cols=100:200")
    with started.value.expect_event("close"), app.page.expect_worker():
        app.page.mouse.move(*app.point())
        app.page.mouse.down()
        app.page.mouse.move(*app.point(0.4, 0.4))
        app.page.mouse.up()


def test_a_helper_unpacks_what_it_scans(new_app, tmp_path):
    def change(layer, members):
        members["scales"][3, 100 + layer] = np.nan

    folder = in_layers(tmp_path, "GPTQ, desc_act", 3, 2048, 4096, change)
    path = folder / "model.safetensors"
    save_file(load_file(path) | {"large": normal(4200, 4096)}, path, {"format": "pt"})
    app = with_two_cores(new_app)
    helper = open_with_helper(app, path, folder / "config.json")
    app.go("view=checks")
    app.page.workers[0].evaluate(NOTE_READS)
    app.button("Scan the weights").click()
    expect(app.button("Scan the weights")).to_be_disabled()
    expect(app.button("Scan the weights")).to_be_enabled()
    assert app.saved_json("Save report")["findings"] == run_json("check", folder, "--deep", status=1)["findings"]
    read = [worker.evaluate("bytesRead") for worker in (app.page.workers[0], helper)]
    assert read[1] >= 2**22 and sum(read) < 1.05 * path.stat().st_size


def test_a_helper_shares_scans_and_comparisons_and_its_death_loses_nothing(new_app, tmp_path):
    paired = {f"w{i}": normal(1024, 1024) for i in range(4)}
    quant = write_gguf(tmp_path / "quant.gguf", "llama", paired, kind=Q8_0)
    errors = {
        name: np.sqrt(np.mean(np.square(gguf.dequantize(gguf.quantize(values, Q8_0), Q8_0) - values, dtype=float)))
        for name, values in paired.items()
    }
    damaged = {f"nan{i}": normal(1024, 1024) for i in range(4)}
    for row, values in enumerate(damaged.values(), 100):
        values[row, 7] = np.nan
    tensors = damaged | paired | {"large": normal(4200, 4096)}
    path = write_gguf(tmp_path / "large.gguf", "llama", tensors)
    app = with_two_cores(new_app).open(quant)
    helper = open_with_helper(app, path)

    first = app.page.workers[0]
    first.evaluate(NOTE_READS)

    def expect_shared(size):
        """An idle helper gets the first tensor, and any more by its speed. What it fails at would be read twice."""
        read = [
            worker.evaluate("(() => { const n = bytesRead; bytesRead = 0; return n })()") for worker in (first, helper)
        ]
        assert read[1] >= 2**22 and size <= sum(read) < size + 2**21

    app.go("view=compare&with=quant.gguf&pane=verify")
    app.expect_text("Tensors of the source are missing")
    app.page.wait_for_function("() => !document.querySelector('main .waiting')")
    expect_shared(4 * 2**20 * (4 + 34 / 32))

    app.go("view=compare&with=quant.gguf&pane=values")
    expect(app.page.get_by_role("listbox", name="Pairs of tensors").get_by_role("option")).to_contain_text(["%"] * 4)
    pairs = app.saved_json("Export")["tensors"]
    assert {each["a"]: each["rmse"] for each in pairs if each["a"] in errors} == pytest.approx(errors)
    assert sum(worker.evaluate("bytesRead") for worker in (first, helper)) < 2**20  # verifying has measured them

    expected, size = run_json("check", path, "--deep", status=1)["findings"], sum(x.nbytes for x in tensors.values())
    assert any("row 100" in each["message"] for each in expected)

    def scan():
        before = app.status_bytes("Read")
        app.button("Scan the weights").click()
        expect(app.button("Scan the weights")).to_be_disabled()
        expect(app.button("Scan the weights")).to_be_enabled()
        assert app.saved_json("Save report")["findings"] == expected
        assert app.status_bytes("Read") - before >= size

    app.go("view=checks")
    scan()
    expect_shared(size)
    helper.evaluate("() => { Blob.prototype.arrayBuffer = () => new Promise(() => close()) }")
    with helper.expect_event("close"):
        scan()
