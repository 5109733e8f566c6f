"""Getting to one weight or region, seeing it, and exporting it."""

import re

import gguf
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.conversions import normal, write_gguf
from tests.support.gguf_bytes import write
from tests.support.reference import assert_same_bits, gguf_values, stored
from tests.support.tiny_models import Q8_0_BLOCK, VOCAB, items, swapped, tiny_llama, weights

SMALL_SCREEN = {"width": 1280, "height": 720}
# Keeps what each canvas has written since it was last cleared, with where that is in the window.
NOTE_TEXTS = """() => {
  const context = CanvasRenderingContext2D.prototype, {fillText, reset} = context;
  context.reset = function () { this.canvas.texts = []; reset.call(this) };
  context.fillText = function (text, x, y, ...rest) {
    const at = this.getTransform().transformPoint({x, y}), box = this.canvas.getBoundingClientRect();
    if (at.x >= 0 && at.y >= 0 && at.x <= box.width && at.y <= box.height - 5)
      this.canvas.texts?.push({text, x: box.x + at.x, y: box.y + at.y});
    fillText.call(this, text, x, y, ...rest);
  };
  return () => Object.assign(context, {fillText, reset});
}"""


@pytest.fixture
def small_app(app):
    app.page.set_viewport_size(SMALL_SCREEN)
    undo = app.page.evaluate_handle(NOTE_TEXTS)
    yield app
    undo.evaluate("undo => { undo() }")


def label(app, plot, text, axis):
    """Where a ruler of the plot has this text."""
    find = """([heat, text, axis]) => {
      const box = heat.getBoundingClientRect(), {texts} = heat.nextElementSibling;
      return texts?.findLast(t => t.text === text && (axis === "y" ? t.x < box.x : t.y < box.y));
    }"""
    return app.page.wait_for_function(find, arg=[plot.element_handle(), str(text), axis]).json_value()[axis]


def point_at_labels(app, plot, row, col):
    """Where a row's label and a column's meet. Nothing lies over the plot there."""
    app.settle()
    box = plot.bounding_box()
    x, y = label(app, plot, col, "x"), box["y"] + 9 if row is None else label(app, plot, row, "y")
    assert plot.evaluate("(heat, [x, y]) => document.elementFromPoint(x, y) === heat", [x, y])
    return x, y


def submit(app, box, text):
    app.page.get_by_label(box).fill(text)
    app.until("view-start", lambda: app.page.get_by_label(box).press("Enter"))


def expect_pinned(app, index):
    expect(app.page.get_by_role("region", name="Weight", exact=True)).to_contain_text(f"[{index}] pinned")


def expect_marked(app, table, texts):
    marks = app.page.get_by_role("listbox", name=table).locator("mark")
    expect(marks).to_have_text(texts)
    for mark in marks.all():
        expect(mark).to_be_in_viewport(ratio=0.9)


def write_model(path):
    metadata, tensors = tiny_llama()
    tall = weights("token_embd.weight", (256, 20_000))
    write(path, metadata, [*swapped(tensors, tall), weights("experts", (96, 70, 3)), weights("vector", (9000,), 0)])
    return items(metadata, "tokenizer.ggml.tokens")


def test_a_weight_that_is_gone_to_is_in_view_and_labelled(small_app, tmp_path):
    tokens = write_model(path := tmp_path / "m.gguf")
    app = small_app.open(path).show("token_embd.weight")
    for row, col in ((19_999, 255), (19_993, 247), (0, 0), (0, 255), (19_999, 0), (7777, 131)):
        submit(app, "Go to", f"{row},{col}")
        expect_pinned(app, f"{row}, {col}")
        expect(app.page.get_by_label("Minimap")).to_be_visible()
        app.page.mouse.move(*point_at_labels(app, app.plot, row, col))
        expect(app.page.get_by_role("tooltip")).to_contain_text(f"row {row}, column {col}")
        app.page.mouse.move(0, 0)
    for typed, row in (("he", tokens.index("he")), ("271", 271), (" 273 ", 273)):
        submit(app, "Find a token", typed)
        expect_pinned(app, f"{row}, 0")
        assert label(app, app.plot, f'"{tokens[row]}"', "y") == label(app, app.plot, row, "y")
    app.page.get_by_label("Find a token").fill(str(VOCAB))
    app.button(f"no token id {VOCAB}").click()
    expect_pinned(app, f"{VOCAB}, 0")

    values, data = gguf_values(path, "token_embd.weight"), stored(path, "token_embd.weight").data
    submit(app, "Go to", "275,200")
    expect_pinned(app, "275, 200")
    app.button("Numbers").click()
    expect_marked(app, "Numbers", [str(values[275, 200])])
    expect(app.page.get_by_role("option", selected=True)).to_contain_text(f'"{tokens[275]}" 275')
    submit(app, "Go to", "-1,-1")
    expect_marked(app, "Numbers", [str(values[-1, -1])])
    app.button("Hex").click()
    expect_marked(app, "Bytes", [bytes(data[-1, -34:-32]).hex(" "), bytes(data[-1, -1:]).hex()])
    app.go("tensor=token_embd.weight&at=15000,70&as=hex")
    expect_marked(app, "Bytes", [bytes(data[15000, 68:70]).hex(" "), bytes(data[15000, 76:77]).hex()])

    app.show("experts")
    submit(app, "Go to", "2,69,95")
    expect_pinned(app, "2, 69, 95")
    point_at_labels(app, app.plot, 69, 95)
    app.button("Numbers").click()
    expect_marked(app, "Numbers", [str(gguf_values(path, "experts")[2, 69, 95])])
    app.go("tensor=vector&at=0,8001&as=numbers")
    expect_marked(app, "Numbers", [str(gguf_values(path, "vector")[8001])])
    app.show("vector")
    submit(app, "Go to", "8999")
    expect_pinned(app, "8999")
    point_at_labels(app, app.plot, None, 8999)


