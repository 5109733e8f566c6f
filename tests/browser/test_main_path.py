"""From a file or a link to the value of one weight."""

import re

import gguf
import numpy as np
from playwright.sync_api import expect

from tests.support.command import serving
from tests.support.reference import assert_same_bits, ggml_values, gguf_values
from tests.support.synthetic_files import GGUF_DECODES

TENSOR = "blk.4.ffn_down.weight"
MOST_READ = 3.5 * 2**20  # for a header and that tensor; looking for the header's end takes 3 MiB


def assert_hover_finds(app, expected):
    for place in [(0.1, 0.2), (0.52, 0.47), (0.93, 0.6)]:
        row, col, value, _ = app.hover(*place)
        assert value == expected[row, col]


def test_a_dropped_file_shows_ggufs_values_and_causes_no_other_request(new_app, synthetic):
    app, requests = new_app(), []
    app.page.context.on("request", lambda request: requests.append(request.url))
    app.visit().open(synthetic / "m-Q4_K_M.gguf").explore()
    app.row("blk.4").click()
    expect(app.row("ffn_down.weight")).to_have_text(re.compile(r"288 × 768\s*Q4_K\s*122 KiB"))
    app.until("view-complete", app.row("ffn_down.weight").dblclick)
    app.zoom(4, 0.7, 0.4)
    expected = gguf_values(synthetic / "m-Q4_K_M.gguf", TENSOR)
    assert_hover_finds(app, expected)

    row, col, value, text = app.hover()
    code, filled = re.search(r"q = (\d+)\s+(.*)", text).groups()
    assert f"× {code} −" in filled
    assert np.isclose(eval(filled.replace("×", "*").replace("−", "-")), value, rtol=1e-5, atol=1e-7)
    x, y = app.point()
    app.page.mouse.down()
    app.page.mouse.move(x - 200, y - 100, steps=4)
    app.page.mouse.up()
    app.page.mouse.move(x - 200, y - 100)
    expect(app.page.get_by_role("tooltip")).to_contain_text(f"row {row}, column {col}")

    assert app.status_bytes("Read") < MOST_READ
    assert [url for url in requests if not url.startswith((app.url, "blob:"))] == []
    order = [app.marks(name)[0] for name in ("open-start", "model-open", "view-start", "first-pixels", "view-complete")]
    assert order == sorted(order)


def test_a_hub_repo_lists_its_quants_and_one_tensor_costs_little_of_the_file(hub_app, hub, synthetic):
    path = synthetic / "m-Q4_K_M.gguf"
    hub.add("o/m", path, synthetic / "m-Q8_0.gguf", *(synthetic / "split").iterdir())
    hub_app.paste("o/m")
    options = hub_app.page.get_by_role("listbox", name="Models").get_by_role("option")
    expect(options).to_have_text(
        [re.compile(text) for text in (r"4 files\s*Q4_K_M\s*18.4 MiB", r"gguf\s*Q4_K_M\s*18.4 MiB", r"Q8_0\s*28.3 MiB")]
    )
    hub_app.until("model-open", options.nth(1).click)
    hub_app.show(TENSOR).zoom(4)
    assert_hover_finds(hub_app, gguf_values(path, TENSOR))
    assert hub.bytes_sent() < MOST_READ
    assert hub_app.status_bytes("Read") == hub.bytes_sent()
    assert f"#model=o/m/m-Q4_K_M.gguf&view=tensor&tensor={TENSOR}" in hub_app.page.url
    assert not any("Referer" in seen.headers for seen in hub.seen)


def test_the_41_gb_file_draws_its_largest_layer_in_bounded_memory(new_app, large):
    app, path, name = new_app().visit(), large, "blk.79.ffn_down.weight"
    app.open(path).show(name, mark="first-pixels")
    row, col, value, _ = app.hover(0.8, 0.9)
    assert app.marks("view-complete") == []  # so that was answered during the scan
    app.expect_text("Sampled")
    app.until("view-complete")
    row_bytes = 28672 // 256 * 144
    start = path.stat().st_size - (8192 - row) * row_bytes  # the tensor ends the file
    blocks = np.fromfile(path, np.uint8, row_bytes, offset=start)
    assert value == gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_K)[col]
    red, _, blue = np.moveaxis(app.pixels(), -1, 0)
    assert min((red > blue + 20).mean(), (blue > red + 20).mean()) > 0.4  # about half the cells have each sign
    assert app.status_bytes("Engine memory") < 512 * 10**6


def test_every_type_that_gguf_knows_decodes_in_pyodide_as_in_gguf(app, synthetic, has_llama_cpp):
    app.open(path := synthetic / "all-types.gguf")
    for kind in GGUF_DECODES:
        assert_hover_finds(app.show(kind.name), expected := gguf_values(path, kind.name))
        if has_llama_cpp:
            assert_same_bits(expected, ggml_values(path, kind.name))


def test_every_other_type_decodes_in_pyodide_as_in_ggml(app, real):
    app.open(real / "all-types.gguf")
    expected = np.load(real / "all-types.npz")
    others = set(expected) - {kind.name for kind in GGUF_DECODES}
    assert others
    for name in sorted(others):
        assert_hover_finds(app.show(name), expected[name])


def test_serve_opens_its_models_as_local_files(new_app, tiny, cases):
    odd = tiny.rename(tiny.with_name("a b%20#&模.gguf"))
    with serving(odd, cases / "missing_shard-00001-of-00003.gguf", cases) as url:
        app = new_app()
        app.page.goto(url)
        app.expect_tabs(odd.name, "missing_shard.gguf", cases.name)
        app.show("output.weight").zoom(2)
        assert_hover_finds(app, gguf_values(odd, "output.weight"))
        app.expect_text("Local file")
        app.button(cases.name).click()
        app.until("model-open", app.page.get_by_role("option", name="float8").click)
        expect(app.explore().row("up.weight")).to_contain_text("F8_E4M3")


def test_the_hash_navigates_and_back_and_forward_work(new_app, tiny):
    app = new_app().visit("#model=./sample.gguf&view=tensor&tensor=blk.1.attn_q.weight")
    app.until("view-complete")
    app.expect_text("128 rows × 128 columns")
    app.show("blk.1.ffn_up.weight").expect_text("384 rows × 128 columns")
    assert "#model=./sample.gguf&view=tensor&tensor=blk.1.ffn_up.weight" in app.page.url
    app.open(tiny).expect_text("Tiny Llama")
    app.page.go_back()
    app.expect_text("384 rows × 128 columns")
    app.page.go_back()
    app.expect_text("128 rows × 128 columns")
    app.page.go_forward()
    app.page.go_forward()
    app.expect_text("Tiny Llama")
    app.expect_tabs("sample.gguf", "tiny.gguf")
    app.go("view=tensor&tensor=nope")
    app.expect_error("has no tensor nope")
    app.button("Close tiny.gguf").click()
    app.expect_tabs("sample.gguf")
