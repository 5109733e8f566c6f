"""The engine starting, failing and dying."""

import pytest
from playwright.sync_api import expect

from tests.support.reference import gguf_values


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


def test_a_dead_worker_is_restarted_with_its_models_and_view(new_app, tiny):
    app = new_app().visit()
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
    hub_app.go("model=o/gone&view=explore")
    hub_app.expect_error("o/gone was not found")
    expect(hub_app.page.get_by_role("textbox", name="Hugging Face link")).to_have_value("o/gone")
    assert hub_app.page.url.endswith("#model=o/gone&view=explore")
    hub_app.expect_tabs("tiny.gguf")
    hub_app.show("output.weight").expect_text("300 rows")
