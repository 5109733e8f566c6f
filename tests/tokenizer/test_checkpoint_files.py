"""Which files beside a checkpoint are read, what transformers takes from them, and what a bad one says."""

import asyncio
import codecs
import json
from contextlib import AsyncExitStack

import pytest
from transformers import PreTrainedTokenizerFast

from ggufscope.errors import Error, NotFoundError
from ggufscope.native.opening import open_on
from ggufscope.sources.local import LocalFolder
from ggufscope.sources.native import NativeHost
from ggufscope.tokenizer.checkpoint import tokenizer
from ggufscope.tokenizer.checkpoint.files import read_files
from tests.support.checkpoints import load, put

MODEL = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
DESCRIPTION = {"model": MODEL, "added_tokens": []}
CONFIG, TOKEN_MAP = "tokenizer_config.json", "special_tokens_map.json"
LISTED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]


def read(model):
    return asyncio.run(read_files(model))


@pytest.mark.parametrize(
    "files",
    [
        {CONFIG: {"chat_template": "a\r\nb", "bos_token": "<s>", "eos_token": None, "add_bos_token": True}},
        {CONFIG: {"chat_template": LISTED, "pad_token": {"__type": "AddedToken", "content": "<pad>"}}},
        {CONFIG: {"chat_template": LISTED}, "chat_template.jinja": b"a\r\nb\rc\n"},
        {CONFIG: {"chat_template": "old"}, "additional_chat_templates/rag.jinja": b"rag"},
        {"chat_template.jinja": b"main", "additional_chat_templates/rag.jinja": b"rag"},
        {CONFIG: {"chat_template": "tokenizer's"}, "chat_template.json": {"chat_template": "processor's"}},
        {CONFIG: {"eos_token": "a", "bos_token": "a"}, TOKEN_MAP: {"eos_token": {"content": "b"}}},
        {CONFIG: {"eos_token": "a", "added_tokens_decoder": {}}, TOKEN_MAP: {"eos_token": "b", "bos_token": "b"}},
        {CONFIG: {"image_token": "<i>", "extra_special_tokens": {"boi_token": "<b>"}}},
        {CONFIG: {"additional_special_tokens": ["<x>"]}},
    ],
)
def test_templates_and_special_tokens_are_those_of_transformers(tmp_path, files):
    found = read(put(tmp_path, files))
    put(tmp_path, {"tokenizer.json": DESCRIPTION})
    reference = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    expected = reference.chat_template or {}
    assert found.templates == ({"default": expected} if isinstance(expected, str) else expected)
    assert "default" not in list(found.templates)[1:]
    assert found.special_tokens == reference.special_tokens_map


def test_a_processors_template_serves_when_there_is_no_other(tmp_path):
    assert read(put(tmp_path, {"chat_template.json": {"chat_template": "t"}})).templates == {"default": "t"}


@pytest.mark.parametrize("listed", [True, False])
def test_letter_case_line_ends_and_byte_order_marks_change_nothing(tmp_path, monkeypatch, listed):
    files = {
        "Vocab.JSON": codecs.BOM_UTF8 + json.dumps(MODEL["vocab"]).encode(),
        "MERGES.txt": codecs.BOM_UTF8 + b"#version: 0.2\r\na b\r\n",
        "Tokenizer_Config.json": json.dumps({"eos_token": "b"}).encode("utf-16"),
        "Chat_Template.jinja": codecs.BOM_UTF8 + b"a\r\nb",
    }
    model = put(tmp_path, files)
    if not listed:
        listing = LocalFolder.beside

        async def only_for_itself(folder, path):
            return None if path == "model.safetensors" else await listing(folder, path)

        monkeypatch.setattr(LocalFolder, "beside", only_for_itself)
    assert (read(model).templates, read(model).special_tokens) == ({"default": "a\nb"}, {"eos_token": "b"})
    assert asyncio.run(load(model).encode("aab", parse_special=False)) == [0, 2]


