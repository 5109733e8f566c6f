from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.support.checkpoint_shapes import write_gemma4, write_hollow


def open_graph(app, path):
    app.open(path).go("view=graph")
    return app.page.get_by_role("application", name="Inferred graph")


def click(app, node):
    box = node.bounding_box()
    app.page.mouse.click(box["x"] + 12, box["y"] + box["height"] / 2)


def test_a_layer_group_opens_and_leads_to_a_tensor_and_back(app, tmp_path):
    graph = open_graph(app, write_gemma4(tmp_path / "gemma"))
    layer_group = graph.get_by_role("button", name="Layer × 4,")
    layer_group.press("Enter")
    expect(layer_group).to_have_attribute("aria-expanded", "true")
    app.page.get_by_label("Layer shown").select_option("Layer 11")
    name = "model.language_model.layers.11.self_attn.q_proj.weight"
    node = graph.get_by_role("button", name=name, exact=True)
    expect(node).to_contain_text("4096 × 2560")

    before = node.bounding_box()
    app.page.mouse.move(before["x"] + 20, before["y"] + 5)
    app.page.mouse.down()
    app.page.mouse.move(before["x"] + 60, before["y"] + 35)
    app.page.mouse.up()
    assert node.bounding_box()["x"] == pytest.approx(before["x"] + 40, abs=1)
    app.page.mouse.wheel(0, -250)
    app.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    moved = node.bounding_box()
    assert moved["width"] == pytest.approx(2 * before["width"], abs=2)

    app.until("view-start", lambda: click(app, node))
    assert f"tensor={name}" in app.page.url
    app.page.go_back()
    assert node.bounding_box() == pytest.approx(moved, abs=1)


def test_the_export_is_well_formed_and_keeps_names_as_text(app, tmp_path):
    shapes = {"<script>&\x01\uffff": [2], "h.0.mlp.c_fc.weight": [4, 16], "h.0.ln_2.weight": [4]}
    graph = open_graph(app, write_hollow(tmp_path / "odd", shapes))
    expect(graph.get_by_role("button", name="h.0.mlp.c_fc.weight")).to_be_visible()
    with app.page.expect_download() as download:
        app.button("Export SVG").click()
    root = ElementTree.parse(download.value.path()).getroot()
    texts = [text.text or "" for text in root.iter("{http://www.w3.org/2000/svg}text")]
    assert {"<script>&\\x01\ufffd", "Place unknown", "n × 16"} <= set(texts)
    assert "inferred" in texts[0]
