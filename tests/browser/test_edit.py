"""Editing in the page, and saving the copy."""

import base64
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

import ggufscope
from tests.support.gguf_bytes import BOOL, STR, U32, U64, write
from tests.support.large_copy import assert_is_fixed_copy, write_large
from tests.support.tiny_models import NORMAL, TURN_END, TURN_START, items, tiny_llama, write_shards

T = "tokenizer.ggml."
# The folder that the user would choose is the origin's own, which needs no dialog.
CHOOSE_OWN_FOLDER = "() => { window.showDirectoryPicker = () => navigator.storage.getDirectory() }"
LIST_OWN_FOLDER = """async () => {
  const found = {};
  for await (const [name, handle] of await navigator.storage.getDirectory()) {
    found[name] = new Uint8Array(await (await handle.getFile()).arrayBuffer()).toBase64();
  }
  return found;
}"""


def bar(app):
    return app.page.get_by_role("region", name="Pending changes")


def expect_changes(app, *texts):
    expect(bar(app).get_by_role("listitem")).to_contain_text(list(texts))
    expect(bar(app).get_by_role("listitem")).to_have_count(len(texts))


def apply(app, label, text):
    app.page.get_by_role("textbox", name=label, exact=True).fill(text)
    app.button("Apply").click()


def saved(app, folder):
    with app.page.expect_download() as download:
        app.button("Save a copy").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def run_its_command(app, folder):
    line = bar(app).get_by_role("group", name="The command").locator("code").inner_text()
    subprocess.run(["sh", "-c", f"PATH={Path(sys.executable).parent}:$PATH; {line}"], cwd=folder, check=True)


def test_a_faulty_file_is_fixed_saved_and_opens_with_no_finding(app, tmp_path):
    metadata, tensors = tiny_llama()
    write(sound := tmp_path / "sound.gguf", metadata | {f"{T}add_eos_token": (BOOL, False)}, tensors)
    items(metadata, f"{T}token_type")[TURN_START] = NORMAL
    metadata |= {"llama.context_length": (U64, 2048), "llama.block_count": (U32, 3), f"{T}add_eos_token": (BOOL, True)}
    write(faulty := tmp_path / "m.gguf", metadata, tensors)
    before, findings = faulty.read_bytes(), app.page.get_by_role("list", name="Findings").get_by_role("listitem")
    app.open(faulty).go("view=checks")
    expect(findings).to_have_count(4)
    findings.filter(has_text="key-type").get_by_role("button", name="Fix").click()
    expect_changes(app, "Set llama.context_length: uint64 → uint32")
    app.button("Fix 2 findings").click()
    expect(bar(app)).to_contain_text("3 changes, not saved")
    app.button("Set llama.block_count to 2").click()
    app.expect_text("Nothing is wrong in the header, tokenizer or chat template")

    copy = saved(app, tmp_path)
    expect(bar(app)).to_contain_text("4 changes, saved in a copy")
    assert (copy.name, copy.read_bytes(), faulty.read_bytes()) == ("m-edited.gguf", sound.read_bytes(), before)
    app.button("Undo").click()
    expect(findings).to_contain_text(["layer-count"])
    app.button("Redo").click()
    expect(bar(app)).to_contain_text("4 changes, saved in a copy")
    app.close_tabs()
    app.open(copy).go("view=checks")
    app.expect_text("Nothing is wrong in the header, tokenizer or chat template")
    expect(findings).to_have_count(0)


def test_keys_tokens_tensors_and_templates_are_edited_in_place_and_the_command_is_equal(app, tmp_path):
    metadata, tensors = tiny_llama()
    metadata |= {"my.note": (STR, b"a\r\n\xff"), "tokenizer.chat_template": (STR, b"\xff\r\n{{ messages[0].content }}")}
    write(path := tmp_path / "it's.gguf", metadata, tensors)
    app.open(path).go("key=llama.context_length")
    app.button("Edit").click()
    apply(app, "New value", "-1")
    app.expect_error("whole numbers from 0 to 4294967295")
    apply(app, "New value", "4096")
    expect(app.row("context_length")).to_contain_text("4096")
    app.button("Add a key").click()
    app.page.get_by_role("textbox", name="New key").fill("general.license")
    apply(app, "New value", "$(x) 'y'")
    expect(app.page.get_by_role("region", name="Value", exact=True)).to_contain_text("$(x) 'y'")
    app.go("key=my.note")
    app.button("Edit").click()
    expect(app.page.get_by_role("textbox", name="New value")).to_have_value(r'"a\r\n\udcff"')
    apply(app, "New value", r'"b\r\n\udcff"')
    expect(bar(app)).to_contain_text("3 changes")
    app.go(f"key={T}scores")
    app.page.get_by_role("listbox", name="Items").get_by_role("option").nth(3).dblclick()
    apply(app, "New value of item 3", "0.25")
    expect(bar(app)).to_contain_text("4 changes")
    app.go("view=explore&tensor=output.weight")
    app.button("Rename").click()
    apply(app, "New name", "head.weight")
    expect(bar(app).get_by_role("alert")).to_have_text("Editing adds 1 error")
    app.button("Remove").click()
    expect(bar(app)).to_contain_text("Remove the tensor output.weight")

    app.go(f"view=tokenizer&token={TURN_END}")
    app.button("Edit the text").click()
    apply(app, "New text, as stored", "<|done|>")
    expect(app.page.get_by_role("region", name="Token", exact=True)).to_contain_text("<|done|>")
    app.button("Role or type").click()
    app.button("Use as EOS").click()
    expect(app.page.get_by_role("region", name="Token", exact=True)).to_contain_text("end of text (EOS)")
    app.button("Chat template").click()
    source = app.page.get_by_role("textbox", name="Template source")
    source.press("Control+End")
    source.press_sequentially("{{ eos")
    expect(bar(app)).to_contain_text("tokenizer.chat_template")
    app.page.keyboard.type("_token }}")  # the editor still has the focus
    expect(app.page.get_by_role("region", name="Rendered text")).to_contain_text("Hello!<|done|>")
    app.button("Variants").click()
    app.button("Copy to a new variant").click()
    apply(app, "Name of the variant", "rag")
    expect(bar(app)).to_contain_text("10 changes")

    app.button("Command").click()
    run_its_command(app, tmp_path)
    (folder := tmp_path / "page").mkdir()
    copy = saved(app, folder)
    assert copy.read_bytes() == (tmp_path / "it's-edited.gguf").read_bytes()
    assert copy.read_bytes().count(b"\xff\r\n{{") == 2
    with ggufscope.open(copy) as model:
        template = "\\xff\r\n{{ messages[0].content }}{{ eos_token }}"
        assert model.metadata["tokenizer.chat_template"] == model.metadata["tokenizer.chat_template.rag"] == template
        assert (model.metadata["my.note"], model.metadata[f"{T}scores"][3]) == ("b\r\n\\xff", 0.25)


