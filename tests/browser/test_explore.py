"""The tensor tree and the file map."""

import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.support.reference import reader, stored
from tests.support.synthetic_files import VOCAB


def map_of(app):
    return app.page.get_by_label("Bytes of the file")


def point_at(app, across, down):
    box = map_of(app).bounding_box()
    app.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
    return app.page.get_by_role("tooltip")


def pixels(app):
    return np.asarray(Image.open(io.BytesIO(map_of(app).screenshot())).convert("RGB"))


def labels(app):
    return app.page.get_by_role("tree", name="Tensor tree").get_by_role("treeitem").locator("> :first-child")


def share(path, pattern):
    return sum(t.n_bytes for t in reader(path).tensors if re.search(pattern, t.name)) / path.stat().st_size


def test_the_map_is_to_scale_and_its_legend_says_so(app, synthetic):
    path = synthetic / "m-Q4_K_M.gguf"
    app.open(path).explore()
    legend = app.page.get_by_role("list", name="Legend")
    colours = {"Q8_0": (28, 126, 214), "Q5_0": (232, 176, 4)}
    sizes = [sum(t.n_bytes for t in reader(path).tensors if t.tensor_type.name == name) for name in colours]
    expect(legend).to_contain_text(f"Q8_0 {sizes[0] / path.stat().st_size:.0%}")
    areas = [(pixels(app) == colour).all(axis=-1).sum() for colour in colours.values()]
    assert 0.9 < areas[0] / areas[1] / (sizes[0] / sizes[1]) < 1.15  # gaps and labels take some of the small ones
    app.button("Role").click()
    expect(legend).to_contain_text(f"feed-forward {share(path, 'ffn_(gate|up|down)'):.0%}")
    app.button("Bits").click()
    expect(legend).to_contain_text(f"8.5 bits {sizes[0] / path.stat().st_size:.0%}")


