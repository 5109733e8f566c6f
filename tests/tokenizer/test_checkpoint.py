"""A checkpoint's tokenizer against the tokenizers library, on the Hub's files and on small ones for every step."""

import asyncio
import base64
import json
import random
import shutil
from functools import cache

import pytest
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

from ggufscope import deadline, jobs
from ggufscope.errors import Error, LimitError
from ggufscope.tokenizer.checkpoint import normalizers
from ggufscope.tokenizer.vocabulary import Kind
from tests.support.checkpoints import load, put
from tests.support.texts import random_texts

SMOLLM, GPT2, BERT = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-bert/bert-base-uncased"
T5, ROBERTA = "google-t5/t5-small", "FacebookAI/roberta-base"

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER, LEAD = r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", r"\p{Ll}\p{Lm}\p{Lo}\p{M}", r"[^\r\n\p{L}\p{N}]?"


def by_case(upper, lower, ending):
    return rf"{LEAD}[{upper}]*[{lower}]+{ending}|{LEAD}[{upper}]+[{lower}]*{ending}"


PATTERNS = {
    "llama3": rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}",
    "qwen2": rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}",
    "gpt4o": by_case(UPPER, LOWER, f"{CONTRACTION}?") + rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}",
    "tekken": by_case(UPPER, LOWER, "") + rf"|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}",
    "kimi": r"[\p{Han}]+|" + by_case(UPPER + r"&&[^\p{Han}]", LOWER + r"&&[^\p{Han}]", f"{CONTRACTION}?"),
    "deepseek3": r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    + rf"| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}",
    "deepseek3 cjk": "[一-龥\u3040-ゟ\u30a0-ヿ]+",
    "bloom": r" ?[^(\s|[.,!?…。，、।۔،])]+",  # noqa: RUF001
    "possessive": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+|\s++$|\s",
    "empty matches": r"\d*|e",
    "thousands": r"(?=(\d{3})+(?!\d))",
    "words": r"\b\w+\b|\B[^\w\s]",
    "lines": r"^.|.$|\h{2}?x|(?m:\r.)|\A\W|\S\Z",
    "flags": r"(?<digit>\d)|t(?i)H|e",
    "backreference": r"(.)\1",
    "escapes": r"[]\x41-\x{5a}\u00e9\t-]+|\P{^Hangul}|[\p{Hiragana}\p{Katakana}]+",
}
BEHAVIOURS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


def step(kind, **fields):
    return {"type": kind, **fields}


def split(regex, behavior="Isolated", invert=False):
    return step("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def replace(content, **pattern):
    return step("Replace", pattern=pattern, content=content)


def metaspace(scheme="always", split=True):
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)


def byte_level(add_prefix_space=False, use_regex=True):
    return step("ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex)


def added(token, content, *flags):
    names = ("special", "normalized", "lstrip", "rstrip", "single_word")
    return {"id": token, "content": content} | {name: name in flags for name in names}


def assert_agrees(ours, reference, texts):
    async def compare():
        for index, text in enumerate(texts):
            add_special, parse_special = index % 2 == 0, index % 3 > 0
            reference.encode_special_tokens = not parse_special
            expected = reference.encode(text, add_special_tokens=add_special).ids
            assert await ours.encode(text, add_special=add_special, parse_special=parse_special) == expected, text
            if expected:
                assert ours.decode(expected).decode() == reference.decode(expected, skip_special_tokens=False)

    asyncio.run(compare())


def check(folder, description, texts):
    ours = load(put(folder, {"tokenizer.json": description}))
    assert ours.caveats == []
    assert_agrees(ours, tokenizers.Tokenizer.from_str(json.dumps(description)), texts)
    return ours


TEXTS = ["", " ", "a", *random_texts(1, 150, ["<s>", "[X]", "the"])]


@cache
def spelling_model():
    """Its ids show every byte of every word, and where each word ends."""
    tokens = [*map(chr, range(128)), *(f"<0x{byte:02X}>" for byte in range(256))]
    vocab = {text: token for token, text in enumerate(tokens)}
    return step("BPE", vocab=vocab, merges=[], byte_fallback=True, end_of_word_suffix="\0")


@cache
def _trained(kind, whole_lines, options):
    trainer = getattr(tokenizers.trainers, f"{kind.replace('BPE', 'Bpe')}Trainer")
    trained = tokenizers.Tokenizer(getattr(tokenizers.models, kind)())
    trained.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(split=not whole_lines)
    special = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(0xF0))]  # so that the longest characters stay unknown
    settings = {"vocab_size": 900, "special_tokens": special, "show_progress": False, **dict(options)}
    trained.train_from_iterator(random_texts(2, 40), trainer(**settings))
    return trained.to_str()


