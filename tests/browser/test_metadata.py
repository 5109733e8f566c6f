import json
import re

from playwright.sync_api import expect

from tests.support.gguf_bytes import ARR, STR, U8, U64, Tensor, write
from tests.support.tiny_models import TEMPLATE, items, tiny_llama


def copied(app, button):
    app.button(button).click()
    expect(app.button("Copied")).to_be_visible()
    return app.page.evaluate("navigator.clipboard.readText()")


def test_values_are_named_browsable_and_copyable(app, tiny):
    app.open(tiny).explore()
    expect(app.row("file_type")).to_have_text(re.compile(r"7 Q8_0\s*uint32"))
    app.row("chat_template").click()
    assert copied(app, "Copy") == TEMPLATE

    app.page.get_by_label("Filter keys and values").fill("<0xfe>")
    expect(app.page.get_by_role("tree", name="Metadata keys").get_by_role("treeitem")).to_have_count(2)
    app.row("ggml.tokens").click()
    assert json.loads(copied(app, "Copy as JSON")) == items(tiny_llama()[0], "tokenizer.ggml.tokens")
    app.page.get_by_label("Find text or an index").fill("IM_")
    found = app.page.get_by_role("listbox", name="Items").get_by_role("option")
    expect(found).to_have_text([re.compile(r'298\s*"<\|im_start\|>"'), re.compile(r'299\s*"<\|im_end\|>"')])


def test_the_last_item_of_a_very_long_array_is_reached_by_keyboard(app, tmp_path):
    write(tmp_path / "m", {"long": (ARR, (U8, [0] * 1_999_999 + [77])), "big": (U64, 2**64 - 1)})
    app.open(tmp_path / "m").explore()
    expect(app.row("big")).to_contain_text("18446744073709551615")
    app.row("long").click()
    listing = app.page.get_by_role("listbox", name="Items")
    expect(listing.get_by_role("option").first).to_be_visible()
    listing.press("End")
    expect(listing.get_by_role("option").last).to_have_text(re.compile(r"1999999\s*77"))
    expect(listing.get_by_role("option").last).to_be_in_viewport(ratio=0.9)


def test_text_from_a_file_stays_text(app, tmp_path):
    markup = '<img src="x" onerror="document.title=1">'
    metadata = {markup: (STR, markup), "script": (STR, "javascript:alert(1)"), "home": (STR, "https://example.com/a")}
    write(tmp_path / "m", metadata, [Tensor(markup, (1,), 999, 4)])
    app.open(tmp_path / "m").explore()
    expect(app.row(markup)).to_have_count(2)
    assert app.page.locator("img").count() == 0
    assert [link.get_attribute("href") for link in app.page.get_by_role("link").all()] == ["https://example.com/a"]
