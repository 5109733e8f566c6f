"""GGUF vocabularies give the ids that llama.cpp gives."""

import ctypes
import itertools
import random
import re
import subprocess
from contextlib import nullcontext
from subprocess import DEVNULL, PIPE

import pytest

import ggufscope
from ggufscope.text import to_text
from ggufscope.tokenizer.llama_cpp import characters
from ggufscope.tokenizer.llama_cpp.families import FAMILIES, WITHOUT_TOKENS
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS
from ggufscope.tokenizer.vocabulary import Kind
from tests.support import ggml, vocabularies
from tests.support.gguf_bytes import ARR, I32, U8, U32
from tests.support.texts import random_texts
from tests.support.tiny_models import CONTROL, NORMAL
from tests.support.vocabularies import (
    BREAK,
    PUBLIC_VOCABULARIES,
    encode,
    llama_tokenize,
    load,
    sample_texts,
    write_trained,
)

NOT_UTF8 = to_text(b"caf\xe9 au lait \xff\xfe a\xe2\x96 b \xf0\x9f \x80")
LONG_RUNS = (
    "x"
    + " " * 1100
    + "y"
    + "1" * 40
    + " 12345678 "
    + "\t" * 7
    + "IMGIMGABZ <sentinel:12>~~a ~ it'\u017fo a\u200cb [\u200cc <\u200c"
)


def assert_same(path, text, *, add_special=False, parse_special=True):
    tokenizer = load(path)
    flags = ["--no-bos"] * (not add_special) + ["--no-parse-special"] * (not parse_special)
    ours, theirs = (
        encode(tokenizer, text, add_special=add_special, parse_special=parse_special),
        llama_tokenize(path, text, *flags),
    )
    at = next((i for i, (a, b) in enumerate(itertools.zip_longest(ours, theirs)) if a != b), 0)
    near = slice(max(at - 3, 0), at + 5)
    stored = tokenizer.vocabulary.stored
    assert [stored[token] for token in ours[near]] == [stored[token] for token in theirs[near]]
    assert ours == theirs
    assert not tokenizer.caveats


def joined(texts, between=BREAK):
    """A special token parts them, so each is tokenized as if alone, in one run of llama-tokenize."""
    return between.join([*texts, NOT_UTF8, LONG_RUNS])


if PUBLIC_VOCABULARIES:

    def test_the_public_cases_give_their_expected_ids():
        checked = 0
        for path in (path for path in PUBLIC_VOCABULARIES if path.with_suffix(".gguf.inp").exists()):
            tokenizer = load(path)
            texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
            for text, line in zip(texts, path.with_suffix(".gguf.out").read_text().splitlines(), strict=True):
                ids = encode(tokenizer, text, add_special=False, parse_special=False)
                assert ids == list(map(int, line.split())), (path.name, text)
                checked += 1
        assert checked == 460

    @pytest.mark.parametrize("path", PUBLIC_VOCABULARIES, ids=lambda path: path.stem)
    def test_public_vocabularies_agree_on_random_texts(llama_cpp, path):
        vocabulary = load(path).vocabulary
        special = [text for text, kind in zip(vocabulary.stored, vocabulary.kinds, strict=True) if 2 <= kind <= 4][:40]
        text = joined(random_texts(1, 150, special), special[0] if special else "\n")
        assert_same(path, text, add_special=True)
        assert_same(path, text, parse_special=False)


@pytest.mark.parametrize("name", sorted(PRE_TOKENIZERS))
def test_each_pre_tokenizer_agrees(llama_cpp, tmp_path, name):
    path = write_trained(tmp_path / "v.gguf", name if name in FAMILIES else "gpt2", pre=name)
    assert_same(path, joined(sample_texts()), add_special=True)


def test_the_trained_vocabulary_tells_the_ways_of_cutting_apart(tmp_path):
    names = ["gpt-2", "smollm", "dbrx", "llama3", "qwen2", "qwen35", "gpt-4o", "jais-2", "seed-coder", "kimi-k2"]
    results = [
        encode(load(write_trained(tmp_path / name, "gpt2", pre=name)), joined(sample_texts()), add_special=False)
        for name in names
    ]
    assert len(set(map(tuple, results))) == len(names)


@pytest.mark.parametrize(
    ("model", "pre", "keys"),
    [
        ("whitespace", "whitespace", {"normalizer.lowercase": True}),
        ("whitespace", "gpt-2", {}),
        ("gpt2", "domyn-small", {"metaspace.prepend_scheme": "first"}),
        ("test", None, {"add_bos_token": True}),
    ],
)
def test_other_models_and_normalizer_keys_agree(llama_cpp, tmp_path, model, pre, keys):
    assert_same(write_trained(tmp_path / "v.gguf", model, pre=pre, **keys), joined(sample_texts()), add_special=True)


