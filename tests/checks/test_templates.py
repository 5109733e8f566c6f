"""The rules about chat templates, on the tiny llama, whose vocabulary has ChatML's two markers."""

import pytest

import ggufscope
from ggufscope.reports.strict_json import strict
from tests.support.chat_templates import SHORT
from tests.support.command import run
from tests.support.gguf_bytes import BOOL, STR, U32, write
from tests.support.llama_server import llama_server
from tests.support.tiny_models import NORMAL, TEMPLATE, TURN_END, TURN_START, items, tiny_llama

EACH = "{% for m in messages %}BODY{% endfor %}".replace
IN_PARTS = "{% for part in m.content %}{{ part['text'].strip() }}{% endfor %}<|im_end|>"


def check(tmp_path, template, change=None):
    metadata, tensors = tiny_llama()
    metadata["tokenizer.chat_template"] = (STR, template)
    if change:
        change(metadata)
    write(tmp_path / "m.gguf", metadata, tensors)
    with ggufscope.open(tmp_path / "m.gguf") as opened:
        findings = opened.check()
    return strict(findings)


@pytest.mark.parametrize(
    "template",
    [
        "chatml",
        EACH("BODY", IN_PARTS),
        EACH("BODY", "{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]{% else %}{{ m.content }}</s>{% endif %}"),
        EACH("BODY", "<|{{ m.role }}|>\n{{ m.content }}{{ eos_token }}\n") + "<|assistant|>\n",
        EACH("BODY", "<|im_start|>{{ m.content }}{% if loop.last %}<|im_end|>{% endif %}") + "<|im_start|>",
        "{% if messages | length > 1 %}{{ raise_exception('One turn only') }}{% endif %}" + TEMPLATE,
        "{{ bos_token }}<tools></tools>" + TEMPLATE,
        "{% for tool in tools %}{{ tool }}{% endfor %}" + TEMPLATE,
        "{{ raise_exception('Give a source language.') }}",
        "{% if messages[0].role != 'system' %}{{ messages.nope() }}{% endif %}" + TEMPLATE,
        EACH("BODY", "{% if m.role in ('query', 'document') %}{{ m.content }}{% endif %}"),
    ],
    ids=[
        "built in",
        "content in parts",
        "Llama 2",
        "Zephyr",
        "stop at the end",
        "single turn",
        "BOS and tags",
        "tools",
        "refusal",
        "needs a system turn",
        "reranker",
    ],
)
def test_sound_templates_raise_no_alarm(tmp_path, template):
    assert {finding["severity"] for finding in check(tmp_path, template)} <= {"info"}


@pytest.mark.parametrize(
    "start", ["{{ 'Functions: ' + functions }}", "{% set seen = [] %}{% set _ = seen.append(1) %}"]
)
def test_what_only_llama_cpp_allows_is_a_note(has_llama_cpp, tmp_path, start):
    [found] = check(tmp_path, start + TEMPLATE)
    assert (found["severity"], found["code"]) == ("info", "template-fails")
    if has_llama_cpp:
        with llama_server(tmp_path / "m.gguf") as apply_template:
            assert "Hello" in apply_template(messages=SHORT)


@pytest.mark.parametrize(
    ("template", "severity", "code", "said"),
    [
        (TEMPLATE + "\n{% if %}", "error", "template-syntax", "line 2"),
        ("{{ 'x' * 100000000 }}", "error", "template-fails", "limit"),
        ("{{ messages[0].content.nope() }}", "warning", "template-fails", "nope"),
        ("chat-ml", "warning", "template-fails", "leaves the user's words out"),
        ("{{ bos_token }}Hello", "warning", "template-fails", "leaves the user's words out"),
        (TEMPLATE.replace("<|im_start|>", "<start_of_turn>"), "warning", "marker-not-special", "<start_of_turn>"),
        (EACH("BODY", "{{ m.role }}: {{ m.content }}\n") + "assistant:", "warning", "no-stop-token", "run on"),
    ],
)
def test_faulty_templates_are_named(tmp_path, template, severity, code, said):
    [found] = [f for f in check(tmp_path, template) if f["severity"] != "info"]
    assert (found["severity"], found["code"], found["key"]) == (severity, code, "tokenizer.chat_template")
    assert said in found["message"]


@pytest.mark.parametrize("marker", ["<|im_start|>", "[BOT]", "]~b]", "<s|turn>>"])
def test_a_marker_that_is_typed_as_text_is_linked_to_its_token(tmp_path, marker):
    def change(metadata):
        items(metadata, "tokenizer.ggml.tokens")[TURN_START] = marker
        items(metadata, "tokenizer.ggml.token_type")[TURN_START] = NORMAL

    [found] = check(tmp_path, TEMPLATE.replace("<|im_start|>", marker), change)
    assert (found["code"], found["token"]) == ("marker-not-special", TURN_START)
    assert "llama.cpp splits it up" in found["message"]


def test_a_turn_that_ends_in_a_token_that_does_not_stop_gets_the_flag_that_mends_it(tmp_path):
    def change(metadata):
        items(metadata, "tokenizer.ggml.tokens")[TURN_END] = "<|over|>"
        del metadata["tokenizer.ggml.eot_token_id"]

    template = TEMPLATE.replace("<|im_end|>", "<|over|>")
    [found] = check(tmp_path, template, change)
    assert (found["code"], found["fix"]) == (
        "no-stop-token",
        f"--override-kv tokenizer.ggml.eos_token_id=int:{TURN_END}",
    )
    assert found["fix"] in run("check", tmp_path / "m.gguf").stdout

    def mended(metadata):
        change(metadata)
        metadata |= {"tokenizer.ggml.eos_token_id": (U32, TURN_END), "tokenizer.ggml.add_bos_token": (BOOL, True)}

    assert check(tmp_path, template, mended) == []


def test_an_id_under_its_older_key_is_checked_too(tmp_path):
    key = "tokenizer.ggml.prefix_token_id"
    [found] = check(tmp_path, TEMPLATE, lambda metadata: metadata.update({key: (U32, 300)}))
    assert (found["code"], found["key"]) == ("special-token-id", key)


def test_a_name_that_llama_cpp_does_not_expand_is_no_template(tmp_path):
    (found,) = check(tmp_path, "llama3")
    assert (found["severity"], found["code"]) == ("warning", "template-fails")
    assert "--no-jinja" in found["message"]