def test_a_links_region_all_shows_and_a_wrong_name_leads_on(small_app, tmp_path):
    write_model(path := tmp_path / "m.gguf")
    app = small_app.open(path)

    def expect_shown(rows, cols):
        app.settle()
        first, last = app.hover(0.002, 0.003), app.hover(0.999, 0.999)
        assert first[0] <= rows[0] and last[0] >= rows[1] - 1 and first[1] <= cols[0] and last[1] >= cols[1] - 1

    app.show("token_embd.weight", "&rows=100:140&cols=20:50")
    app.page.set_viewport_size({"width": 1100, "height": 600})  # as when a banner arrives
    expect_shown((100, 140), (20, 50))
    assert app.page.url.endswith("rows=100:140&cols=20:50")
    app.show("token_embd.weight", "&rows=263:273")
    expect_shown((263, 273), (0, 256))
    assert np.diff([label(app, app.plot, row, "y") for row in range(263, 273)]).min() > 12
    app.show("token_embd.weight", "&rows=19960:20000&cols=254:256")
    assert app.page.get_by_label("Minimap").bounding_box()["x"] < app.point()[0]

    for wrong in (
        "blk.1.ffn_down",
        "BLK.1.FFN_DOWN.WEIGHT",
        "blk.1.fn_dwn.weight",
        "model.layers.1.mlp.down_proj.weight",
    ):
        app.go(f"tensor={wrong}&at=3,4")
        app.expect_error(f"m.gguf has no tensor {wrong}.")
        expect(app.button("blk.1.ffn_down.weight")).to_be_visible()
    app.button("blk.1.ffn_down.weight").click()
    expect_pinned(app, "3, 4")
    app.go("tensor=%3F")
    app.button("List the tensors in Explore").click()
    expect(app.page.get_by_role("tab", name="Explore")).to_have_attribute("aria-selected", "true")


def test_export_takes_typed_rows_and_columns_and_follows_show(app, tmp_path):
    write_model(path := tmp_path / "m.gguf")

    def export(button):
        with app.page.expect_download() as download:
            app.button(button).click()
        return download.value

    app.open(path).show("token_embd.weight")
    submit(app, "Find a token", "271")
    expect_pinned(app, "271, 0")
    app.button("Export").click()
    app.button("This row").click()
    assert_same_bits(np.load(export("Values as .npy").path()), gguf_values(path, "token_embd.weight")[271:272])

    app.page.keyboard.press("Escape")
    app.show("experts", "&slice=2&mode=d").button("Export").click()
    rows, cols = (app.page.get_by_role("textbox", name=name, exact=True) for name in ("Rows", "Columns"))
    for typed, complaint in (("70", "from 0 to 69"), ("5:5", "holds no rows"), ("1-3", "start:stop")):
        rows.fill(typed)
        app.expect_error(complaint)
    rows.fill("60:")
    cols.fill(" 30:70")
    scales = np.frombuffer(stored(path, "experts").data, Q8_0_BLOCK)["scale"].reshape(3, 70, 3).astype(np.float32)
    expected = scales.repeat(32, axis=2)[2, 60:, 30:70]
    saved = export("d as .npy")
    assert saved.suggested_filename.endswith("_d_rows60-70_cols30-70.npy")
    assert_same_bits(np.load(saved.path()), expected)
    assert_same_bits(np.loadtxt(export("d as CSV").path(), np.float32, delimiter=","), expected)
    app.page.get_by_label("Numbers to export").select_option("value")
    assert_same_bits(np.load(export("Values as .npy").path()), gguf_values(path, "experts")[2, 60:, 30:70])


def test_side_by_side_shows_the_first_difference_and_a_links_region(small_app, tmp_path):
    places = {"corner": (899, 639), "start": (0, 0), "experts": (2, 69, 0), "vector": (4999,)}
    shapes = {"corner": (900, 640), "start": (900, 640), "experts": (3, 70, 96), "vector": (5000,)}
    a = {name: normal(*shape) for name, shape in shapes.items()}
    b = {name: values.copy() for name, values in a.items()}
    for name, place in places.items():
        b[name][place] += 1
    app = small_app
    for name, tensors in (("b", b), ("a", a)):
        app.open(write_gguf(tmp_path / f"{name}.gguf", "llama", tensors, kind=gguf.GGMLQuantizationType.F32))
    plot, output = app.page.get_by_label(re.compile("^Heatmap of B")), app.page.locator("output").nth(1)

    for name, place in places.items():
        row, col = (0, *place)[-2:]
        app.go(f"view=compare&with=b.gguf&pane=slice&tensor={name}")
        expect(app.page.get_by_role("heading", name=name)).to_be_visible()
        app.button("Go to first difference").click()
        expect(output).to_contain_text(f"[{row}, {col}] {b[name][place]!s}")
        point_at_labels(app, plot, row, col)

    app.go("view=compare&with=b.gguf&pane=slice&tensor=corner&rows=100:130&cols=200:240")
    expect(app.page.get_by_role("heading", name="corner")).to_be_visible()
    app.settle()
    for down, row in ((1, 100), (plot.bounding_box()["height"] - 2, 129)):
        plot.hover(position={"x": 100, "y": down})
        expect(output).to_contain_text(f"[{row}, ")
