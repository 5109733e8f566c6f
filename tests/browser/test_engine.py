"""The engine starting, failing and dying."""

import numpy as np
import pytest

from tests.support.gguf_bytes import Tensor, write
from tests.support.reference import gguf_values

# A worker first writes to the page's port at the end of its start.
NOTE_READS = """() => {
  const [{slice}, {postMessage}] = [Blob.prototype, MessagePort.prototype];
  Blob.prototype.slice = function (...span) { self.hasRead = true; return slice.apply(this, span) };
  MessagePort.prototype.postMessage = function (...sent) { self.isReady = true; return postMessage.apply(this, sent) };
}"""


def test_a_file_given_before_python_is_ready_opens_when_it_is(new_app, tiny):
    app, held = new_app(), []
    app.page.context.route("**/libraries.pack", lambda route: held.append(route))
    app.visit("#view=tensor&tensor=output.weight").pick(tiny)
    app.expect_text("tiny.gguf will open as soon as Python is ready")
    while not held:
        app.page.wait_for_timeout(50)
    assert app.marks("engine-ready") == []
    held[0].continue_()
    app.until("view-complete")
    app.expect_text("300 rows × 256 columns")


@pytest.mark.parametrize("file", ["worker.js", "pyodide.asm.wasm", "stdlib.pack", "libraries.pack", "pyodide.asm.mjs"])
def test_a_failed_start_names_its_cause_and_can_be_tried_again(new_app, tiny, file):
    app = new_app()
    app.page.context.route(f"**/{file}", lambda route: route.fulfill(status=404))
    app.visit().drop(tiny)
    app.expect_error(file)
    app.page.context.unroute_all()
    app.until("model-open", app.button("Try again").click)


def test_a_dead_worker_is_restarted_with_its_models_and_view(app, tiny):
    app.open_link("./sample.gguf").open(tiny).show("output.weight")
    app.until("view-complete", lambda: app.page.workers[0].evaluate("setTimeout(close)"))
    app.expect_text("Python stopped")
    row, col, value, _ = app.hover()
    assert value == gguf_values(tiny, "output.weight")[row, col]
    app.button("sample.gguf").click()
    app.expect_text("Synthetic sample")


def test_bad_input_leaves_the_open_models_open(hub_app, tiny, cases):
    hub_app.open(tiny).drop(cases / "pointer.gguf")
    hub_app.expect_error("Git LFS pointer")
    hub_app.paste("o/none")
    hub_app.expect_error("o/none was not found")
    hub_app.paste("not a link")
    hub_app.expect_error("is not a link to a model")
    hub_app.paste("/home/me/m.gguf")
    hub_app.expect_error("looks like a path on your computer")
    hub_app.expect_tabs("tiny.gguf")
    hub_app.show("output.weight").expect_text("300 rows")


def with_two_cores(new_app):
    app = new_app()
    app.page.add_init_script("Object.defineProperty(navigator, 'hardwareConcurrency', {value: 2})")
    app.visit().until("engine-ready")
    return app


def test_helpers_start_for_a_large_model_share_its_picture_and_end_with_it(new_app, tmp_path):
    rows, cols, path = 8192, 8192, tmp_path / "large.gguf"
    offset = write(path, {}, [Tensor("w", (cols, rows), 1, 2 * rows * cols)])["w"]
    with path.open("r+b") as file:
        for row in range(100, rows, 1024):
            file.seek(offset + 2 * (row * cols + 4000))
            file.write(np.float16(np.nan).tobytes())
    app = with_two_cores(new_app)
    assert len(app.page.workers) == 1
    held = []
    app.page.context.route("**/ggufscope.pack", lambda route: held.append(route))
    with app.page.expect_worker() as started:
        app.open(path)
    helper = started.value
    helper.evaluate(NOTE_READS)
    while not held:
        app.page.wait_for_timeout(50)
    held[0].continue_()
    helper.evaluate("async () => { while (!self.isReady) await new Promise(done => setTimeout(done, 50)) }")
    app.show("w")
    assert helper.evaluate("self.hasRead")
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