def test_each_file_is_a_companion_once_and_the_vocabulary_waits_until_it_is_needed(tmp_path):
    model = put(tmp_path, {"tokenizer.json": b"broken", CONFIG: b"{}", "vocab.txt": b"a"})
    read(model)
    read(model)
    assert [(source.name, source.bytes_read) for source in model.side_files] == [("tokenizer.json", 0), (CONFIG, 4)]


def test_from_the_hub_only_the_files_that_count_are_requested(hub, tmp_path):
    wanted = {"tokenizer.json": DESCRIPTION, "chat_template.jinja": b"a", "additional_chat_templates/rag.jinja": b"b"}
    files = wanted | {"vocab.json": {}, "merges.txt": b"a b"}
    put(tmp_path, files)
    hub.add("o/r", **{f"llm/{name}": tmp_path / name for name in [*files, "model.safetensors"]})

    async def use():
        host = NativeHost()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(host.close)
            model = await open_on(host, "o/r/llm/model.safetensors")
            found = await read_files(model)
            return found.templates, await (await tokenizer.load(model, found)).encode("aab")

    assert asyncio.run(use()) == ({"default": "a", "rag": "b"}, [0, 2])
    requested = {seen.path.partition("/llm/")[2] for seen in hub.seen if "/resolve/" in seen.path}
    assert requested - {"config.json", "model.safetensors", "model.safetensors.index.json"} == set(wanted)


def test_a_checkpoint_without_a_vocabulary_says_which_file_it_needs(tmp_path):
    with pytest.raises(NotFoundError, match=r"needs tokenizer\.json"):
        load(put(tmp_path, {"vocab.json": {}}))


def described(**changes):
    return {"tokenizer.json": DESCRIPTION | changes}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer.json": b'{"model": '}, "tokenizer.json is not valid JSON"),
        ({"tokenizer.json": []}, "tokenizer.json does not hold a JSON object"),
        ({"tokenizer.json": b"[" * 5000}, "32 levels of nesting"),
        ({"tokenizer.json": b"version https://git-lfs.github.com/spec/v1\n"}, "Git LFS pointer"),
        (described(model=None), "In tokenizer.json, model must be an object, but it is missing"),
        (described(model=MODEL | {"vocab": {"a": "0"}}), 'model.vocab.a must be a token id, but it is "0"'),
        (described(model=MODEL | {"vocab": {"a": 2**40}}), "for a token id"),
        (described(model=MODEL | {"merges": ["a b c"]}), "model.merges[0] must be two tokens"),
        (described(model={"vocab": [["a", float("nan")]]}), "model.vocab[0] must be a token and its score"),
        (described(model={"vocab": [["a", 0]], "unk_id": 1}), "model.unk_id must be below 1"),
        (described(added_tokens=[{"id": 3}]), "added_tokens[0].content must be a string"),
        (described(normalizer={"type": "Precompiled", "precompiled_charsmap": "AAAA"}), "is damaged"),
        (described(pre_tokenizer={"type": "FixedLength", "length": 0}), "length must be at least 1"),
        (described(pre_tokenizer={"type": "Sequence", "pretokenizers": [{}] * 33}), "32 pre-tokenizers"),
        (described() | {"generation_config.json": {"eos_token_id": "x"}}, "In generation_config.json, eos_token_id"),
        ({CONFIG: {"chat_template": [{"name": "a"}]}}, "In tokenizer_config.json, chat_template[0].template"),
        ({CONFIG: {"bos_token": 1}}, "bos_token must be a string, but it is 1"),
        ({"chat_template.jinja": b"caf\xe9"}, "chat_template.jinja is not UTF-8"),
        ({"tokenizer.model": b"IQ== 0\nIg== 1\n"}, "is no SentencePiece model"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, files, message):
    with pytest.raises(Error) as raised:
        load(put(tmp_path, files))
    assert message in str(raised.value)