@pytest.mark.parametrize("model", ["plamo2", "plamo3"])
def test_plamo_agrees(llama_cpp, tmp_path, model):
    edges = [
        "\ufeffthe",
        "the<|plamo:aaaa|>>>>the<|plamo: |>",
        "t\uee00he\uee00",
        "\n" * 5 + "e" * 9 + "  a\xa0\u3000\xa0\xa0",
    ]
    path = write_trained(tmp_path / "v.gguf", model, add_bos_token=True)
    assert_same(path, joined([*sample_texts(), *edges]), add_special=True)


@pytest.mark.parametrize(("padding", "auto_tags"), [("A", False), ("N", True)])
def test_dna_agrees(llama_cpp, tmp_path, padding, auto_tags):
    kmers = [
        "".join(bases).ljust(6, padding) for size in range(1, 7) for bases in itertools.product("ACG", repeat=size)
    ]
    more = ["<dna>", "</dna>", "<oov>", *(f"{kmer}\ue000" for kmer in dict.fromkeys(kmers))]
    path = write_trained(tmp_path / "v.gguf", "hybriddna", more, pre="qwen2", dna_auto_tags=auto_tags)
    rng, parts = random.Random(0), [*"AACCGGTacgN \té", "<dna>", "</dna>", "ACG ", "GAC GA C AG ", "CAGGAC", " the "]
    texts = ["".join(rng.choices(parts, k=rng.randint(1, 25))) for _ in range(400)]
    assert_same(path, joined(texts))
    tokenizer = load(path)
    spelt = b"<dna>GAGACCCG</dna>" if padding == "N" else b"<dna>GAGACCCGAAAA</dna>"
    assert tokenizer.decode(encode(tokenizer, "<dna>gagaccCG</dna>")) == spelt


def test_the_tables_hold_the_names_in_the_source_of_llama_cpp(llama_cpp):
    source = (ggml.prefix() / "source" / "src" / "llama-vocab.cpp").read_text("utf-8")
    assert set(re.findall(r'tokenizer_pre == "(.+?)"', source)) == PRE_TOKENIZERS.keys()
    assert set(re.findall(r'tokenizer_model == "(.+?)"', source)) == {*FAMILIES, *WITHOUT_TOKENS}


@pytest.mark.parametrize(("model", "pre"), [("gpt2", "laguna"), ("whitespace", "gpt-2")])
def test_what_older_builds_lack_is_a_note(tmp_path, model, pre):
    with ggufscope.open(write_trained(tmp_path / "v.gguf", model, pre=pre)) as opened:
        [found] = [found for found in opened.check() if found.code != "no-tensors"]
    assert (found.severity, "older builds" in found.message) == ("info", True)


@pytest.mark.parametrize(
    ("model", "keys", "code"),
    [
        ("gpt2", {"metaspace.prepend_scheme": "always"}, "tokenizer-key-value"),
        ("llama", {"metaspace.prepend_scheme": "always"}, None),
        ("llama", {"metaspace.prepend_scheme": "First"}, "tokenizer-key-value"),
        ("t5", {"precompiled_charsmap": (ARR, (U8, b"\4\0\0\0abcd"))}, "tokenizer-key-value"),
        ("t5", {"precompiled_charsmap": (ARR, (U8, b""))}, "tokenizer-key-value"),
        ("llama", {"precompiled_charsmap": "unread"}, None),
        ("llama", {"scores": (ARR, (U32, [0] * 7000))}, "tokenizer-key-type"),
        ("llama", {"token_type": (ARR, (U32, [1] * 7000))}, "tokenizer-key-type"),
        ("gpt2", {"normalizer.lowercase": 1}, "tokenizer-key-type"),
        ("gpt2", {"clean_spaces": "yes"}, "tokenizer-key-type"),
        ("gpt2", {"suppress_tokens": (ARR, (U32, [1]))}, "tokenizer-key-type"),
        ("gpt2", {"eos_token_id": (I32, 2)}, "tokenizer-key-type"),
        ("plamo2", {"token_type": (ARR, (I32, [1] * 7000))}, "byte-tokens"),
        ("bert", {}, "byte-tokens"),
    ],
)
def test_an_error_is_given_just_where_llama_cpp_refuses(has_llama_cpp, tmp_path, model, keys, code):
    path = write_trained(tmp_path / "v.gguf", model, pre="gpt-2", **keys)
    with ggufscope.open(path) as opened:
        assert [found.code for found in opened.check() if found.severity == "error"] == [code] * bool(code)
    if has_llama_cpp:
        with pytest.raises(AssertionError) if code else nullcontext():
            llama_tokenize(path, "a")


@pytest.mark.parametrize(
    "keys",
    [{}, {"add_space_prefix": False}, {"add_bos_token": True, "add_eos_token": True}],
    ids=["plain", "no prefix", "both ends"],
)
def test_sentencepiece_agrees(llama_cpp, tmp_path, keys):
    path = write_trained(tmp_path / "v.gguf", "llama", **keys)
    assert_same(path, joined(sample_texts()), add_special=True)
    assert_same(path, joined(sample_texts(1)), parse_special=False)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"remove_extra_whitespaces": False},
        {"add_space_prefix": False, "remove_extra_whitespaces": False},
        {"normalizer.nfc": True},
    ],
    ids=["as converted", "spaces kept", "no prefix", "composed"],
)
def test_unigram_agrees(llama_cpp, network, tmp_path, keys):
    texts = [*random_texts(2, 200, ["</s>", "\uff21\uff22>"]), "  ", ""]
    assert_same(vocabularies.write_t5(tmp_path / "t5.gguf", **keys), joined(texts))


