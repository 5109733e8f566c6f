import json
from pathlib import Path

from playwright.sync_api import expect

from tests.support.command import run_json
from tests.support.gguf_bytes import STR, U32, U64, write
from tests.support.tiny_checkpoints import save, tiny_adapter
from tests.support.tiny_models import TEMPLATE, TYPE_F32, VOCAB, WIDTH, tiny_llama, weights


def finding(app, code):
    return app.page.get_by_role("list", name="Findings").get_by_role("listitem").filter(has_text=code)


def test_faults_show_on_the_overview_lead_to_their_cause_and_go_into_the_report(app, tmp_path):
    metadata, tensors = tiny_llama()
    metadata |= {
        "llama.context_length": (U64, 2048),
        "tokenizer.ggml.eos_token_id": (U32, VOCAB),
        "tokenizer.chat_template": (STR, TEMPLATE + "{% <img src=x onerror=fail()> %}"),
    }
    write(path := tmp_path / "m.gguf", metadata, tensors)
    expected = run_json("check", path, status=1)["findings"]
    app.open(path)
    tab = app.page.get_by_role("tab", name="Checks")
    expect(tab.get_by_role("img")).to_have_accessible_name("2 errors")
    expect(finding(app, "llama.context_length")).to_contain_text("--override-kv llama.context_length=int:2048")

    tab.click()
    expect(finding(app, "").locator("b + p")).to_have_text([each["message"] for each in expected])
    finding(app, "llama.context_length").get_by_role("button", name="Show the key").click()
    expect(app.row("context_length")).to_contain_text("uint64")
    app.page.go_back()
    finding(app, "special-token-id").get_by_role("button", name="Show the token").click()
    app.expect_text("Token 2")
    app.page.go_back()
    finding(app, "template-syntax").get_by_role("button", name="Show the template").click()
    app.expect_error("does not parse")
    app.page.go_back()

    app.button("Copy report for an issue").click()
    app.button("Copied").wait_for()
    copied = app.page.evaluate("navigator.clipboard.readText()")
    assert all(f"`{each['code']}`" in copied for each in expected)
    app.button("Save report").click()
    with app.page.expect_download() as download:
        app.button("JSON").click()
    saved, native = json.loads(Path(download.value.path()).read_text()), run_json("report", path)
    assert saved.pop("versions")["ggufscope"] == native.pop("versions")["ggufscope"]
    assert saved == native


def test_a_control_vector_is_held_against_the_model_that_is_open(app, tiny, tmp_path):
    metadata = {"general.architecture": (STR, "controlvector"), "controlvector.model_hint": (STR, "llama")}
    faulty = [("direction.0", 2 * WIDTH), ("misnamed", 2 * WIDTH), ("direction.2", WIDTH)]
    tensors = [weights(name, (size,), TYPE_F32) for name, size in [("direction.1", 2 * WIDTH), *faulty]]
    write(tmp_path / "vector.gguf", metadata, tensors)
    app.open(tmp_path / "vector.gguf").go("view=checks")
    app.expect_text("Open the model that it goes with")
    app.expect_text("3 errors. Checked in part: header.")
    app.open(tiny).button("vector.gguf").click()
    box = app.page.get_by_label("Filter findings")
    box.fill("hidden size")
    expect(finding(app, "Error")).to_contain_text(str(2 * WIDTH))
    app.button("Close tiny.gguf").click()
    app.expect_text("The filter matches 0 of 3 findings")
    box.fill("")
    expect(finding(app, "Error")).to_have_count(3)


def test_a_peft_adapter_is_held_against_the_gguf_that_is_open(app, tiny, tmp_path):
    save(folder := tmp_path / "lora", *tiny_adapter(), stem="adapter_model")
    (expected, *_) = run_json("check", folder, "--base", tiny, status=1)["findings"]
    app.open(tiny).open(*folder.iterdir()).go("view=checks")
    expect(finding(app, "adapter-base").first).to_contain_text(expected["message"])


def test_open_quants_that_disagree_say_so_until_one_is_closed(app, tmp_path):
    metadata, tensors = tiny_llama()
    write(first := tmp_path / "m-Q4_0.gguf", metadata, tensors)
    write(second := tmp_path / "m-Q8_0.gguf", metadata | {"tokenizer.chat_template": (STR, TEMPLATE + " ")}, tensors)
    expected = run_json("check", first, second)["models"][1]["findings"]
    app.open(first).open(second).go("view=checks")
    expect(finding(app, "").locator("b + p")).to_have_text([each["message"] for each in expected])
    expect(finding(app, "quants-differ")).to_have_count(1)
    app.button("Close m-Q4_0.gguf").click()
    expect(finding(app, "quants-differ")).to_have_count(0)
