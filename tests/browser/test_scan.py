import hashlib
import json
import re

import numpy as np
from playwright.sync_api import expect

import ggufscope
from tests.checks.test_values_packed import in_layers
from tests.support.gguf_bytes import STR, Tensor, write
from tests.support.random_schemes import WEIGHT
from tests.support.tiny_models import TYPE_F16, TYPE_F32, write_shards


def examined(app, part):
    rows = app.page.get_by_role("region", name="What was examined").get_by_role("row")
    return rows.filter(has=app.page.get_by_role("rowheader", name=part))


def saved_report(app):
    app.button("Save report").click()
    with app.page.expect_download() as saved:
        app.button("JSON").click()
    app.page.keyboard.press("Escape")
    return json.loads(saved.value.path().read_text())


def scan(app, button):
    app.button(button).click()
    expect(app.button(button)).to_be_enabled()


def test_a_scan_finds_locates_hashes_and_can_be_cancelled(hub_app, hub, cases, tmp_path):
    app, path = hub_app, cases / "nan_scale.gguf"
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    hub.add("o/r", path)
    hub.hashes[path.name] = digest
    checks, findings = app.page.get_by_role("tab", name="Checks"), app.page.get_by_role("list", name="Findings")
    verdict = app.page.get_by_role("region", name="Checks", exact=True)
    app.open(path)
    expect(verdict).to_contain_text("Not checked: weights and file hash.")
    app.button("Scan the weights").click()
    expect(verdict).to_contain_text("1 error.")
    app.button("See what was examined").click()
    expect(examined(app, "Weights")).to_contain_text(re.compile("Checked.*21 of 21 tensors"))
    expect(findings).to_contain_text(re.compile("blk.0.ffn_down.weight holds 32 NaN.*row 48, column 288, in block 777"))
    expect(checks).to_contain_text("1")
    assert hub.seen == []

    app.page.get_by_label("Source on the Hub").fill("o/r")
    app.page.keyboard.press("Enter")
    expect(findings).to_contain_text("has the same SHA-256 as nan_scale.gguf in o/r")
    expect(app.page.get_by_role("region", name="SHA-256")).to_contain_text(digest)
    expect(app.page.get_by_role("grid").get_by_label(re.compile(r"^RMS 0\.0(199|200).*holds NaN"))).to_have_count(1)
    with app.page.expect_download() as saved:
        app.button("Save for llama-gguf-hash").click()
    assert len(saved.value.path().read_text().splitlines()) == 21 + 1

    # A NaN first, and then a hole in the file that takes far longer to read than the test waits.
    huge = tmp_path / "huge.gguf"
    tensors = [Tensor("first", (8,), TYPE_F32, b"\xff" * 32), Tensor("rest", (2**16, 2**19), TYPE_F16, 2**36)]
    write(huge, {"general.architecture": (STR, "unheard-of")}, tensors)
    app.open(huge)
    checks.click()
    app.button("Scan the weights").click()
    app.explore()
    checks.click()
    panel = app.page.get_by_role("complementary", name="Weights scan")
    expect(panel).to_contain_text(re.compile("about .* left"))
    expect(findings).to_contain_text("first holds 8 NaN values")
    expect(examined(app, "Weights")).to_contain_text(re.compile("Still scanning.*1 of 2 tensors"))
    assert saved_report(app)["examined"]["weights"]["state"] == "running"
    panel.get_by_role("button", name="Cancel").click()
    expect(panel).to_contain_text(re.compile("Stopped after .* of 64.0 GiB"))
    expect(findings).to_contain_text("first holds 8 NaN values")
    expect(examined(app, "Weights")).to_contain_text("In part")


def test_what_a_scan_proved_outlasts_later_scans_and_reloads(hub_app, hub, cases, tmp_path):
    app, path = hub_app, cases / "nan_scale.gguf"
    findings = app.page.get_by_role("list", name="Findings")
    hub.add("o/r", path)
    hub.hashes[path.name] = "0" * 64
    app.open_link("o/r").go("view=checks")
    app.page.get_by_label("Source on the Hub").fill("o/r")
    scan(app, re.compile("^Full scan"))
    proved = saved_report(app)
    assert [each["code"] for each in proved["findings"]] == ["non-finite-values", "source-differs"]
    scan(app, re.compile("^Scan the weights"))
    assert saved_report(app) == proved
    app.open_link("o/r").expect_text("Scanned before the reload")
    assert saved_report(app) == proved
    expect(app.page.get_by_role("region", name="SHA-256")).to_contain_text(
        hashlib.sha256(path.read_bytes()).hexdigest()
    )
    expect(app.page.get_by_role("grid").get_by_label(re.compile("holds NaN"))).to_have_count(1)

    first, second = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    first.write_bytes(first.read_bytes()[:-64] + b"\xff" * 64)
    app.open(first).go("view=checks")
    scan(app, "Scan the weights")
    expect(findings).to_contain_text("NaN")
    app.open(second)
    expect(examined(app, "Weights")).to_contain_text(re.compile("In part.*11 of 21 tensors"))
    expect(findings).to_contain_text("NaN")


def test_a_packed_matrix_is_scanned_and_drawn_by_its_real_weights(app, tmp_path):
    def change(layer, members):
        members["scales"][1, 7] = np.nan if layer == 1 else 0.03

    folder = in_layers(tmp_path, "GPTQ, 4 bits", 3, change=change)
    with ggufscope.open(folder) as model:
        rms = np.sqrt(np.square(model.values(WEIGHT), dtype=float).mean())
    app.open(*folder.iterdir()).go("view=checks")
    scan(app, re.compile("^Full scan"))
    said = "layers.1.mlp.down_proj.weight holds 128 NaN.*row 7, column 128, whose scale is nan in .*scales"
    expect(app.page.get_by_role("list", name="Findings")).to_contain_text(re.compile(said))
    expect(app.page.get_by_role("grid").get_by_label(re.compile("holds NaN"))).to_have_count(1)
    expect(app.page.get_by_role("grid").get_by_label(re.compile(f"^RMS {rms:.4g} ")).first).to_be_visible()