def test_the_map_and_the_tree_point_at_each_other(app, synthetic):
    path = synthetic / "m-Q4_K_M.gguf"
    app.open(path).explore()
    tip = point_at(app, 0.5, 0.63)
    expect(tip).to_contain_text("Double-click")
    name, offset = re.match(r"(\S+).* at (0x\w+)", tip.inner_text(), re.S).groups()
    assert int(offset, 16) == next(t.data_offset for t in reader(path).tensors if t.name == name)
    layer = ".".join(name.split(".")[:2])
    expect(app.row(layer)).to_have_class(re.compile("lit"))
    app.page.mouse.down()
    app.page.mouse.up()
    expect(app.row(name.removeprefix(f"{layer}."))).to_have_attribute("aria-selected", "true")

    app.page.get_by_role("tree", name="Tensor tree").evaluate("list => list.scrollTo(0, 0)")
    plain = pixels(app)
    app.row("token_embd.weight").hover()
    outline = (pixels(app) != plain).any(axis=(1, 2))
    embedding = stored(path, "token_embd.weight")
    end = (embedding.data_offset + embedding.n_bytes) / path.stat().st_size
    assert end - 0.02 < np.flatnonzero(outline[: len(outline) // 2]).max() / len(outline) < end + 0.04
    app.until("view-complete", lambda: map_of(app).press("Enter"))
    assert f"tensor={name}" in app.page.url


def test_zooming_reaches_a_tensor_thinner_than_a_pixel(app, large):
    app.open(large).explore().row("output_norm.weight").click()
    for _ in range(19):
        app.button("Zoom the map in").click()
    expect(point_at(app, 0.5, 0.5)).to_contain_text("output_norm.weight")
    box = map_of(app).bounding_box()
    app.until("view-complete", lambda: map_of(app).dblclick(position={"x": box["width"] / 2, "y": box["height"] / 2}))
    app.expect_text("8,192 values")


def test_the_map_shows_what_is_missing(app, cases):
    app.open(*cases.glob("missing_shard-*")).explore()
    expect(point_at(app, 0.5, 0.5)).to_contain_text("00002-of-00003.gguf is missing")
    app.open(cases / "truncated.gguf").explore()
    expect(point_at(app, 0.5, 0.9)).to_contain_text(re.compile(r"output\.weight.*missing"))


def test_the_tree_groups_sorts_and_filters(app, cases):
    app.open(*cases.glob("missing_shard-*")).explore()
    group, query = app.page.get_by_label("Group", exact=True), app.page.get_by_label("Filter tensors")
    group.select_option("none")
    for text, names in {
        "1 FFN_UP": ["blk.1.ffn_up.weight"],
        "blk.*.attn_[qv].weight": ["blk.0.attn_q.weight", "blk.0.attn_v.weight"],
        r"^(tok|out).*t\.weight$": ["output.weight"],
        "q8_0 blk.1.ffn_*n.": ["blk.1.ffn_down.weight"],
        "f16": ["token_embd.weight", "output.weight"],
    }.items():
        query.fill(text)
        expect(labels(app)).to_have_text(names)
    query.fill("(")
    app.expect_text("not a valid regular expression")
    query.fill("ffn_norm")
    for by, names in {
        "role": ["blk.*.ffn_norm.weight", "blk.0.ffn_norm.weight", "blk.1.ffn_norm.weight"],
        "type": ["F32", "blk.0.ffn_norm.weight", "blk.1.ffn_norm.weight"],
        "shard": [re.compile("00001-of"), "blk.0.ffn_norm.weight", re.compile("00003-of"), "blk.1.ffn_norm.weight"],
    }.items():
        group.select_option(by)
        expect(labels(app)).to_have_text(names)
    group.select_option("none")
    query.fill("output")
    app.page.get_by_label("Sort").select_option("size")
    expect(labels(app).first).to_have_text("output.weight")
    app.page.get_by_label("Axis order").select_option("ne")
    expect(app.row("output.weight")).to_contain_text("[256, 300]")
    tree = app.page.get_by_role("tree", name="Tensor tree")
    tree.press("ArrowDown")
    app.until("view-complete", lambda: tree.press("Enter"))
    app.expect_text("300 rows")


def expect_selected(app, text):
    expect(app.row(text).and_(app.page.locator("[aria-selected=true]"))).to_be_in_viewport(ratio=0.9)


def test_a_filter_shows_its_first_match_whatever_was_closed_or_scrolled(app, synthetic):
    app.open(synthetic / "m-Q4_K_M.gguf").explore()
    tree, query = app.page.get_by_role("tree", name="Tensor tree"), app.page.get_by_label("Filter tensors")
    query.fill("attn")
    expect(labels(app).first).to_have_text("blk.0")  # the rows move when the matches arrive
    app.row("blk.0").click()
    expect(app.row("blk.0")).to_have_attribute("aria-expanded", "false")
    tree.press("End")
    expect(app.row("blk.29")).to_be_in_viewport()
    query.fill("ffn_up")
    expect(labels(app).nth(1)).to_have_text("ffn_up.weight")
    expect(labels(app).first).to_have_text("blk.0")

    app.row("tokenizer").click()
    expect(app.row("tokenizer")).to_have_attribute("aria-expanded", "false")
    app.page.get_by_label("Filter keys and values").fill("Ġworld")
    app.row("ggml.tokens").click()
    items = app.page.get_by_role("listbox", name="Items")
    expect(items.get_by_role("option").first).to_contain_text('"Ġworld"')
    app.page.get_by_label("Find text or an index").fill("")
    expect(items.get_by_role("option").first).to_contain_text("<|endoftext|>")
    items.press("End")
    expect(items.get_by_role("option").last).to_contain_text(str(VOCAB - 1))
    app.page.get_by_label("Find text or an index").fill("12")
    expect(items.get_by_role("option").first.locator("span").first).to_have_text("12")
    app.button("Close the value").click()
    app.page.get_by_label("Filter keys and values").fill("")
    expect(app.row("general")).to_be_visible()  # the list goes to its top when the rows arrive
    app.page.get_by_role("tree", name="Metadata keys").press("End")
    expect(app.row("tokenizer")).to_have_attribute("aria-expanded", "false")


def test_the_address_restores_the_tensor_the_key_and_the_shard(app, synthetic):
    app.go("view=explore&tensor=blk.27.ffn_up.weight&key=tokenizer.chat_template&ctx=512")
    app.open(synthetic / "split")
    value, shard = app.page.get_by_role("region", name="Value"), app.page.get_by_label("Whose header")
    expect_selected(app, "ffn_up.weight")
    expect_selected(app, "chat_template")
    expect(value).to_contain_text("<|im_start|>")
    app.page.get_by_role("tree", name="Tensor tree").press("ArrowUp")
    shard.select_option(label="Shard 3")
    app.row("no").click()
    expect(app.page).to_have_url(
        re.compile(r"#view=explore&tensor=blk\.27\.(?!ffn_up).*&key=split.no&shard=3&ctx=512$")
    )
    before = re.search(r"tensor=blk\.27\.([^&]*)", app.page.url)[1]

    app.row("split").click()
    app.go("view=explore&tensor=token_embd.weight&key=general.architecture")
    expect_selected(app, "token_embd.weight")
    expect_selected(app, "architecture")
    app.row("general").click()
    app.page.get_by_label("Filter tensors").fill("embd")
    app.page.go_back()
    expect_selected(app, before)
    expect_selected(app, "no")
    expect(shard).to_have_value("3")
    expect(value.locator("pre")).to_have_text("2")
    app.page.get_by_label("Filter keys and values").fill("count")
    app.page.go_forward()
    expect_selected(app, "token_embd.weight")
    expect_selected(app, "architecture")

    app.go("view=explore&tensor=blk.3.ffn_upp.weight&key=general.nme&shard=9")
    app.expect_text("Did you mean blk.3.ffn_up.weight")
    app.expect_text("Shard 9 is not open")
    expect(value).to_contain_text("no such key")
