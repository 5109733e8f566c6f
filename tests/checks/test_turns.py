"""Faults in prompts and replies, in GGUFs and checkpoints, beside sound families. The verdicts are model-labelled."""

import re
import subprocess

import pytest

import ggufscope
from ggufscope.checks import template, turns
from ggufscope.native.host import hosted
from tests.support import ggml
from tests.support.chat_templates import in_this_process
from tests.support.gguf_bytes import ARR, BOOL, I32, STR, U32, write
from tests.support.tiny_checkpoints import save, tiny_checkpoint
from tests.support.tiny_models import CONTROL, NORMAL, TEMPLATE, TURN_END, TURN_START, items, tiny_bpe_llama
from tests.support.vocabularies import PUBLIC_VOCABULARIES

CODES = {rule.code for rule in [*template.rules, *turns.rules]}
LETTER, SPARE = 67, TURN_START - 1  # "a", and the last ordinary token
UNOPENED = TEMPLATE[: TEMPLATE.index("{% if add_generation_prompt")]
WITH_TOOLS = "{% if tools %}BODY{% endif %}".replace
FORMAT = "{% for m in messages %}{{ TURN }}{% endfor %}".replace
LLAMA2 = FORMAT("TURN", "bos_token + '[INST] ' + m.content + ' [/INST]' if m.role == 'user' else m.content + eos_token")
MISTRAL = {"chat": LLAMA2, "eot_token_id": None, "special": {TURN_START: "[INST]", TURN_END: "[/INST]", SPARE: "<pad>"}}
APPENDS_EOS = {
    "type": "TemplateProcessing",
    "single": [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}],
    "special_tokens": {"</s>": {"id": "</s>", "ids": [2], "tokens": ["</s>"]}},
}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(type(hosted(None).host), "render", staticmethod(in_this_process))


def alarms(path):
    with ggufscope.open(path) as model:
        return [found for found in model.check() if found.severity != "info" and found.code in CODES]


def gguf(folder, chat=TEMPLATE, special=None, normal=(), **keys):
    """`special` respells tokens as control. A key without a dot is one of tokenizer.ggml, and None removes it."""
    metadata, tensors = tiny_bpe_llama()
    for token, text in (special or {}).items():
        items(metadata, "tokenizer.ggml.tokens")[token] = text
        items(metadata, "tokenizer.ggml.token_type")[token] = NORMAL if token in normal else CONTROL
    for key, value in (keys | {"tokenizer.chat_template": chat}).items():
        kind = {str: STR, bool: BOOL, int: U32}.get(type(value))
        metadata[key if "." in key else f"tokenizer.ggml.{key}"] = value if kind is None else (kind, value)
    write(folder / "m.gguf", {key: value for key, value in metadata.items() if value}, tensors)
    return folder / "m.gguf"


def checkpoint(folder, name="model", chat=TEMPLATE, special=None, **changes):
    """Each of `changes` is merged into the JSON file of its name, and None removes that."""
    files, tensors = tiny_checkpoint()
    files["tokenizer_config.json"]["chat_template"] = chat
    described = files["tokenizer.json"]
    for token, text in (special or {}).items():
        described["model"]["merges"].pop()
        described["model"]["vocab"] = {text if i == token else t: i for t, i in described["model"]["vocab"].items()}
        described["added_tokens"].append(described["added_tokens"][0] | {"id": token, "content": text})
    files |= {f"{stem}.json": value and files.get(f"{stem}.json", {}) | value for stem, value in changes.items()}
    save(folder / name, {name: value for name, value in files.items() if value}, tensors)
    return folder / name


def stopping_at(token, text):
    ids = {"eos_token_id": token}
    return {"config": ids, "generation_config": ids, "tokenizer_config": {"eos_token": text}}