def trained(kind, whole_lines=False, **options):
    return json.loads(_trained(kind, whole_lines, tuple(options.items()))) | {"added_tokens": []}


def from_hub(repo, folder, *names):
    for name in ("config.json", "tokenizer_config.json", *names):
        shutil.copy(hf_hub_download(repo, name), folder / name)
    return put(folder, {})


def hub_reference(repo):
    reference = tokenizers.Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    return reference, [token.content for token in reference.get_added_tokens_decoder().values()]


@pytest.mark.parametrize(
    ("repo", "roles", "word", "piece"),
    [
        (SMOLLM, {"bos": 1, "eos": 2, "unk": 0, "pad": 2}, "Ġthe", b" the"),
        (GPT2, {"bos": 50256, "eos": 50256, "unk": 50256}, "Ã", b"\xc3"),
        (BERT, {"unk": 100, "sep": 102, "pad": 0, "cls": 101, "mask": 103}, "##ing", b"ing"),
        (T5, {"eos": 1, "unk": 2, "pad": 0}, "▁the", b" the"),
        (ROBERTA, {"bos": 0, "eos": 2, "unk": 3, "sep": 2, "pad": 1, "cls": 0, "mask": 50264}, "Ċ", b"\n"),
    ],
)
def test_hub_checkpoints_agree_with_tokenizers(network, tmp_path, repo, roles, word, piece):
    ours = load(from_hub(repo, tmp_path, "tokenizer.json"))
    reference, special = hub_reference(repo)
    texts = random_texts(3, 300, special)
    assert_agrees(ours, reference, [*texts, "".join(texts), *("-" * count for count in range(30))])
    assert ours.caveats == []
    assert {text: token for token, text in enumerate(ours.vocabulary.stored)} == reference.get_vocab()
    assert ours.vocabulary.roles == roles
    assert ours.vocabulary.piece(reference.token_to_id(word)) == piece


@pytest.mark.parametrize(
    ("repo", "names"),
    [
        (GPT2, ["vocab.json", "merges.txt"]),
        (ROBERTA, ["vocab.json", "merges.txt"]),
        (BERT, ["vocab.txt"]),
    ],
)
def test_older_vocabulary_files_stand_in_for_tokenizer_json(network, tmp_path, repo, names):
    ours = load(from_hub(repo, tmp_path, *names))
    reference, special = hub_reference(repo)
    assert_agrees(ours, reference, random_texts(4, 100, [token for token in special if token != "<mask>"]))
    assert ["There is no tokenizer.json" in caveat for caveat in ours.caveats] == [True]


@pytest.mark.parametrize(
    "options",
    [
        {"model_type": "unigram"},
        {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
        | {"remove_extra_whitespaces": False},
    ],
)
def test_a_sentencepiece_model_stands_in_for_tokenizer_json(tmp_path, options):
    with (tmp_path / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(random_texts(2, 200)), model_writer=file, vocab_size=900, minloglevel=2, **options
        )
    reference = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model"))
    ours = load(put(tmp_path, {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}}))
    for text in ["  The quiet  river, ﬁne 강물이 🦙 ", "def area(r):\n\treturn 3.14159", "Привет ꙮꙮ", ""]:
        expected = reference.encode(text)
        assert asyncio.run(ours.encode(text)) == [reference.bos_id(), *expected]
        assert reference.unk_id() in expected or ours.decode(expected).decode() == reference.decode(expected)


