import re

from playwright.sync_api import expect

from tests.support.checkpoint_shapes import WIDE_LAYERS, write_gemma4


def cells(app, role):
    row = app.page.get_by_role("grid").first.get_by_role("row").filter(has=app.page.get_by_text(role, exact=True))
    return row.locator("[data-cell]")


def colours(app, role):
    return cells(app, role).evaluate_all("cells => cells.map(cell => cell.style.backgroundColor)")


def test_a_model_opens_on_its_overview_and_a_cell_opens_its_tensor(app, synthetic):
    app.open(synthetic / "m-Q4_K_M.gguf")
    expect(app.page.get_by_role("region", name="Summary")).to_contain_text(re.compile(r"Layers\s*30.*KV heads\s*3"))
    expect(app.page.get_by_role("region", name="Types")).to_contain_text(re.compile("5.53 bits.*Q4_K_M.*180 tensors"))
    cells(app, "attn_q").nth(4).hover()
    expect(app.page.get_by_role("tooltip")).to_contain_text("Q5_0 (fell back) · 288 × 288")
    assert len(set(colours(app, "ffn_down"))) == 2
    app.until("view-complete", cells(app, "ffn_down").nth(4).click)
    expect(app.page.get_by_role("heading", name="blk.4.ffn_down.weight")).to_be_visible()
    app.page.mouse.move(0, 0)
    app.page.go_back()
    app.page.get_by_role("grid").focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        app.page.keyboard.press(key)
    expect(app.page.get_by_role("heading", name="blk.1.attn_q.weight")).to_be_visible()


def test_the_grid_shows_wider_and_absent_tensors(app, tmp_path):
    app.open(write_gemma4(tmp_path / "gemma")).expect_text("Layers 24–41 have no K or V of their own.")
    app.button("Shape").first.click()
    app.expect_text("usual shape")
    queries, keys = colours(app, "self_attn.q_proj"), colours(app, "self_attn.k_proj")
    assert [layer for layer, colour in enumerate(queries) if colour != queries[0]] == WIDE_LAYERS
    assert [layer for layer, colour in enumerate(keys) if not colour] == list(range(24, 42))
    expect(app.page.get_by_role("region", name="Vision tower")).to_contain_text("All 16 layers have the same structure")