def test_unigram_ends_a_text_with_eos(network, tmp_path):
    """As libllama does for the server. llama-tokenize adds nothing unless the model wants a BOS."""
    assert encode(load(vocabularies.write_t5(tmp_path / "t5.gguf")), "Hello") == [8774, 1]


@pytest.mark.parametrize("keys", [{}, {"normalizer.lowercase": False}, {"normalizer.strip_accents": False}])
def test_wordpiece_agrees(llama_cpp, network, tmp_path, keys):
    text = joined(random_texts(3, 200, ["[MASK]", "[SEP]"]))
    assert_same(vocabularies.write_bert(tmp_path / "bert.gguf", **keys), text, add_special=True)


def test_rwkv_agrees(llama_cpp, tmp_path):
    known = [bytes([byte]) for byte in range(256)] + [w.encode() for w in (" the", "\r\n", "e\\", "東京", "  ", "    ")]
    tokens = [BREAK, *(repr(word)[2:-1] for word in known)]
    path = vocabularies.write_vocabulary(tmp_path / "v.gguf", "rwkv", tokens, [CONTROL] + [NORMAL] * len(known))
    assert_same(path, joined(sample_texts()))


@pytest.mark.parametrize(("name", "pre"), [("Phi-3 mini", "gpt-2"), ("test", "jina-v2-de"), ("modern-bert", "gpt-2")])
def test_spaces_beside_special_tokens_go_as_in_llama_cpp(llama_cpp, tmp_path, name, pre):
    special = ["<unk>", "<s>", "</s>", "<|endoftext|>", "<mask>", "[MASK]", "<|user|>"]
    tokens = [*special, *"abĠĊĉ", "ab", "ĠĠ"]
    types = [CONTROL] * len(special) + [NORMAL] * 7
    path = vocabularies.write_vocabulary(
        tmp_path / "v.gguf", "gpt2", tokens, types, merges=["a b", "Ġ Ġ"], name=name, pre=pre
    )
    assert_same(path, "".join(f"ab \n{a}\t {b}  " for a in special for b in special))


@pytest.mark.parametrize(
    "special",
    [
        ["<|im_end|>", "<|endoftext|>", "<|fim_pad|>", "<|file_sep|>", "<|eom_id|>", "</s>"],
        ["<|end|>", "<|return|>", "<|call|>", "<|start|>", "<|channel|>"],
        ["<|end|>", "<|user|>"],
        ["[e~[", "<|ifm|im_end|>", "<|eot|>", "<|plamo:file_separator|>", "[PAD]", "[EOS]"],
        ["</s>", "<|im_end|>", '<rfl:parameter name="'],
        ["<turn|>", "<|tool_response>", "</s>", "<eos>"],
    ],
    ids=lambda special: special[1],
)
def test_tokens_that_end_generation_are_those_that_llama_cpp_lists(llama_cpp, tmp_path, special):
    tokens = [*"<|>/_abcdefghijklmnopqrstuvwxyzĊ", "ab", *special]
    keys = {"merges": ["a b"], "pre": "gpt-2", "bos_token_id": 0, "eos_token_id": 7}
    path = vocabularies.write_vocabulary(tmp_path / "v.gguf", "gpt2", tokens, [NORMAL] * len(tokens), **keys)
    command = [ggml.prefix() / "bin" / "llama-tokenize", "-m", path, "--stdin", "--verbose"]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, text=True, errors="replace") as waiting:
        log = "".join(itertools.takewhile(lambda line: "max token length" not in line, waiting.stderr))
        waiting.communicate("a")  # only now, since it drops the rest of its log when it ends
    tokenizer = load(path)
    assert tokenizer.vocabulary.stops == {int(token) for token in re.findall(r"EOG token +=\s*(\d+)", log)}
    assert set(tokenizer.vocabulary.kinds) == {Kind.NORMAL}
    assert "does not mark" in tokenizer.notes[0]
    for parse_special in (True, False):
        assert_same(path, "ab".join(special), parse_special=parse_special)


def test_characters_fall_into_the_groups_that_llama_cpp_has(llama_cpp):
    library = ctypes.CDLL(str(min(ggml.prefix().glob("bin/libllama.*"))))
    flags, lower = library._Z26unicode_cpt_flags_from_cptj, library._Z15unicode_tolowerj
    flags.restype = ctypes.c_uint16
    groups = {1: "U", 2: "N", 4: "L", 16: "M", 32: "P", 64: "S", 128: "C"}
    for code in [*range(0x33000), *range(0xE0000, 0xE0200)]:
        theirs = "Z" if flags(code) & 0x100 else groups[flags(code) & 0xFF]
        assert (code, characters.group(chr(code)), characters.lower(chr(code))) == (code, theirs, chr(lower(code)))
