import asyncio
import json
import sys

import pytest
import tokenizers
import transformers

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.native.isolation import in_subprocess
from ggufscope.tokenizer.chat import sandbox
from ggufscope.tokenizer.chat.conversation import Conversation, parse_conversation
from ggufscope.tokenizer.chat.rendering import TemplateError, render, variant_for
from tests.support.chat_templates import ENDLESS, GREEDY, RECURSIVE, SHORT, TALK, TEMPLATES, TOOL_TALK, WEATHER

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
REQUESTS = [
    {"messages": TALK},
    {"messages": TALK, "add_generation_prompt": False, "tools": []},
    {"messages": TOOL_TALK, "tools": [WEATHER]},
    {"messages": SHORT, "documents": [{"title": "A", "text": "B"}], "enable_thinking": False, "unk_token": "?"},
]


async def in_this_process(request):
    return sandbox.answer(request)


def rendered(source, request=SHORT, isolated=in_this_process):
    conversation = parse_conversation(json.dumps(request).encode(), "talk.json")
    return asyncio.run(render(isolated, source, conversation, SPECIAL))


def fault(source, isolated=in_this_process):
    with pytest.raises(TemplateError) as caught:
        rendered(source, isolated=isolated)
    return caught.value


@pytest.fixture(scope="module")
def reference():
    model = tokenizers.models.WordLevel({"<unk>": 0}, "<unk>")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(model), **SPECIAL)


@pytest.mark.parametrize("name", TEMPLATES)
def test_rendering_equals_transformers(reference, name):
    for request in REQUESTS:
        options = {"add_generation_prompt": True} | request
        expected = reference.apply_chat_template(
            options.pop("messages"), chat_template=TEMPLATES[name], tokenize=False, **options
        )
        assert rendered(TEMPLATES[name], request) == expected


@pytest.mark.parametrize(
    ("source", "kind", "line", "cause"),
    [
        ("a\nb\n{% if %}", "syntax", 3, "Expected an expression"),
        ("a\r\n{{ x | nonesuch }}", "syntax", 2, "No filter named 'nonesuch'"),
        ("{{ a }}\n\n{% break %}\n{{ b }}", "syntax", 3, "'break' outside loop"),
        ("\n{{ raise_exception('Roles must alternate') }}", "refusal", 2, "Roles must alternate"),
        ("{% macro m() %}\n{{ a.b.c }}\n{% endmacro %}\n{{ m() }}", "failure", 2, "'a' is undefined"),
        ("{% generation %}\n\n{{ 'a' + 1 }}{% endgeneration %}", "failure", 3, "TypeError"),
        ("\n{{ ''.__class__.__mro__ }}", "failure", 2, "sandbox forbids"),
        ("{{ raise_exception.__globals__.json }}", "failure", 1, "sandbox forbids"),
        ("{{ messages.append(1) }}", "failure", 1, "sandbox forbids"),
        ("{{ dict.update(messages[0], a=1) }}", "failure", 1, "update"),
        ("{{ namespace(__html__=1) }}", "failure", 1, "underscore"),
        ("{% set ns = namespace() %}{% set ns._a = 1 %}", "failure", 1, "underscore"),
        ("{% include 'pyproject.toml' %}", "failure", 1, "no loader"),
        ("{{ range(10**6) }}", "limit", 1, "Range too big"),
    ],
)
def test_what_transformers_rejects_has_a_kind_a_line_and_a_cause(reference, source, kind, line, cause):
    with pytest.raises(Exception):  # noqa: B017
        reference.apply_chat_template(SHORT, chat_template=source, tokenize=False)
    error = fault(source)
    assert (error.kind, error.line) == (kind, line)
    assert f"line {line}: " in str(error)
    assert cause in str(error)


def test_output_may_reach_its_limit_but_not_pass_it():
    assert len(rendered("{{ 'é' * messages | length * 5000000 }}")) == 5_000_000
    assert "10 MB of output" in str(fault("{{ 'é' * messages | length * 5000000 }}."))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (GREEDY, "512 MiB of memory at line 2"),
        ("{{ 'x' * 10**10 }}", "512 MiB of memory"),
        (RECURSIVE, "too deeply"),
        ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "too deeply"),
    ],
    ids=["doubling", "huge", "recursive", "nested"],
)
def test_a_greedy_template_costs_a_message(source, cause):
    error = fault(source, in_subprocess)
    assert error.kind == "limit"
    assert cause in str(error)


@pytest.mark.parametrize("source", [ENDLESS, "{{ 9**(9**9) }}"], ids=["loop", "power"])
def test_an_endless_template_is_stopped(monkeypatch, source):
    monkeypatch.setattr(limits, "TEMPLATE_SECONDS", limits.Limit(1, "1 second"))
    assert "runs past the limit" in str(fault(source, in_subprocess))


def test_the_renderer_imports_nothing_from_the_current_folder(tmp_path, monkeypatch):
    for name in ("jinja2", "json"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    assert rendered("{{ messages[0].content }} é", isolated=in_subprocess) == "Hello é"


def test_a_renderer_that_cannot_start_is_not_the_templates_fault(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(Error, match="could not start") as caught:
        rendered("", isolated=in_subprocess)
    assert not isinstance(caught.value, TemplateError)


@pytest.mark.parametrize("tools", [None, [], [WEATHER]])
@pytest.mark.parametrize("names", [["default"], ["default", "rag", "tool_use"]])
def test_the_variant_is_the_one_that_transformers_takes(reference, monkeypatch, names, tools):
    sources = {name: f"{name} source" for name in names}
    monkeypatch.setattr(reference, "chat_template", sources)
    assert sources[variant_for(sources, Conversation(SHORT, tools))] == reference.get_chat_template(tools=tools)


def test_an_openai_request_gives_its_further_variables():
    request = {"model": "m", "messages": SHORT, "tools": None, "chat_template_kwargs": {"enable_thinking": False}}
    assert rendered("{{ enable_thinking }} {{ tools }} {{ add_generation_prompt }}", request) == "False None True"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"[{'role': 'user'}]", "not valid JSON.*line 1 column 3"),
        (b'{"role": "user", "content": "Hi"}', "must be a list of messages"),
        (b"[]", "has no messages"),
        (b'["Hi"]', '"messages" must be a list of objects'),
        (b'[{"role": "user"}, {"from": "gpt"}]', 'message 2 has no "role"'),
        (b'{"messages": [{"role": "user"}], "tools": {}}', '"tools" must be a list of objects'),
        (b'{"messages": [{"role": "user"}], "add_generation_prompt": "no"}', "true or false"),
        (b'{"messages": [{"role": "user"}], "continue_final_message": true}', "not supported"),
        (b"[" * 5000, "32 levels"),
        (b" " * 10_000_001, "10 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_conversation_is_refused_with_its_cause(data, cause):
    with pytest.raises(Error, match=f"talk.json.*{cause}"):
        parse_conversation(data, "talk.json")
