"""`python build.py bench [PART...]`: the figures of docs/performance.md, as medians of interleaved runs."""

import contextlib
import functools
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import expect, sync_playwright

import ggufscope
from sitebuild.tasks import chromium_on_path
from tests.bench import editing, peers, pool, schemes, tokenizing, tracing, traffic
from tests.bench.peers import TENSOR
from tests.support import real_files, servers
from tests.support.forged import FORGED, write_forged
from tests.support.page import QUIET, App, launch
from tests.support.tiny_models import write_many_tensors

RUNS = int(os.environ.get("GGUFSCOPE_BENCH_RUNS", 3))
VIEWPORT = {"width": 1440, "height": 900}
WATCH_TASKS = """() => {
  window.longTasks = [];
  new PerformanceObserver(list => longTasks.push(...list.getEntries().map(task => task.duration)))
    .observe({type: "longtask"});
}"""
# From the pointer's move to its value in the tooltip, timed in the page.
HOVER = """([x, y]) => new Promise(done => {
  const start = performance.now(), tip = () => document.querySelector("[role=tooltip]")?.textContent ?? "";
  const before = tip();
  new MutationObserver((_, observer) => {
    if (tip() === before || !tip().includes("=")) return;
    observer.disconnect();
    done(performance.now() - start);
  }).observe(document.body, {subtree: true, childList: true, characterData: true});
  document.elementFromPoint(x, y).dispatchEvent(new PointerEvent("pointermove", {clientX: x, clientY: y}));
})"""


def drag_about(app):
    """The main-thread tasks over 50 ms during four long drags."""
    # Playwright finds an element, and describes the page for a failing `expect`, on the main thread that we watch.
    middle, targets = app.point(), [app.point(*at) for at in ((0.1, 0.1), (0.9, 0.2), (0.8, 0.6), (0.2, 0.9))]
    app.page.evaluate(WATCH_TASKS)
    for target in targets:
        app.page.mouse.move(*middle)
        app.page.mouse.down()
        app.page.mouse.move(*target, steps=30)
        app.page.mouse.up()
    app.page.wait_for_function("() => /Exact|Every weight shown/.test(document.querySelector('.stage').textContent)")
    app.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return app.page.evaluate("longTasks.splice(0)")


def large_tensor(app, real):
    app.open(real / "large-sparse.gguf").show(TENSOR, mark="first-pixels")
    hovers = [app.page.evaluate(HOVER, app.point(0.1 + i / 12, 0.5)) for i in range(8)]
    during = not app.marks("view-complete")
    app.until("view-complete")
    first, whole = (app.between("view-start", mark) for mark in ("first-pixels", "view-complete"))
    app.button("Go to largest").wait_for(timeout=300_000)
    measured = app.page.evaluate("performance.now()") - app.marks("view-complete")[-1]
    app.zoom(2)
    tasks = drag_about(app)
    return {
        "first-pixels, ms": first,
        "view-complete, ms": whole,
        "Hover while refining, ms": median(hovers) if during else float("nan"),
        "Statistics / view-complete": measured / whole,
        "Main-thread tasks over 50 ms while panning (target: 0)": len(tasks),
        "The longest of those, ms": max(tasks, default=0),
        "Engine memory, MiB": app.status_bytes("Engine memory") / 2**20,
    }


def many_tensors(new_app, folder):
    figures = []
    for count in (125_000, 500_000):
        if not (folder / str(count)).exists():
            write_many_tensors(folder / str(count), count)
        with new_app() as app:
            idle = app.open_link("./sample.gguf").status_bytes("Engine memory")
            app.open(folder / str(count))
            figures.append((app.between("open-start", "model-open"), app.status_bytes("Engine memory") - idle))
    (short, small), (long, large) = figures
    return {
        "Open 500,000 tensors, ms": long,
        "Time for 4 times the tensors": long / short,
        "Memory for 500,000 tensors, MiB": large / 2**20,
        "Memory for 4 times the tensors": large / small,
    }


