import json

import pytest
import transformers

from tests.support.chat_templates import SHORT, TALK, TEMPLATES, TOOL_TALK, WEATHER
from tests.support.command import run, run_json
from tests.support.gguf_bytes import ARR, BOOL, STR, write
from tests.support.llama_server import llama_server
from tests.support.tiny_models import tiny_bpe_llama, tiny_llama

BOS, EOS, SPACE = 1, 2, 259


@pytest.fixture
def given(tmp_path):
    """The options for a conversation and, if there is one, a template."""

    def options(conversation=SHORT, template=None, encoding="utf-8", newline="\n"):
        (tmp_path / "talk.json").write_text(json.dumps(conversation, indent=1), encoding, newline=newline)
        if template is None:
            return ["--messages", tmp_path / "talk.json"]
        (tmp_path / "fix.jinja").write_text(template, encoding, newline=newline)
        return ["--messages", tmp_path / "talk.json", "--template", tmp_path / "fix.jinja"]

    return options


def tiny_with(folder, changes):
    metadata, tensors = tiny_llama()
    write(folder / "m.gguf", {key: value for key, value in (metadata | changes).items() if value}, tensors)
    return folder / "m.gguf"


@pytest.mark.parametrize(("label", "talk"), [("Q4_K_M", TALK), (None, SHORT)])
def test_a_gguf_and_its_checkpoint_give_the_text_and_ids_of_transformers(samples, given, label, talk):
    reference = transformers.AutoTokenizer.from_pretrained(samples.checkpoint)
    result = run_json("chat", samples.gguf(label) if label else samples.checkpoint, *given(talk))
    assert result["text"] == reference.apply_chat_template(talk, add_generation_prompt=True, tokenize=False)
    assert result["ids"] == reference.apply_chat_template(talk, add_generation_prompt=True)["input_ids"]


@pytest.mark.parametrize("template", ["b", "{{ bos_token }}b{{ eos_token }}"])
def test_a_gguf_gets_the_bos_and_eos_that_it_asks_for_once(tmp_path, given, template):
    model = tiny_with(tmp_path, {"tokenizer.ggml.add_eos_token": (BOOL, True)})
    result = run_json("chat", model, *given(template=template))
    assert result["ids"] == [BOS, SPACE, SPACE + 2, EOS]
    assert result["text"] in ("b", "<s>b</s>")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_give_the_same_text(tiny, given, encoding):
    template = "{% for message in messages %}\né{{ message.content }}\n{% endfor %}\n"
    assert run_json("chat", tiny, *given(SHORT, template, encoding, "\r\n"))["text"] == "éHello\n"


def test_variants_are_chosen_by_the_tools_or_by_name(tmp_path, given):
    names = ["tool_use", "rag"]
    variants = {f"tokenizer.chat_template.{name}": (STR, name) for name in names}
    model = tiny_with(tmp_path, variants | {"tokenizer.chat_templates": (ARR, (STR, names))})
    assert run_json("chat", model, *given({"messages": SHORT, "tools": [WEATHER]}))["text"] == "tool_use"
    assert run_json("chat", model, *given(), "--variant", "rag")["text"] == "rag"
    assert "Did you mean rag?" in run("chat", model, *given(), "--variant", "rags", status=2).stderr


def test_a_split_marker_is_named_and_control_characters_do_not_reach_the_terminal(tiny, given):
    done = run("chat", tiny, *given(template="[INST]\x1b[2J\nsecond line"))
    assert done.stdout.startswith("[INST]\\x1b[2J\nsecond line\n")
    assert "\x1b" not in done.stdout
    assert "splits into pieces: [INST]" in done.stderr


def test_ids_from_an_unknown_pre_tokenizer_are_called_a_guess(tmp_path, given):
    metadata, tensors = tiny_bpe_llama()
    write(tmp_path / "m.gguf", metadata | {"tokenizer.ggml.pre": (STR, "nonesuch")}, tensors)
    assert "guess" in run("chat", tmp_path / "m.gguf", *given(), "--json").stderr


def prompt_of_llama_server(model, messages):
    with llama_server(model) as apply_template:
        return apply_template(messages=messages)


@pytest.mark.parametrize(
    ("default", "tool_use"),
    [
        ("chatml", None),
        ("", None),
        ("chatml", "{% for m in messages %}{{ m.content + '|' if m.content is string }}{% endfor %}"),
    ],
)
def test_the_name_chatml_gives_the_prompt_of_llama_cpp(has_llama_cpp, tmp_path, given, default, tool_use):
    key = "tokenizer.chat_template"
    model = tiny_with(tmp_path, {key: (STR, default), f"{key}.tool_use": tool_use and (STR, tool_use)})
    talk = [*TALK[:3], {"role": "user", "content": [{"type": "text", "text": text} for text in ("one", "two")]}]
    talk = TALK if tool_use else talk
    result = run_json("chat", model, *given(talk))
    assert not has_llama_cpp or result["text"] == prompt_of_llama_server(model, talk)
    assert "so llama.cpp takes" in result["remarks"][0]["text"]


@pytest.mark.parametrize(("name", "said"), [("llama3", "--no-jinja"), ("chatml\n", "no line end")])
def test_a_name_that_llama_cpp_would_send_as_a_word_is_an_error(has_llama_cpp, tmp_path, given, name, said):
    model = tiny_with(tmp_path, {"tokenizer.chat_template": (STR, name)})
    assert not has_llama_cpp or prompt_of_llama_server(model, SHORT) == name.strip()
    assert said in run("chat", model, *given(), status=2).stderr


@pytest.mark.parametrize(
    ("template", "lost"),
    [
        (TEMPLATES["tools"], None),
        ("{{ tools | tojson(true) | upper }}{{ messages | tojson(true) | upper }}", None),
        ("{{ messages }}", "the tools"),
        ("{{ tools }}{{ messages[1:] }} Weather?", "the user's words in message 1"),
        ("{{ tools }}{{ messages[0] }}", "the tool calls and the tool's words in message 3"),
        ("{{ messages if messages[0].content == 'Weather?' else raise_exception('No') }}", "the tools"),
    ],
)
def test_what_a_template_leaves_out_is_named(tiny, given, template, lost):
    tool = {"type": "function", "function": {"name": "tides", "description": "In Zürich"}}
    done = run("chat", tiny, *given({"messages": TOOL_TALK, "tools": [tool]}, template))
    warning = f"Warning: The template leaves out {lost}, so the model never sees them."
    assert [line for line in done.stderr.splitlines() if "leaves out" in line] == ([warning] if lost else [])


def test_each_failure_names_its_cause(tmp_path, tiny, given):
    def complaint(*arguments):
        return run("chat", *arguments, status=2).stderr

    refusing = "\n{{ raise_exception('No\x1b') }}"
    assert "refuses this conversation at line 2: No\\x1b" in complaint(tiny, *given(template=refusing))
    assert "fix.jinja is empty" in complaint(tiny, *given(template=""))
    assert "none.json" in complaint(tiny, "--messages", tmp_path / "none.json")
    assert "--template" in complaint(tiny_with(tmp_path, {"tokenizer.chat_template": None}), *given())
