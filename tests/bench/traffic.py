"""What the page fetches, and the memory that it keeps."""

import gzip
from functools import partial
from urllib.parse import urlsplit

from sitebuild.tasks import SITE
from tests.support import servers

DELAY = 0.3


def first_visit(new_app):
    """All that has been asked for by the time that the engine is ready."""
    paths = set()
    with new_app(on_request=lambda request: paths.add(urlsplit(request.url).path)):
        files = [SITE / (path.removeprefix("/site/") or "index.html") for path in paths if path.startswith("/site/")]
    return {"First visit, gzipped, MB (target: under 10)": sum(len(gzip.compress(f.read_bytes())) for f in files) / 1e6}


def round_trips(requests):
    """Requests that wait side by side count as one."""
    count, answered = 0, 0
    for time in sorted(request.time for request in requests):
        if time >= answered:
            count, answered = count + 1, time + DELAY
    return count


def through_the_hub(new_app, real):
    figures = {}
    for name, tensor in (
        ("smol-Q4_K_M.gguf", "blk.4.ffn_down.weight"),
        ("large-sparse.gguf", "blk.79.ffn_down.weight"),
    ):
        hub = servers.Hub()
        hub.add("o/r", real / name)
        hub.delay = hub.own_delay = DELAY
        with new_app() as app:
            app.settings(hub=hub.url)
            steps = {
                "open": partial(app.open_link, f"o/r/{name}"),
                "first picture": partial(app.show, tensor, mark="first-pixels"),
            }
            for step, work in steps.items():
                hub.seen.clear()
                work()
                figures[f"{name}, {step}: requests"] = len(hub.seen)
                figures[f"{name}, {step}: round trips"] = round_trips(hub.seen)
                figures[f"{name}, {step}: MB"] = hub.bytes_sent() / 1e6
        hub.close()
    return figures


def twenty_models(new_app, real):
    """Each is opened, drawn and closed."""
    sizes = []
    with new_app() as app:
        session = app.page.context.new_cdp_session(app.page)
        for _ in range(20):
            app.open(real / "smol-Q4_K_M.gguf").show("blk.4.ffn_down.weight")
            engine = app.status_bytes("Engine memory")
            app.button("Close smol-Q4_K_M.gguf").click()
            session.send("HeapProfiler.collectGarbage")
            page = session.send("Runtime.getHeapUsage")
            sizes.append((engine / 2**20, (page["usedSize"] + page["backingStorageSize"]) / 2**20))
    return {
        f"{whose} after {count} models, MiB": sizes[count - 1][at]
        for at, whose in enumerate(("Engine", "Page"))
        for count in (5, 20)
    }
