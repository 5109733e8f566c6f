import hashlib
import re

from playwright.sync_api import expect

from tests.support.gguf_bytes import STR, Tensor, write
from tests.support.tiny_models import TYPE_F16, TYPE_F32


def test_a_scan_finds_locates_hashes_and_can_be_cancelled(hub_app, hub, cases, tmp_path):
    app, path = hub_app, cases / "nan_scale.gguf"
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    hub.add("o/r", path)
    hub.hashes[path.name] = digest
    checks, findings = app.page.get_by_role("tab", name="Checks"), app.page.get_by_role("list", name="Findings")
    app.open(path)
    checks.click()
    app.button("Scan the weights").click()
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
    panel.get_by_role("button", name="Cancel").click()
    expect(panel).to_contain_text(re.compile("Stopped after .* of 64.0 GiB"))
    expect(findings).to_contain_text("first holds 8 NaN values")
