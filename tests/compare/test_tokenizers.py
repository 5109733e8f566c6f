"""Tokenizers held against each other, with llama-tokenize and `tokenizers` as the judges of what differs."""

import base64
import json
import shutil
from functools import cache
from pathlib import Path

import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from tokenizers import Regex, models, normalizers, pre_tokenizers, processors

from tests.support.conversions import diff
from tests.support.gguf_bytes import ARR, BOOL, I32, STR, U8, U32, write
from tests.support.texts import random_texts
from tests.support.tiny_models import BYTE, CONTROL, NORMAL, TEMPLATE, UNKNOWN, tiny_llama, write_safetensors
from tests.support.vocabularies import USER_DEFINED, llama_tokenize, write_vocabulary

pytestmark = pytest.mark.usefixtures("render_once")

UNUSED = 5
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|other|>"]
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
CUTS = {
    "gpt-2": [pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "smollm": [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "qwen2": [pre_tokenizers.Split(Regex(_WORDS % r"\p{N}"), "isolated"), _BYTES],
    "dbrx": [pre_tokenizers.Split(Regex(_WORDS % r"\p{N}{1,3}"), "isolated"), _BYTES],
}


@cache
def trained(pre):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(CUTS[pre])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=2000, initial_alphabet=alphabet, special_tokens=SPECIAL, show_progress=False
    )
    tokenizer.train_from_iterator(random_texts(0, 600), trainer)
    return tokenizer.to_str()


def checkpoint(folder, description, **files):
    """Each keyword is a JSON file, which None leaves out."""
    folder.mkdir()
    write_safetensors(folder / "model.safetensors", {})
    usual = {
        "config": {"eos_token_id": 2},
        "generation_config": {"eos_token_id": 2},
        "tokenizer_config": {"bos_token": SPECIAL[1], "eos_token": SPECIAL[2], "chat_template": TEMPLATE},
        "tokenizer": description and json.loads(description),
    }
    for name, content in (usual | files).items():
        if content is not None:
            (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def converted(path, description, template=TEMPLATE, **keys):
    model = json.loads(description)["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    types = keys.pop("types", [CONTROL if token in SPECIAL else NORMAL for token in tokens])
    metadata = {key: value for key, value in tiny_llama()[0].items() if not key.startswith("tokenizer.")}
    typed = {
        "model": (STR, "gpt2"),
        "tokens": (ARR, (STR, tokens)),
        "token_type": (ARR, (I32, types)),
        "merges": (ARR, (STR, [" ".join(pair) for pair in model["merges"]])),
        "bos_token_id": (U32, 1),
        "eos_token_id": (U32, 2),
        "add_bos_token": (BOOL, False),
    }
    typed |= {key: None if x is None else ({str: STR, bool: BOOL, int: U32}[type(x)], x) for key, x in keys.items()}
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in typed.items() if value}
    write(path, metadata | ({"tokenizer.chat_template": (STR, template)} if template else {}))
    return path


def changed(description, **stages):
    tokenizer = tokenizers.Tokenizer.from_str(description)
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    return tokenizer.to_str()


def both_ways(a, b):
    found, back = diff(a, b), diff(b, a)
    assert (found["differs"], found["complete"]) == (back["differs"], back["complete"])
    return found


def said(found):
    return " ".join(found["summary"])


def source_ids(folder, text):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def assert_shown_text_differs(found, gguf, folder):
    """As the real programs tokenize it."""
    what = next(each["what"] for each in found["tokenizer"] if each["what"].startswith("ids of"))
    text = what.removeprefix('ids of "')[:-1].rstrip("…").replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r")
    assert llama_tokenize(gguf, text) != source_ids(folder, text)


@pytest.mark.parametrize("stated", [*CUTS, None])
@pytest.mark.parametrize("true", CUTS)
def test_a_pre_tokenizer_differs_just_when_llama_cpp_gives_other_ids(has_llama_cpp, tmp_path, true, stated):
    folder = checkpoint(tmp_path / "hf", trained(true))
    gguf = converted(tmp_path / "m.gguf", trained(true), pre=stated)
    found, text = diff(gguf, folder), "\n".join(random_texts(1, 200))
    assert not (found["differs"] and true == stated)
    assert not has_llama_cpp or found["differs"] == (llama_tokenize(gguf, text) != source_ids(folder, text))
    assert found["complete"]
    if found["differs"]:
        assert true in said(found).partition("Words are cut alike with")[2]
        if has_llama_cpp:
            assert_shown_text_differs(found, gguf, folder)


@pytest.mark.parametrize(
    ("keys", "sentence"),
    [
        ({"merges": None}, "Only B has merges."),
        ({"add_bos_token": True}, '[1 "<|im_start|>", '),
        ({"add_eos_token": True}, "with the tokens that go around a text"),
        ({"types": [NORMAL] * 2000}, "Tokens differ at 4 ids"),
        ({"types": [USER_DEFINED] * 4 + [NORMAL] * 1996}, "Tokens differ at 3 ids"),
        ({"template": None}, "Only B has a chat template."),
        ({"eos_token_id": 3}, "Special ids differ: EOS."),
        ({"eos_token_id": None}, "Special ids differ: EOS."),
        ({"bos_token_id": None}, "Special ids differ: BOS."),
    ],
)
def test_a_wrong_or_absent_key_is_a_difference(tmp_path, keys, sentence):
    gguf = converted(tmp_path / "m.gguf", trained("smollm"), pre="smollm", **keys)
    found = both_ways(gguf, checkpoint(tmp_path / "hf", trained("smollm")))
    assert found["differs"] and sentence in said(found)


def test_two_ggufs_show_the_text_whose_ids_differ(has_llama_cpp, tmp_path):
    a, b = (converted(tmp_path / f"{pre}.gguf", trained("dbrx"), pre=pre) for pre in ("dbrx", "qwen2"))
    found = diff(a, b)
    text = found["tokenizer"][0]["what"].removeprefix('ids of "')[:-1]
    assert text in said(found)
    assert not has_llama_cpp or llama_tokenize(a, text) != llama_tokenize(b, text)


ADDS_BOS = processors.TemplateProcessing(single=f"{SPECIAL[1]} $A", special_tokens=[(SPECIAL[1], 1)])


@pytest.mark.parametrize(
    ("stages", "is_convertible"),
    [
        ({"normalizer": normalizers.Lowercase()}, False),
        ({"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)}, False),
        ({"post_processor": ADDS_BOS}, False),
        ({"normalizer": normalizers.NFC()}, True),
        ({"normalizer": normalizers.Replace("in no probe", "")}, True),
    ],
)
def test_another_stage_differs_from_a_checkpoint_and_from_a_gguf_unless_none_could_follow(
    has_llama_cpp, tmp_path, stages, is_convertible
):
    description = trained("qwen2")
    other = checkpoint(tmp_path / "other", changed(description, **stages))
    assert both_ways(checkpoint(tmp_path / "hf", description), other)["differs"]
    gguf = converted(tmp_path / "m.gguf", description, pre="qwen2")
    found = both_ways(gguf, other)
    assert found["differs"] != is_convertible
    if isinstance(stages.get("normalizer"), normalizers.NFC):
        assert not has_llama_cpp or llama_tokenize(gguf, "cafe\u0301") != source_ids(other, "cafe\u0301")
        assert 'no setting that follows the checkpoint: "cafe\u0301' in said(found)


def test_a_wrong_pre_tokenizer_does_not_hide_behind_nfc(tmp_path):
    folder = checkpoint(tmp_path / "hf", changed(trained("dbrx"), normalizer=normalizers.NFC()))
    assert diff(converted(tmp_path / "m.gguf", trained("dbrx"), pre="qwen2"), folder)["differs"]


@pytest.mark.parametrize(
    ("files", "from_gguf"),
    [
        ({"generation_config": {"eos_token_id": [2, 3]}}, True),
        ({"generation_config": {"eos_token_id": [2, 0]}}, False),  # llama.cpp stops at <|endoftext|> by its name
        ({"generation_config": {"eos_token_id": 2, "temperature": 0.6}}, False),
        ({"config": {"eos_token_id": 3}}, False),  # as in SmolVLM
        ({"config": {"eos_token_id": 3}, "generation_config": None}, True),
    ],
)
def test_generation_config_says_where_a_reply_ends(tmp_path, files, from_gguf):
    description = trained("smollm")
    other = checkpoint(tmp_path / "other", description, **files)
    assert both_ways(checkpoint(tmp_path / "hf", description), other)["metadata"]
    found = both_ways(converted(tmp_path / "m.gguf", description, pre="smollm"), other)
    assert (found["differs"], list(found["metadata"])) == (from_gguf, ["tokenizer.ggml.eos_token_id"] * from_gguf)


def test_a_gguf_without_a_tokenizer_differs_unless_it_needs_none(tmp_path):
    folder = checkpoint(tmp_path / "hf", trained("smollm"))
    for architecture in ("llama", "clip"):
        write(tmp_path / "m.gguf", {"general.architecture": (STR, architecture)})
        found = both_ways(tmp_path / "m.gguf", folder)
        assert found["differs"] == ("Only B has a tokenizer." in found["summary"]) == (architecture == "llama")


@pytest.mark.parametrize("fault", ["cut", "absent"])
@pytest.mark.parametrize("name", ["tokenizer", "config", "tokenizer_config", "generation_config"])
def test_what_was_not_read_is_no_pass_and_no_difference(tmp_path, name, fault):
    whole = checkpoint(tmp_path / "whole", trained("smollm"))
    path = shutil.copytree(whole, tmp_path / "hf") / f"{name}.json"
    gguf = converted(tmp_path / "m.gguf", trained("smollm"), pre="smollm")
    if fault == "absent":
        path.unlink()
        assert both_ways(gguf, path.parent)["complete"] == name.endswith("_config")
        return
    path.write_text(path.read_text()[:-5])
    for other in (gguf, whole, path.parent):
        found = both_ways(other, path.parent)
        assert (found["differs"], found["complete"]) == (False, False)
        assert path.name in found["not_compared"][0] and "has no" not in said(found)


def test_an_unknown_pre_tokenizer_is_no_pass(tmp_path):
    gguf = converted(tmp_path / "m.gguf", trained("dbrx"), pre="unheard-of")
    found = diff(gguf, checkpoint(tmp_path / "hf", trained("dbrx")))
    assert (found["differs"], found["complete"]) == (False, False)


def published(repo):
    return Path(hf_hub_download(repo, "tokenizer.json")).read_text("utf-8")


def word_piece():
    description = published("google-bert/bert-base-uncased")
    words = sorted(vocab := json.loads(description)["model"]["vocab"], key=vocab.get)
    marked = [word if word[0] + word[-1] == "[]" else word[2:] if word[:2] == "##" else f"▁{word}" for word in words]
    types = [CONTROL if word in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") else NORMAL for word in words]
    return description, ("bert", marked, types), {}, {"seperator_token_id": 103}


def unigram():
    description = changed(published("google-t5/t5-small"), post_processor=None)  # llama-tokenize adds no EOS
    parsed = json.loads(description)
    tokens, scores = map(list, zip(*parsed["model"]["vocab"], strict=True))
    added = {token["id"] for token in parsed["added_tokens"]}
    types = [UNKNOWN if i == 2 else CONTROL if i in added else NORMAL for i in range(len(tokens))]
    character_map = (ARR, (U8, base64.b64decode(parsed["normalizer"]["precompiled_charsmap"])))
    keys = {"add_space_prefix": True, "remove_extra_whitespaces": True, "precompiled_charsmap": character_map}
    return (
        description,
        ("t5", tokens, types),
        keys | {"scores": scores, "add_eos_token": False},
        {"precompiled_charsmap": None},
    )


def sentencepiece():
    """Llama 2's layout: each token is made by one merge, whose rank its score follows."""
    tokenizer = tokenizers.Tokenizer(models.BPE(byte_fallback=True, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=1500, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(random_texts(0, 600), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    parsed = json.loads(tokenizer.to_str())
    del parsed["added_tokens"][3:]
    tokens = sorted(vocab := parsed["model"]["vocab"], key=vocab.get)
    types = [UNKNOWN, CONTROL, CONTROL, *[BYTE] * 256, *[NORMAL] * (len(tokens) - len(special))]
    keys = {"scores": [-float(i) for i in range(len(tokens))]}
    return json.dumps(parsed), ("llama", tokens, types), keys, {"add_space_prefix": False}


@pytest.mark.parametrize("kind", [word_piece, unigram, sentencepiece])
def test_other_kinds_of_tokenizer_raise_an_alarm_only_when_wrong(has_llama_cpp, network, tmp_path, kind):
    description, vocabulary, keys, wrong = kind()
    folder = checkpoint(tmp_path / "hf", description, config={"a": 1}, generation_config=None, tokenizer_config=None)
    gguf = write_vocabulary(tmp_path / "m.gguf", *vocabulary, **keys)
    found, text = both_ways(gguf, folder), "Nobody weighed the river, did they?"
    assert (found["differs"], found["complete"]) == (False, True)
    assert not has_llama_cpp or llama_tokenize(gguf, text) == source_ids(folder, text)
    found = diff(write_vocabulary(gguf, *vocabulary, **keys | wrong), folder)
    assert found["differs"]
    if has_llama_cpp:
        assert_shown_text_differs(found, gguf, folder)


def test_unigram_may_lack_sentinels_as_the_converter_leaves_it_but_not_its_scores(network, tmp_path):
    description, (model, tokens, types), keys, _ = unigram()
    folder = checkpoint(tmp_path / "hf", description, config={"a": 1}, generation_config=None, tokenizer_config=None)
    tokens[32000:], types[32000:] = [f"[PAD{i}]" for i in range(32000, 32100)], [UNUSED] * 100
    keys["scores"][31000] += 1
    found = diff(write_vocabulary(tmp_path / "m.gguf", model, tokens, types, **keys), folder)
    assert [each["what"] for each in found["tokenizer"]] == ["score 31000"]
    assert "leaves out special tokens" in said(found)