def test_a_finding_of_verify_is_fixed_with_the_sources_value(app, synthetic, tmp_path):
    with ggufscope.open(synthetic / "m-Q8_0.gguf") as model:
        model.save(wrong := tmp_path / "wrong.gguf", {"llama.rope.freq_base": 77.0})
    app.open(synthetic / "m-BF16.gguf").open(wrong).go("view=compare&with=m-BF16.gguf&pane=verify")
    app.button("Fix").click()
    expect(app.page.get_by_role("region", name="Verification")).to_contain_text("Faithful to m-BF16.gguf")


def rename(app):
    app.go("key=general.name")
    app.button("Edit").click()
    apply(app, "New value", "Another name")
    expect_changes(app, "Another name")


def expected_copy(source, folder):
    with ggufscope.open(source) as model:
        files = model.save(folder / "m-edited.gguf", {"general.name": "Another name"}).files
    return {Path(file.path).name: Path(file.path).read_bytes() for file in files}


def test_a_split_model_is_saved_as_a_set(app, tmp_path):
    shards, downloads = write_shards(tmp_path / "m-00001-of-00003.gguf", 3), []
    rename(app.open(*shards))
    with app.page.expect_download(lambda download: downloads.append(download) or len(downloads) == 3):
        app.button("Save a copy").click()
    assert {each.suggested_filename: each.path().read_bytes() for each in downloads} == expected_copy(
        shards[0], tmp_path
    )
    expect(app.button("Save only 1 changed shard")).to_be_visible()


def test_a_hub_model_streams_to_a_folder_or_else_gets_the_command(new_app, hub, tmp_path):
    shards = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    hub.add("o/r", *shards)
    app = new_app().visit().settings(hub=hub.url).open_link("o/r")
    app.page.evaluate(CHOOSE_OWN_FOLDER)
    rename(app)
    save = app.button(re.compile(r"Save a copy \(downloads [\d.]+ KiB\)"))
    hub.delay = 2
    save.click()
    bar(app).get_by_role("button", name="Cancel").click()
    expect(save).to_be_visible()
    assert app.page.evaluate(LIST_OWN_FOLDER) == {}

    hub.delay = 0
    save.click()
    app.expect_text("Saved m-edited-00001-of-00002.gguf and 1 more shard")
    save.click()
    app.expect_error("no file is ever replaced")
    found = {name: base64.b64decode(data) for name, data in app.page.evaluate(LIST_OWN_FOLDER).items()}
    assert found == expected_copy(shards[0], tmp_path)

    app.page.evaluate("delete window.showDirectoryPicker")
    app.button("Command").click()
    app.expect_text("This browser cannot write a linked model to disk")
    expect(bar(app)).to_contain_text(re.compile(r"ggufscope edit \S*o/r/\S+ --out m-edited.gguf --set 'general.name"))
    expect(save).to_have_count(0)


def test_a_file_that_is_not_whole_offers_no_edit(app, cases):
    app.open(cases / "truncated.gguf").go("key=general.name")
    expect(app.button("Copy")).to_be_visible()
    expect(app.button(re.compile("^(Edit|Remove|Add a key)$"))).to_have_count(0)


def test_a_copy_past_4_gib_is_saved_without_being_read(app, tmp_path):
    app.open(source := write_large(tmp_path / "large.gguf"))
    app.button("Fix").click()
    with app.page.expect_download() as download:
        app.button("Save a copy").click()
    try:
        assert_is_fixed_copy(download.value.path(), source)
    finally:
        download.value.delete()
    assert app.status_bytes("Read") < 2**22