def forged(app, folder):
    native, in_page = [], []
    app.button("Close large-sparse.gguf").click()
    for name, (_, _, said) in FORGED.items():
        path, start = write_forged(folder, name), time.perf_counter()
        with contextlib.suppress(ggufscope.Error):
            ggufscope.open(path).close()
        native.append(time.perf_counter() - start)
        start = time.perf_counter()
        app.drop(path)
        app.page.get_by_role("alert").filter(has_text=name).filter(has_text=said).wait_for()
        in_page.append(time.perf_counter() - start)
    return {"Slowest forged file, ms": 1000 * max(native), "Slowest forged file in the page, ms": 1000 * max(in_page)}


def main():
    real = real_files.folder()
    expect.set_options(timeout=120_000)
    with contextlib.ExitStack() as stack:
        playwright, tmp = (
            stack.enter_context(sync_playwright()),
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
        )
        site_url = f"{stack.enter_context(servers.static_server('dist')).url}/site/"
        browser = launch(playwright)

        @contextlib.contextmanager
        def new_app(on_request=None, url=None, **options):
            with browser.new_context(viewport=VIEWPORT, service_workers="block", **options) as context:
                context.set_default_timeout(120_000)
                if on_request:
                    context.on("request", on_request)
                app = App(context.new_page(), url or site_url).visit()
                app.until("engine-ready")
                yield app

        @functools.cache
        def visited():
            """A profile on disk, where the browser keeps files and compiled code between visits."""
            peers.lay_out(tmp / "peers", real)
            options = {"executable_path": chromium_on_path(), "args": QUIET, "viewport": VIEWPORT}
            context = stack.enter_context(playwright.chromium.launch_persistent_context(tmp / "profile", **options))
            context.set_default_timeout(120_000)
            given = (
                context,
                site_url,
                tmp / "peers",
                stack.enter_context(servers.static_server(tmp / "peers")).url,
                real,
            )
            peers.in_the_browser(new_app, *given)
            return given

        def comparing():
            figures = {"Compare BF16 with Q4_K_M, ms": (now := peers.comparing(new_app, real))}
            if other := os.environ.get("GGUFSCOPE_BENCH_BESIDE"):
                with servers.static_server(other) as server:
                    before = peers.comparing(new_app, real, f"{server.url}/")
                figures |= {"The other build, ms": before, "Times as fast as that (target: 2.5)": before / now}
            return figures

        def tensors():
            with new_app() as app:
                figures = {"Engine ready on a first visit, ms": app.marks("engine-ready")[0]} | large_tensor(app, real)
            with new_app(device_scale_factor=2) as app:
                tasks = drag_about(app.open(real / "large-sparse.gguf").show(TENSOR, "&rows=2000:4048&cols=9000:11800"))
                figures["Tasks over 50 ms while panning at pixel ratio 2"] = len(tasks)
                return figures | forged(app, tmp)

        parts = {
            "peers": lambda: peers.in_the_browser(new_app, *visited()),
            "compare": comparing,
            "schemes": lambda: schemes.figures(visited()[0], visited()[3], tmp / "peers", real),
            "commands": lambda: peers.on_the_command_line(real),
            "verify": lambda: peers.verifying(real, tmp),
            "edit": lambda: editing.figures(real, tmp),
            "traffic": lambda: traffic.first_visit(new_app) | traffic.through_the_hub(new_app, real),
            "memory": lambda: traffic.twenty_models(new_app, real),
            "tensors": tensors,
            "pool": lambda: pool.figures(new_app, tmp),
            "headers": lambda: many_tensors(new_app, tmp),
            "tokenizer": lambda: tokenizing.figures(new_app, real, tmp),
            "trace": lambda: tracing.in_the_page(new_app, real) | tracing.on_the_command_line(real),
        }
        only_by_name = {
            "trace-long": lambda: tracing.long_prompt(new_app, real),
            "trace-large": lambda: tracing.large_file(new_app, real),
        }
        chosen = [(parts | only_by_name)[name] for name in sys.argv[1:] or parts]
        runs = [{name: figure for part in chosen for name, figure in part().items()} for _ in range(RUNS)]
        print(f"Chromium {browser.version}; median (least to greatest) of {RUNS} runs")
    for name in runs[0]:
        values = [run[name] for run in runs]
        print(f"{name:66} {median(values):9.4g}  ({min(values):.4g} to {max(values):.4g})")


main()
