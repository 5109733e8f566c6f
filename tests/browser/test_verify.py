import re

import pytest
from playwright.sync_api import expect

from tests.support import planting
from tests.support.command import run_json


def test_the_verdict_heads_the_comparison_and_a_point_opens_that_of_its_quant(app, synthetic, tmp_path):
    swap = planting.tensors("blk.4.ffn_down", planting.rows_swapped(1, 2))
    paths = [planting.plant(synthetic / "m-Q8_0.gguf", tmp_path / "bad-Q8_0.gguf", swap), synthetic / "m-Q4_K_M.gguf"]
    for path in (synthetic / "m-BF16.gguf", *paths):
        app.open(path)
    app.go("view=compare&with=m-BF16.gguf")
    bad, sound = run_json("verify", *paths, "--source", synthetic / "m-BF16.gguf", status=1)["models"]
    band, error = app.page.get_by_role("region", name="Verification"), f"{100 * sound['error']:.3g}%"
    expect(band).to_contain_text(f"Faithful to m-BF16.gguf. Its error is {error}.")

    app.button("Details").click()
    rows = app.page.get_by_role("table", name="Quants").get_by_role("row")
    expect(rows).to_contain_text(["Model", re.compile(f"m-Q4_K_M.*faithful{error}"), re.compile("bad-Q8_0.*wrong0")])
    points = app.page.get_by_role("figure", name="Error against size").get_by_role("button")
    larger, smaller = (points.filter(has_text=quant).bounding_box() for quant in ("Q8_0", "Q4_K_M"))
    assert smaller["x"] < larger["x"] and smaller["y"] < larger["y"]  # and so higher

    points.filter(has_text="Q8_0").click()
    expect(band).to_contain_text(bad["findings"][0]["message"])
    app.button("Export").click()
    with app.page.expect_download() as saved:
        app.button("Markdown").click()
    assert f"| faithful | {error} |" in saved.value.path().read_text()
    app.button("Show the weight").click()
    expect(app.page).to_have_url(re.compile("view=tensor.*blk.4.ffn_down"))


def test_a_remote_source_is_read_only_when_asked_and_sibling_quants_get_no_verdict(hub_app, hub, synthetic):
    app = hub_app
    hub.add("o/base", *(synthetic / "checkpoint").iterdir())
    app.open(synthetic / "m-Q4_0.gguf").open(synthetic / "m-Q4_K_M.gguf").open_link("o/base")
    app.go("view=compare&with=m-Q4_0.gguf&pane=verify")
    band = app.page.get_by_role("region", name="Verification")
    expect(band).to_contain_text(re.compile("Unverified.*The values have not been read"))
    app.button(re.compile(r"Verify every value \(downloads")).click()
    expect(band).to_contain_text("Faithful to base.")

    app.page.get_by_role("navigation").get_by_role("button", name="m-Q4_0.gguf", exact=True).click()
    app.go("view=compare&with=m-Q4_K_M.gguf&pane=verify")
    expect(app.page.get_by_role("group", name="Verdict")).to_contain_text("They differ")
    expect(band).to_have_count(0)


@pytest.mark.parametrize("names", [("m-BF16.gguf", "m-Q4_K_M.gguf"), ("m-Q4_K_M.gguf", "m-BF16.gguf")])
def test_the_values_that_come_from_the_verifying_pass_are_those_of_diff(app, synthetic, names):
    a, b = (synthetic / name for name in names)
    app.open(b).open(a).go(f"view=compare&with={b.name}&pane=values")
    app.expect_text("Faithful to")
    app.page.wait_for_function("() => !document.querySelector('main .waiting')")
    found, expected = app.saved_json("Export")["tensors"], run_json("diff", a, b, status=1)["tensors"]
    assert len(found) == len(expected) == 272
    for own, other in zip(found, expected, strict=True):
        assert own == {key: pytest.approx(value) if isinstance(value, float) else value for key, value in other.items()}