@pytest.mark.parametrize(
    "normalizer",
    [
        *map(step, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]),
        step("Strip", strip_left=True, strip_right=False),
        step("Strip", strip_left=False, strip_right=True),
        step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace("▁", String=" ")]),
        replace(r"\1", Regex=r"\s{2,}|\d"),
        step("BertNormalizer", clean_text=True, handle_chinese_chars=False, strip_accents=None, lowercase=False),
        step("BertNormalizer", clean_text=False, handle_chinese_chars=True, strip_accents=False, lowercase=True),
    ],
    ids=lambda normalizer: normalizer["type"],
)
def test_normalizers(tmp_path, monkeypatch, normalizer):
    monkeypatch.setattr(normalizers, "_CHUNK", 3)
    marks = "a" + "\u0301\u0316\u0f73\uff9e\u093e" * 40
    check(tmp_path, {"model": spelling_model(), "normalizer": normalizer}, [*TEXTS, marks])


def test_a_character_map_replaces_whole_short_graphemes(tmp_path, monkeypatch):
    monkeypatch.setattr(normalizers, "_CHUNK", 3)
    spec = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
    table = spec[spec.index(b"\x12") + 4 :]  # field 2, after three bytes of length
    normalizer = step("Precompiled", precompiled_charsmap=base64.b64encode(table[: table.rindex(0) + 1]).decode())
    graphemes = ["ª\u0301", "\r\n", "\t\u0301", "Ａ\u0301", "Ａ\u0301\u0301", "\u0600ª", "½\u200d"]  # noqa: RUF001
    check(tmp_path, {"model": spelling_model(), "normalizer": normalizer}, [*TEXTS, *graphemes])


@pytest.mark.parametrize(
    "steps",
    [
        *([step(kind)] for kind in ["Whitespace", "WhitespaceSplit", "BertPreTokenizer", "Punctuation"]),
        [step("Punctuation", behavior="Contiguous")],
        [step("Digits", individual_digits=False)],
        [step("Digits", individual_digits=True), byte_level(add_prefix_space=True)],
        [step("Split", pattern={"String": "."}, behavior="Isolated", invert=False), byte_level(use_regex=False)],
        [step("CharDelimiterSplit", delimiter="e"), metaspace("first")],
        [step("FixedLength", length=3)],
        [step("Metaspace", replacement="_", add_prefix_space=True)],
        *([metaspace(scheme, cuts)] for scheme in ["always", "first", "never"] for cuts in [True, False]),
        *([split(r"\s|\d*", behavior, invert)] for behavior in BEHAVIOURS for invert in [True, False]),
        *([split(r"\s|\d", behavior, invert)] for behavior in BEHAVIOURS for invert in [True, False]),
    ],
    ids=lambda steps: steps[0]["type"],
)
def test_pre_tokenizers(tmp_path, steps):
    model = spelling_model()
    description = {"model": model, "pre_tokenizer": step("Sequence", pretokenizers=steps)}
    description["added_tokens"] = [added(len(model["vocab"]), "<s>", "special")]
    check(tmp_path, description | {"normalizer": step("Strip", strip_left=True, strip_right=True)}, TEXTS)


@pytest.mark.parametrize("name", PATTERNS)
def test_patterns_match_as_in_oniguruma(tmp_path, name):
    check(tmp_path, {"model": spelling_model(), "pre_tokenizer": split(PATTERNS[name])}, TEXTS)


@pytest.mark.parametrize(
    "flags",
    [[], ["lstrip"], ["rstrip"], ["single_word"], ["normalized"], ["normalized", "lstrip", "rstrip", "single_word"]],
    ids=" ".join,
)
def test_added_tokens(tmp_path, flags):
    size = len(spelling_model()["vocab"])
    tokens = [added(size, "<s>", "special", *flags), added(size + 1, "[X]", *flags), added(size + 2, "the", *flags)]
    tokens += [added(size + 3, "<s><s>"), added(size + 4, "s>"), added(ord("7"), "7", *flags)]
    description = {"model": spelling_model(), "normalizer": step("Lowercase"), "pre_tokenizer": metaspace("first")}
    check(tmp_path, description | {"added_tokens": tokens}, TEXTS)


LLAMA_DECODER = [replace(" ", String="▁"), step("ByteFallback"), step("Fuse")]
UNKNOWN = {"unk_token": "<unk>"}