TEMPLATE_FAULTS = [
    (UNOPENED, "no-generation-prompt", "<|im_start|>assistant"),
    (UNOPENED + "<|im_start|>user\n", "no-generation-prompt", "generation prompt"),
    (TEMPLATE.replace("if add_generation_prompt", "if add_generation_promt"), "no-generation-prompt", "its turn"),
    (FORMAT("TURN", "('Q: ' if m.role == 'user' else 'A: ') + m.content + '<|im_end|>'"), "no-generation-prompt", "A:"),
    (TEMPLATE.replace("<|im_start|>assistant", "<|im_start|>{{ speaker }}"), "template-placeholder", "{{ speaker }}"),
    (TEMPLATE.replace("<|im_start|>assistant", "assistant"), "no-generation-prompt", "<|im_start|>assistant"),
    (TEMPLATE + "<|im_end|>\n", "eos-after-prompt", "opens a reply"),
    (TEMPLATE + "{{ eos_token }}", "eos-after-prompt", "opens a reply"),
    (TEMPLATE.replace("<|im_start|>assistant", "<|im_start|>%s"), "template-placeholder", "%s"),
    (TEMPLATE.replace("<|im_start|>assistant", "<|im_start|>{}"), "template-placeholder", "{}"),
    ("{{ 'I am {{ persona | trim }}.' }}" + TEMPLATE, "template-placeholder", "{{ persona | trim }}"),
    ("{{ '{% if tools %}' }}" + TEMPLATE, "template-placeholder", "{% if tools %}"),
    ("{bos}{instruction}" + TEMPLATE, "template-placeholder", "{instruction}"),
    ("{system_prompt}\n" + TEMPLATE, "template-placeholder", "{system_prompt}"),
    ("{{ '{{ bos_token }}' }}" + TEMPLATE, "template-placeholder", "{{ bos_token }}"),
    ("{% if messages[0].role == 'system' %}{system}{% endif %}" + TEMPLATE, "template-placeholder", "{system}"),
    (WITH_TOOLS("BODY", "{{ tools | groupby('type') }}") + TEMPLATE, "template-beyond-engine", "groupby at line 1"),
    (WITH_TOOLS("BODY", "{{ tools[0] | from_json }}") + TEMPLATE, "template-beyond-engine", "from_json"),
    (TEMPLATE.replace("['content']", ".content.removeprefix('x')"), "template-beyond-engine", "removeprefix"),
    (
        {"default": TEMPLATE, "tool_use": "{% raw %}{% endraw %}" + TEMPLATE},
        "template-beyond-engine",
        "ignores the variant",
    ),
]


@pytest.mark.parametrize("make", [gguf, checkpoint])
@pytest.mark.parametrize(("chat", "code", "said"), TEMPLATE_FAULTS)
def test_a_template_fault_is_found_in_either_format(tmp_path, make, chat, code, said):
    given = {"chat": chat}
    if make is gguf and isinstance(chat, dict):
        given = {"chat": chat["default"], "tokenizer.chat_template.tool_use": chat["tool_use"]}
    [found] = alarms(make(tmp_path, **given))
    assert (found.severity, found.code) == ("warning", code)
    assert said in found.message


def test_syntax_that_llama_cpp_lacks_is_an_error_only_in_a_gguf(tmp_path):
    chat = "{% raw %}{% endraw %}" + TEMPLATE
    assert [alarms(make(tmp_path, chat=chat))[0].severity for make in (gguf, checkpoint)] == ["error", "warning"]


