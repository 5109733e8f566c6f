"""Packed matrices in Explore and under the microscope."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.support.random_schemes import MODULE, WEIGHT, layouts, save


def panel(app, name):
    return app.page.get_by_role("region", name=name, exact=True)


def test_one_gptq_weight_is_zoomed_to_and_its_formula_read(app, tmp_path):
    settings, make = layouts(256, 512)["GPTQ, desc_act"]
    members = make()
    app.open(save(tmp_path / "gptq", settings, members)).explore()
    expect(app.row("mlp.down_proj.weight")).to_contain_text("256 × 512GPTQ4")
    expect(app.row("qweight")).to_contain_text("64 × 256I32")
    app.until("view-complete", app.row("mlp.down_proj.weight").dblclick)
    app.zoom(5)
    row, col, value, _ = app.hover()
    app.page.mouse.click(*app.point())

    group, word = members["g_idx"][col], int(members["qweight"].view("u4")[col // 8, row])
    q, d = word >> 4 * (col % 8) & 15, np.float32(members["scales"][group, row])
    z = int(members["qzeros"].view("u4")[group, row // 8]) + 0x11111111 >> 4 * (row % 8) & 15  # stored as one less
    assert value == d * np.float32(q - z)
    expect(panel(app, "Weight")).to_contain_text(f"d × (q − z)= {d!s} × ({q} − {z})")
    code = panel(app, "Terms").locator(".word", has=app.button(f"qweight[{col // 8}, {row}]"))
    expect(code.locator(".bits")).to_have_text(f"{word:032b}")
    expect(code.locator("[class^=term-]")).to_have_text(list(f"{q:04b}"))
    expect(panel(app, "Distribution")).to_contain_text("codes: 16 of 16 in use")

    app.until("view-complete", app.button(f"scales[{group}, {row}]").click)
    expect(panel(app, "Stored number").locator("output")).to_have_text(str(d))
    assert f"tensor={MODULE}.scales" in app.page.url
    app.until("view-complete", app.button("Show the weights").click)
    app.expect_text("256 rows × 512 columns")


def test_the_address_tells_a_matrix_from_the_member_that_has_its_name(app, tmp_path):
    settings, make = layouts(256, 512)["FP8 by block"]
    members = make()
    stored = members["weight"].astype("f4")[200, 300]
    app.open(save(tmp_path / "fp8", settings, members)).show(WEIGHT, "&at=200,300")
    expect(panel(app, "Weight").locator("output")).to_have_text(str(stored * members["weight_scale_inv"][1, 2]))

    app.page.get_by_label("Weights or stored numbers").select_option(label="Stored: weight")
    app.expect_text("These are stored numbers")
    assert np.float32(panel(app, "Stored number").locator("output").inner_text()) == stored
    assert "stored=1" in app.page.url
    app.explore()
    expect(app.page.get_by_role("treeitem", selected=True)).to_have_attribute("aria-level", "3")
    app.row("mlp.down_proj.weight").click()
    app.until("view-complete", app.button("See its weights").click)
    expect(panel(app, "Distribution")).to_contain_text("all 131,072 weights")


def test_a_large_awq_matrix_on_the_hub_is_sampled_by_columns_and_then_downloaded_once(hub_app, hub, tmp_path):
    settings, make = layouts(8192, 14336)["AWQ"]
    members = make()
    hub.add("o/awq", *save(tmp_path / "awq", settings, members).iterdir())
    hub_app.open_link("o/awq").show(WEIGHT, mark="first-pixels")
    button = hub_app.button(re.compile("Read every weight in view"))
    expect(button).to_be_visible()
    hub_app.expect_text("of 14,336 columns")
    assert hub.bytes_sent() < 4 * 10**6
    hub_app.until("view-complete", button.click)
    assert hub.bytes_sent() < 1.01 * sum(each.nbytes for each in members.values())
    red, _, blue = np.moveaxis(hub_app.pixels().astype(int), -1, 0)
    assert (abs(red - blue) > 20).mean() > 0.9  # no tile is left blank