@pytest.mark.parametrize(
    ("kind", "training", "settings", "decoder"),
    [
        ("BPE", {}, {}, metaspace("never")),
        ("BPE", {}, UNKNOWN, step("CTC", pad_token="<unk>", word_delimiter_token="▁", cleanup=True)),
        ("BPE", {}, UNKNOWN | {"fuse_unk": True, "ignore_merges": True, "merges": []}, metaspace()),
        ("BPE", {"whole_lines": True}, {}, replace("_", Regex="▁+")),
        (
            "BPE",
            {"whole_lines": True},
            UNKNOWN | {"fuse_unk": True, "byte_fallback": True},
            step("Sequence", decoders=[*LLAMA_DECODER, step("Strip", content=" ", start=1, stop=0)]),
        ),
        ("BPE", {"end_of_word_suffix": "</w>"}, UNKNOWN, step("BPEDecoder", suffix="</w>")),
        ("BPE", {"continuing_subword_prefix": "##"}, UNKNOWN, step("WordPiece", prefix="##", cleanup=False)),
        ("WordPiece", {}, UNKNOWN | {"max_input_chars_per_word": 9}, step("WordPiece", prefix="##", cleanup=True)),
        ("WordLevel", {}, UNKNOWN, None),
        ("Unigram", {"unk_token": "<unk>"}, {}, step("Strip", content="e", start=0, stop=1)),
        ("Unigram", {"unk_token": "<unk>"}, {"byte_fallback": True}, step("Sequence", decoders=LLAMA_DECODER)),
    ],
)
@pytest.mark.parametrize("typed", [True, False])
def test_models_and_decoders(tmp_path, kind, training, settings, decoder, typed):
    description = trained(kind, **training) | {"decoder": decoder}
    model = description["model"]
    model |= settings
    if not typed:
        del model["type"]
        model |= {"merges": list(map(" ".join, model["merges"]))} if kind == "BPE" else {}
    ours = check(tmp_path, description, [*TEXTS, "a<unk>ꙮ b"])
    reference = tokenizers.Tokenizer.from_str(json.dumps(description))
    ids = random.Random(5).choices(range(len(ours.vocabulary)), k=300)
    assert ours.decode(ids).decode() == reference.decode(ids, skip_special_tokens=False)