@pytest.mark.parametrize(
    ("make", "given", "code", "said"),
    [
        (gguf, {"bos_token_id": LETTER}, "wrong-bos", "bos_token_id=int:1"),
        (gguf, {"bos_token_id": 2}, "wrong-bos", "another marker"),
        (gguf, {"bos_token_id": TURN_START}, "wrong-bos", "<|im_start|>"),
        (gguf, {"bos_token_id": TURN_END, "special": {1: "<pad>"}}, "wrong-bos", "<|im_end|>"),
        (gguf, {"eos_token_id": LETTER}, "wrong-eos", f"eos_token_id=int:{TURN_END}"),
        (gguf, {"eos_token_id": TURN_START}, "wrong-eos", "starts a turn"),
        (gguf, {"eos_token_id": 1, "chat": None}, "wrong-eos", "eos_token_id=int:2"),
        (gguf, {"eos_token_id": 0}, "wrong-eos", "<unk>"),
        (gguf, {"eos_token_id": SPARE, "special": {SPARE: "<|vision_pad|>"}}, "wrong-eos", f"int:{TURN_END}"),
        (gguf, {"eos_token_id": SPARE, "special": {SPARE: "<unused7>"}}, "wrong-eos", "another marker"),
        *(
            (gguf, MISTRAL | {"eos_token_id": token}, "wrong-eos", "eos_token_id=int:2")
            for token in (1, LETTER, SPARE, TURN_START, TURN_END)
        ),
        (
            gguf,
            {"chat": None, "bos_token_id": 2, "special": {1: "<|begin_of_text|>", 2: "<|end_of_text|>"}},
            "wrong-bos",
            "bos_token_id=int:1",
        ),
        (gguf, {"chat": None, "eos_token_id": SPARE, "special": {SPARE: "<|end|>"}}, "missing-template", "<|end|>"),
        (gguf, {"special": {SPARE: "Node.js"}}, "words-as-control", "Node.js"),
        (gguf, {"eot_token_id": LETTER}, "wrong-eos", "eot_token_id"),
        (
            gguf,
            {"eos_token_id": SPARE, "special": {SPARE: "</think>"}, "chat": "</think>" + TEMPLATE},
            "wrong-eos",
            "another marker",
        ),
        (gguf, {"add_eos_token": True, "chat": None}, "eos-after-prompt", "add_eos_token=bool:false"),
        (gguf, {"suppress_tokens": (ARR, (I32, [TURN_END]))}, "no-stop-token", "suppress_tokens"),
        (gguf, {"special": {SPARE: "Ġनदी"}}, "words-as-control", "1 in all"),
        (gguf, {"chat": "", "general.name": "Gemma 3 1b It"}, "missing-template", "general.name"),
        (gguf, {"chat": None, "eos_token_id": TURN_END}, "missing-template", "EOS is <|im_end|>"),
        (
            checkpoint,
            {"chat": LLAMA2, **stopping_at(2, "</s>"), "tokenizer_config": {"bos_token": "a", "eos_token": "</s>"}},
            "wrong-bos",
            "bos_token",
        ),
        (checkpoint, {"tokenizer_config": {"eos_token": "<|im_start|>"}}, "wrong-eos", "starts a turn"),
        (checkpoint, {"generation_config": {"eos_token_id": [TURN_END, LETTER]}}, "wrong-eos", "generation_config"),
        (checkpoint, {"tokenizer": {"post_processor": APPENDS_EOS}}, "eos-after-prompt", "post_processor"),
        (checkpoint, {"tokenizer_config": {"add_eos_token": True}}, "eos-after-prompt", "add_eos_token"),
        (checkpoint, {"generation_config": {"eos_token_id": 2}}, "no-stop-token", "generation_config.json"),
        (checkpoint, {"generation_config": None, "config": {"eos_token_id": 2}}, "no-stop-token", "in config.json"),
        (checkpoint, {"generation_config": {"eos_token_id": TURN_START}}, "no-stop-token", "only at <|im_start|>"),
        (checkpoint, {"generation_config": {"eos_token_id": None}}, "no-stop-token", "has no eos_token_id"),
        (checkpoint, stopping_at(2, "</s>"), "no-stop-token", f"Add {TURN_END} to"),
        (
            checkpoint,
            {"name": "Tiny-Instruct", "special": {SPARE: "<|endoftext|>"}, **stopping_at(SPARE, "<|endoftext|>")},
            "no-stop-token",
            "<|im_end|>",
        ),
        *(
            (checkpoint, {"special": {SPARE: text}, **stopping_at(SPARE, text)}, "no-stop-token", "<|im_end|>")
            for text in ("<|end_of_text|>", "<eos>")
        ),
        (checkpoint, {"special": {SPARE: "New York"}}, "words-as-control", "New York"),
        (checkpoint, {"chat": None}, "missing-template", "EOS is <|im_end|>"),
        (checkpoint, {"chat": None, "name": "Tiny-Chat", **stopping_at(2, "</s>")}, "missing-template", "Tiny-Chat"),
        (checkpoint, {"chat": TEMPLATE.replace("<|im_start|>", "<|turn|>")}, "marker-not-special", "<|turn|>"),
        (checkpoint, {"tokenizer": {"truncation": {"max_length": 2048}}}, "tokenizer-cuts-or-pads", "2,048"),
        (checkpoint, {"tokenizer": {"padding": {"strategy": {"Fixed": 128}}}}, "tokenizer-cuts-or-pads", "128"),
        (checkpoint, {"tokenizer": {"padding": {"strategy": "BatchLongest"}}}, "tokenizer-cuts-or-pads", "padding"),
    ],
)
def test_a_fault_gets_one_warning_that_names_it(tmp_path, make, given, code, said):
    [found] = alarms(make(tmp_path, **given))
    assert (found.severity, found.code) == ("warning", code)
    assert said in f"{found.message} {found.fix}"


