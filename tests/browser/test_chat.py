"""The Chat template pane."""

import json
from contextlib import suppress

import transformers
from playwright.sync_api import Error, expect

from tests.support.chat_templates import ENDLESS, GREEDY, TEMPLATES, TOOL_TALK, WEATHER
from tests.support.gguf_bytes import STR, write
from tests.support.tiny_models import TEMPLATE, tiny_llama

CHAT = "view=tokenizer&pane=chat"
OVERFLOWING = """{% set ns = namespace(a=[]) %}
{% for i in range(9999) %}{% set ns.a = [[[[[[[[[[ns.a]]]]]]]]]] %}{% endfor %}{{ ns.a | tojson }}"""


def field(app, name):
    return app.page.get_by_role("textbox", name=name, exact=True)


def expect_rendered(app, text):
    expect(app.page.get_by_role("region", name="Rendered text")).to_have_js_property("textContent", text)


def expect_source(app, text):
    expect(field(app, "Template source").locator(".cm-line")).to_have_text(text.split("\n"))


def chips(app):
    return app.page.get_by_role("list", name="Tokens").get_by_role("listitem")


def test_text_and_ids_follow_the_conversation_and_equal_those_of_transformers(app, synthetic):
    reference = transformers.AutoTokenizer.from_pretrained(synthetic / "checkpoint")

    def expect_like_transformers(messages, **options):
        expect_rendered(app, reference.apply_chat_template(messages, tokenize=False, **options))
        ids = reference.apply_chat_template(messages, **options)["input_ids"]
        expect(chips(app).locator("small")).to_have_text(list(map(str, ids)))

    app.open(synthetic / "m-Q4_K_M.gguf").go(CHAT)
    field(app, "System prompt").fill("Be <b>brief</b>.")
    app.button("Remove message 3").click()
    field(app, "Text of message 2").fill("Grüße 🙂")
    app.page.get_by_role("checkbox", name="Add the generation prompt").uncheck()
    said = {"system": "Be <b>brief</b>.", "user": "Hello!", "assistant": "Grüße 🙂"}
    expect_like_transformers([{"role": role, "content": content} for role, content in said.items()])

    app.button("JSON").click()
    field(app, "Conversation as JSON").fill('{"messages": [')
    app.expect_error("The conversation is not valid JSON")
    field(app, "Conversation as JSON").fill(json.dumps({"messages": TOOL_TALK, "tools": [WEATHER]}))
    app.button("Form").click()
    field(app, "Template source").fill(TEMPLATES["tools"])
    expect_like_transformers(TOOL_TALK, tools=[WEATHER], chat_template=TEMPLATES["tools"], add_generation_prompt=True)

    tools = [{"least": 0.0, "most": 2**63 - 1, "keys": {"b": 1, "2": 1, "1": 1}}]  # JavaScript would rewrite each
    field(app, "Template source").fill("{{ tools | tojson }}")
    field(app, "Tools as JSON").fill(json.dumps(tools))
    expect_like_transformers(TOOL_TALK, tools=tools, chat_template="{{ tools | tojson }}")
    app.button("JSON").click()
    app.button("Form").click()
    app.expect_text("this stays JSON")


