"""The page against a stand-in Hub and CDN, each on its own origin."""

import re
from collections import Counter

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.gguf_bytes import Tensor, write
from tests.support.servers import TOKEN

MATRIX = np.random.default_rng(0).normal(size=(256, 512)).astype(np.float32)


@pytest.fixture
def repo(hub, tmp_path):
    """200 MB of zeros, and past the first read ten copies of a matrix, each to be read under another fault."""
    tensors = [Tensor(f"t{i}", (512, 256), 0, (MATRIX + i).tobytes()) for i in range(10)]
    write(tmp_path / "m.gguf", {}, [Tensor("huge", (4096, 12_500), 0, 4096 * 12_500 * 4), *tensors])
    hub.add("o/r", tmp_path / "m.gguf")


def assert_right(app, i):
    row, col, value, _ = app.hover(0.6, 0.9)
    assert value == (MATRIX + i)[row, col]


def test_passing_faults_give_right_values(hub_app, hub, repo):
    hub.hub_faults["429"] = 1
    hub_app.open_link("https://huggingface.co/o/r/blob/main/m.gguf")
    hub.signature += 1
    assert_right(hub_app.show("t1"), 1)
    for i, fault in enumerate(["429", "503", "drop", "cut", "short"], 2):
        hub.faults[fault] = 2
        assert_right(hub_app.show(f"t{i}"), i)
        assert hub.faults[fault] == 0
    hub.signature += 1
    hub.bind_to_range = True
    assert_right(hub_app.show("t8"), 8)


def test_lasting_faults_give_a_message_and_can_be_retried(hub_app, hub, repo):
    hub_app.open_link("o/r")
    causes = {
        "429": "limiting requests",
        "503": "HTTP 503",
        "drop": "connection was dropped",
        "short": "wrong part",
        "ignore-range": "does not support range requests",
    }
    for i, (fault, cause) in enumerate(causes.items(), 1):
        hub.faults[fault] = 10_000
        hub_app.go(f"view=tensor&tensor=t{i}")
        hub_app.expect_error(cause)
        hub.faults = Counter()
        hub_app.until("view-complete", hub_app.button("Continue").click)
        assert_right(hub_app, i)


def test_the_token_opens_a_gated_repo_and_reaches_only_the_hub(hub_app, hub, repo):
    hub.gated.add("o/r")
    hub.bind_to_range = True  # so that requests with the token are redirected to the CDN
    hub_app.paste("o/r")
    hub_app.expect_error("o/r is gated")
    expect(hub_app.page.get_by_role("textbox", name="Hugging Face link")).to_have_value("o/r")
    assert hub_app.page.url.endswith("#model=o/r")
    hub_app.settings(token=TOKEN)
    hub_app.until("model-open", hub_app.button("Try again").click)
    expect(hub_app.page.get_by_role("textbox", name="Hugging Face link")).to_have_value("")
    hub_app.paste("https://huggingface.co/o/r/blob/main/m.gguf")
    hub_app.expect_text("Reloaded.")
    hub_app.expect_tabs("m.gguf")
    assert_right(hub_app.show("t3"), 3)
    assert_right(hub_app.open_link(f"{hub.cdn}/plain/o/r/m.gguf").show("t4"), 4)
    assert {seen.host for seen in hub.seen if TOKEN in f"{seen.path} {seen.headers}"} == {"hub"}
    kept = hub_app.page.evaluate(
        "JSON.stringify([location.href, history.state, localStorage, sessionStorage, document.cookie])"
    )
    assert TOKEN not in kept
    assert hub.url in kept


def test_any_url_works_or_says_what_its_server_lacks(app, hub, repo):
    url = f"{hub.cdn}/plain/o/r/m.gguf"
    hub.cors = False
    app.paste(url)
    app.expect_error("no CORS header")
    hub.cors, hub.faults["ignore-range"] = True, 1
    app.paste(url)
    app.expect_error("does not support range requests")
    hub.expose = False
    assert_right(app.open_link(url).show("t5"), 5)


def test_a_large_read_waits_for_a_click_that_shows_its_cost(new_app, hub, repo):
    hub_app = new_app().visit().settings(hub=hub.url)
    hub_app.open_link("o/r").show("huge", mark="first-pixels")
    button = hub_app.button(re.compile(r"Read every weight in view \(19\d\.\d MiB\)"))
    expect(button).to_be_visible()
    hub_app.expect_text("Sampled")
    assert (hub.bytes_sent() < 8 * 10**6, hub_app.marks("view-complete")) == (True, [])
    hub_app.until("view-complete", button.click)
    assert 4096 * 12_500 * 4 < hub.bytes_sent() < 4096 * 12_500 * 4 * 1.02
    assert hub_app.status_bytes("Engine memory") < 512 * 10**6


def test_opening_a_file_again_fetches_nothing_twice(hub_app, hub, repo):
    hub_app.open_link("o/r").show("t1")
    sent = hub.bytes_sent()
    hub_app.button("Close m.gguf").click()
    assert_right(hub_app.open_link("o/r").show("t1"), 1)
    assert hub.bytes_sent() == sent