GEMMA = TEMPLATE.replace("<|im_start|>", "<start_of_turn>").replace("<|im_end|>", "<end_of_turn>")
GLM = FORMAT("TURN", "'<|' + m.role + '|>' + '<think></think>' * (m.role != 'user') + m.content") + "<|assistant|>"
RWKV = FORMAT("TURN", "m.role | title + ': ' + m.content + '\\n'") + "Assistant:"
SOUND = {
    "Gemma": (
        gguf,
        {"chat": GEMMA, "special": {1: "<bos>", 2: "<eos>", TURN_START: "<start_of_turn>", TURN_END: "<end_of_turn>"}},
    ),
    "Qwen": (
        gguf,
        {"special": {1: "<|audio_bos|>", SPARE: "<|endoftext|>"}, "bos_token_id": SPARE, "eos_token_id": TURN_END},
    ),
    "SmolLM2": (gguf, {"bos_token_id": TURN_START, "eos_token_id": TURN_END, "add_bos_token": False}),
    "a BOS that is never used": (gguf, {"bos_token_id": LETTER, "add_bos_token": False}),
    "Llama 2": (gguf, {"chat": LLAMA2, "eot_token_id": None}),
    "GLM": (gguf, {"chat": GLM, "special": {TURN_START: "<|assistant|>", TURN_END: "<|user|>", SPARE: "eop"}}),
    "GLM with tools": (
        gguf,
        {
            "chat": WITH_TOOLS("BODY", "<|observation|>") + GLM,
            "special": {TURN_START: "<|assistant|>", TURN_END: "<|user|>", SPARE: "<|observation|>"},
            "eom_token_id": SPARE,
        },
    ),
    "Mistral": (gguf, MISTRAL),
    "a spare token that a fine-tune ends with": (
        gguf,
        {"chat": LLAMA2, "special": {SPARE: "<unused7>"}, "eos_token_id": SPARE},
    ),
    "GPT-2": (gguf, {"chat": None, "special": {1: "<pad>", 2: "<|endoftext|>"}, "bos_token_id": 2}),
    "RWKV": (gguf, {"chat": RWKV, "eot_token_id": 201}),
    "OPT": (gguf, {"chat": None, "bos_token_id": 2}),
    "markers typed as normal": (gguf, {"chat": None, "special": {1: "<|begin|>", 2: "<|done|>"}, "normal": (1, 2)}),
    "a base model": (gguf, {"chat": None, "general.name": "Chatty Kit"}),
    "an embedder": (gguf, {"add_eos_token": True, "llama.pooling_type": 3}),
    "an instructed embedder": (gguf, {"add_eos_token": True, "chat": None, "general.name": "Tiny Embedding Instruct"}),
    "speech": (gguf, {"add_eos_token": True, "chat": None, "tokenizer.chat_template.tts": "{{ text }}"}),
    "a format in the system prompt": (gguf, {"chat": "Answer as {name}: ${content}\n" + TEMPLATE}),
    "a stop in generation_config.json alone": (
        checkpoint,
        {"config": {"eos_token_id": 2}, "tokenizer_config": {"eos_token": "</s>"}},
    ),
    "Qwen's base": (checkpoint, {"special": {SPARE: "<|endoftext|>"}, **stopping_at(SPARE, "<|endoftext|>")}),
    "a base checkpoint": (checkpoint, {"chat": None, **stopping_at(2, "</s>")}),
    "sentence-transformers": (
        checkpoint,
        {"modules": {"0": "Pooling"}, "tokenizer": {"post_processor": APPENDS_EOS, "truncation": {"max_length": 512}}},
    ),
    "a classifier": (
        checkpoint,
        {
            "config": {"architectures": ["LlamaForSequenceClassification"]},
            "tokenizer": {"padding": {"strategy": "BatchLongest"}},
        },
    ),
    "truncation at the context": (checkpoint, {"tokenizer": {"truncation": {"max_length": 8192}}}),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_family_raises_no_alarm(tmp_path, name):
    make, given = SOUND[name]
    assert alarms(make(tmp_path, **given)) == []


def test_llama_completion_aborts_on_an_added_eos_and_runs_with_the_fix(llama_cpp, tmp_path):
    [found] = alarms(path := gguf(tmp_path, add_eos_token=True))
    command = [ggml.prefix() / "bin" / "llama-completion", "-m", path, "-p", "a", "-n", "1", "-no-cnv", "-t", "1"]
    ran = (subprocess.run([*command, *flags], capture_output=True, input=b"") for flags in ([], found.fix.split()))
    assert [done.returncode == 0 for done in ran] == [False, True]


def test_public_templates_raise_no_alarm(llama_cpp, tmp_path):
    """Each gets a vocabulary with its own markers. Which of them stops a reply is not known here."""
    paths = sorted((ggml.prefix() / "source" / "models" / "templates").glob("*.jinja"))
    assert len(paths) > 80
    for path in paths:
        source = path.read_text("utf-8")
        markers = list(dict.fromkeys(re.findall(r"<[|\uff5c][^<>\s'\"]+>", source)))[:35]
        special = dict(zip(range(TURN_END, 0, -1), markers, strict=False))
        given = (
            {"chat": None, "tokenizer.chat_template.tts": source} if path.stem.endswith("-tts") else {"chat": source}
        )
        found = alarms(gguf(tmp_path, special=special, eot_token_id=None, **given))
        assert [each for each in found if each.code not in ("marker-not-special", "no-stop-token")] == [], path.name


if PUBLIC_VOCABULARIES:

    def test_public_vocabularies_raise_no_alarm():
        assert [found for path in PUBLIC_VOCABULARIES for found in alarms(path)] == []


@pytest.mark.parametrize(
    ("architecture", "start", "adds", "expected"),
    [
        ("gemma3", "", False, ["missing-bos"]),
        ("gemma3", "", True, []),
        ("gemma3", "{{ bos_token }}", False, []),
        ("llama", "", False, []),
    ],
)
def test_a_gemma_prompt_must_get_its_bos_from_somewhere(tmp_path, architecture, start, adds, expected):
    path = gguf(tmp_path, start + TEMPLATE, add_bos_token=adds, **{"general.architecture": architecture})
    assert [found.code for found in alarms(path)] == expected