def test_a_template_is_chosen_edited_mended_and_saved(new_app, tmp_path):
    app = new_app().visit()
    metadata, tensors = tiny_llama()
    variant = {"tokenizer.chat_template.tool_use": (STR, "{{ tools[0].function.name }}")}
    write(tmp_path / "m.gguf", metadata | variant, tensors)
    app.page.context.route("**/jinja.pack", lambda route: route.fulfill(status=404))
    app.open(tmp_path / "m.gguf").go(CHAT)
    app.expect_error("The template renderer could not start: engine/jinja.pack")
    app.page.context.unroute_all()
    app.button("Try again").click()
    app.expect_text("<|im_start|>user")

    app.button("Use an example").click()
    expect_rendered(app, "get_weather")
    app.page.get_by_role("combobox", name="Variant").select_option("default")
    source = field(app, "Template source")
    expect_source(app, TEMPLATE)

    source.fill("one\ntwo\n{% if %}\nfour")
    app.expect_error("does not parse at line 3")
    app.button("Go to line 3").click()
    app.page.keyboard.type("here")
    expect_source(app, "one\ntwo\nhere{% if %}\nfour")

    mended = "<|im_start|>x[INST]é\n"
    source.fill(mended)
    app.expect_text("a marker that splits into pieces: [INST]")
    expect(chips(app).and_(app.page.locator("[aria-current]")).locator("bdi")).to_have_text(list("[INST]"))
    app.button("Vocabulary").click()
    app.button("Chat template").click()
    with app.page.expect_download() as download:
        app.button("Save .jinja").click()
    assert (download.value.suggested_filename, download.value.path().read_text("utf-8")) == ("m.jinja", mended)
    app.button("Revert").click()
    expect_source(app, TEMPLATE)


def test_edits_outlast_everything_but_a_yes_and_a_saved_template_loads(new_app, tmp_path):
    app = new_app().visit()
    metadata, tensors = tiny_llama()
    model, questions = tmp_path / "通义千问.gguf", []
    write(model, metadata | {"tokenizer.chat_template": (STR, "chatml")}, tensors)
    app.page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.dismiss()))
    app.open(model).go(CHAT)
    app.expect_text("<|im_start|>user")
    app.expect_text("llama.cpp takes its own ChatML")
    app.button("Use an example").click()
    source, edited = field(app, "Template source"), "é{{ messages[0].content }}"
    source.fill(edited)
    app.expect_text("leaves out the tools, the assistant's words in message 2 and the user's words in message 3")

    app.button("Revert").click()
    app.button(f"Close {model.name}").click()
    with app.page.expect_event("dialog"):
        app.page.evaluate("setTimeout(() => location.reload())")
    assert questions == ["confirm", "confirm", "beforeunload"]
    app.open(model)
    app.until("model-open", lambda: app.page.workers[0].evaluate("setTimeout(close)"))
    expect_source(app, edited)

    with app.page.expect_download() as download:
        app.button("Save .jinja").click()
    assert download.value.suggested_filename == "通义千问.jinja"
    download.value.save_as(saved := tmp_path / "通义千问.jinja")
    app.button(f"Close {model.name}").click()
    app.expect_tabs()
    app.drop(saved)
    app.expect_text("通义千问.jinja is a chat template")
    app.drop(model)
    expect_source(app, edited)
    expect_rendered(app, "éHello!")
    assert len(questions) == 3

    source.fill("unsaved")
    model.unlink()
    for worker in app.page.workers:
        with suppress(Error):  # the template's renderer ends with the engine
            worker.evaluate("setTimeout(close)")
    with app.page.expect_download() as download:
        app.button("Save the edited default template").click()
    assert download.value.path().read_text() == "unsaved"


def test_a_runaway_template_costs_a_message_and_not_the_model(new_app, tmp_path):
    app = new_app().visit()
    metadata, tensors = tiny_llama()
    del metadata["tokenizer.chat_template"]
    write(tmp_path / "base.gguf", metadata, tensors)
    app.open(tmp_path / "base.gguf").go(CHAT)
    app.expect_text("Paste a template")
    source = field(app, "Template source")
    for template, cause in [(ENDLESS, "5 seconds"), (GREEDY, "512 MiB of memory"), (OVERFLOWING, "too deeply")]:
        source.fill(template)
        app.expect_error(cause)

    source.fill(ENDLESS)
    source.press_sequentially("each key asks for a render")
    source.fill("{{ messages[0].content }}")
    expect_rendered(app, "Hello!")
    assert len(app.marks("engine-ready")) == 1
    assert app.status_bytes("Engine memory") < 256 * 2**20