TEMPLATE = step(
    "TemplateProcessing",
    single=[{"SpecialToken": {"id": "start", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
    pair=[],
    special_tokens={"start": {"id": "start", "ids": [65, 66], "tokens": ["A", "B"]}},
)


@pytest.mark.parametrize(
    "processor",
    [
        step("BertProcessing", cls=["A", 65], sep=["B", 66]),
        step("RobertaProcessing", cls=["A", 65], sep=["B", 66], trim_offsets=True, add_prefix_space=False),
        step("Sequence", processors=[byte_level(), TEMPLATE]),
    ],
)
def test_post_processors(tmp_path, processor):
    check(tmp_path, {"model": spelling_model(), "post_processor": processor}, TEXTS[:8])


SMALL = step("BPE", vocab={"a": 0, "b": 1, "ab": 2, "\ufffd": 3}, merges=[["a", "b"]])


def test_the_vocabulary_lists_kinds_pieces_and_what_ends_generation(tmp_path):
    vocab = {"<unk>": 0, "<0x0A>": 1, "▁": 2, "a": 3, "▁a": 5, "</s>": 6, "<tool>": 7}
    model = step("BPE", vocab=vocab, merges=["▁ a"], byte_fallback=True, unk_token="<unk>")
    files = {
        "tokenizer.json": {"model": model, "added_tokens": [added(6, "</s>", "special"), added(7, "<tool>")]},
        "tokenizer_config.json": {"eos_token": "</s>"},
        "config.json": {"eos_token_id": 3, "pad_token_id": -1, "text_config": {"bos_token_id": 99}},
        "generation_config.json": {"eos_token_id": [7, 1]},
    }
    vocabulary = load(put(tmp_path, files)).vocabulary
    assert list(zip(vocabulary.stored, vocabulary.kinds, map(vocabulary.piece, range(8)), strict=True)) == [
        ("<unk>", Kind.UNKNOWN, b"<unk>"),
        ("<0x0A>", Kind.BYTE, b"\n"),
        ("▁", Kind.NORMAL, b" "),
        ("a", Kind.NORMAL, b"a"),
        ("", Kind.UNUSED, b""),
        ("▁a", Kind.NORMAL, b" a"),
        ("</s>", Kind.CONTROL, b"</s>"),
        ("<tool>", Kind.USER_DEFINED, b"<tool>"),
    ]
    assert list(vocabulary.merges) == vocabulary.merges[:5] == [("▁", "a")]
    assert (vocabulary.roles, vocabulary.stops) == ({"bos": 99, "eos": 6, "unk": 0}, {1, 6, 7})


def test_invalid_utf8_is_read_as_the_replacement_character(tmp_path):
    ours = load(put(tmp_path, {"tokenizer.json": {"model": SMALL}}))
    assert asyncio.run(ours.encode("ab\udcffa\ud83d")) == [2, 3, 0, 3]


@pytest.mark.parametrize(
    ("change", "caveat"),
    [
        ({"normalizer": step("Rot13")}, 'normalizer "Rot13"'),
        ({"pre_tokenizer": step("UnicodeScripts")}, 'pre-tokenizer "UnicodeScripts"'),
        ({"pre_tokenizer": split(r"\p{Tifinagh}")}, "unknown property Tifinagh"),
        ({"pre_tokenizer": split(r"a\Kb")}, "cannot be translated"),
        ({"pre_tokenizer": split("(" * 5000)}, "nesting"),
        ({"pre_tokenizer": split("[" * 5000)}, "nesting"),
        ({"pre_tokenizer": split("a" + "{1}" * 5000)}, "cannot be translated"),
        ({"pre_tokenizer": split("a", "Sideways")}, "Sideways"),
        ({"post_processor": TEMPLATE | {"single": []}}, "exactly once"),
        ({"post_processor": TEMPLATE}, "65 is no id"),
        ({"decoder": step("Morse")}, 'decoder "Morse"'),
        ({"model": SMALL | {"type": "SuperBPE"}}, "reads it as BPE"),
        ({"model": SMALL | {"dropout": 0.1}}, "dropout"),
        ({"model": SMALL | {"merges": ["b c", "a b"]}}, '1 merge in tokenizer.json, such as "b c"'),
        ({"added_tokens": [added(9, "<s>")]}, '"<s>" is 4, not 9'),
    ],
)
def test_what_cannot_be_followed_is_a_caveat(tmp_path, change, caveat):
    ours = load(put(tmp_path, {"tokenizer.json": {"model": SMALL} | change}))
    assert [caveat in sentence for sentence in ours.caveats] == [True]
    assert asyncio.run(ours.encode("aba")) == [2, 0]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"pre_tokenizer": split("(a|aa)+b")}, "regular expression"),
        ({"normalizer": replace("", Regex="(a|aa)+b")}, "regular expression"),
        ({"normalizer": step("Sequence", normalizers=[replace("a" * 1000, String="a")] * 9)}, "rewritten"),
    ],
)
def test_rules_that_would_never_finish_are_stopped(tmp_path, monkeypatch, change, complaint):
    ours = load(put(tmp_path, {"tokenizer.json": {"model": SMALL} | change}))
    monkeypatch.setattr(deadline, "PATTERN_SECONDS", 0.2)
    with pytest.raises(LimitError, match=complaint):
        asyncio.run(ours.encode("a" * 99))


def test_text_that_no_token_covers_is_named(tmp_path):
    ours = load(put(tmp_path, {"tokenizer.json": {"model": step("WordLevel", vocab={"a": 0}, unk_token="?")}}))
    with pytest.raises(Error, match='no token for "zebra"'):
        asyncio.run(ours.encode("zebra"))


@pytest.mark.parametrize("text", ["ab" * 5000, "ab " * 5000], ids=["one word", "many words"])
def test_tokenizing_can_be_cancelled_and_done_again(tmp_path, monkeypatch, text):
    ours = load(put(tmp_path, {"tokenizer.json": {"model": SMALL, "pre_tokenizer": step("WhitespaceSplit")}}))
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)

    async def cancelled_halfway():
        jobs.on_progress.set(lambda _, done, total: done > 1000 and asyncio.current_task().cancel())
        await ours.encode(text)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled_halfway())
    assert asyncio.run(ours.encode(text)) == [2] * 5000
