"""Every value of `tokenizer.ggml.pre` that llama.cpp knows, and what it does for each."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ggufscope.tokenizer.categories import WHITE_SPACE
from ggufscope.tokenizer.llama_cpp.characters import lower
from ggufscope.tokenizer.llama_cpp.splitting import (
    LOWER,
    SINGLED_LETTER,
    SINGLED_OTHER,
    UPPER,
    L,
    M,
    N,
    P,
    S,
    Step,
    by_groups,
    literally,
    spaces_in_powers_of_two,
    thousands,
)
from ggufscope.tokenizer.spelling import SPACE_MARK
from ggufscope.tokenizer.translation import Translation


@dataclass(frozen=True)
class PreTokenizer:
    steps: list[Step]
    spelling: Literal["bytes", "marked spaces", "plain"] = "bytes"
    whole_words: bool = False  # a word that is a token is taken without merging
    whole_line_breaks: bool = False  # the same for a run of line breaks alone
    bos: Literal["no", "unless the file says no", "always", "no default id"] = "no"
    normalize: Callable[[str], str] | None = None
    unknown_token: bool = False  # what is no token becomes the unknown token, not bytes
    is_recent: bool = False  # builds from before June 2026 do not know its name


_SUFFIX = "(?i:'(?:s|t|re|ve|m|ll|d))"
_LEAD = rf"[^\r\n{L}{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_DIGIT, _NUMBER, _TRIPLE = f"[{N}]", f"[{N}]+", f"[{N}]{{1,3}}"
_SIGNS = rf" ?[^\s{L}{N}]+"
_KANJI_KANA = r"\u4e00-\u9fa5\u3040-\u30ff"
_HAN = r"\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ebef\U0002f800-\U0002fa1f"
_ASIAN = (
    r"\u0e40-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2f00-\u2fdf\u3040-\u30ff\u3400-\u4dbf\u4e00-\ufaff"
    r"\uff65-\uff9f"
)
_CASED = (
    r"A-Za-z\xb5\xc0-\xd6\xd8-\xf6\xf8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373\u0376\u0377"
    r"\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556"
    r"\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a"
    r"\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4"
    r"\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc"
    r"\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f"
    r"\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b"
    r"\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    r"\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2"
    r"\U000118a0-\U000118df\U0001e900-\U0001e943"
)


def _like_llama3(number: str, letters: str = f"[{L}]+", signs: str = rf"{_SIGNS}[\r\n]*", singled: str = "") -> Step:
    return by_groups(f"{_SUFFIX}|{_LEAD}{letters}|{number}|{signs}|{_SPACES}", singled)


def _by_case(number: str, suffix: str = "") -> Step:
    """A word ends where a capital follows a small letter."""
    capitals, small = f"[{UPPER}{M}]", f"[{LOWER}{M}]"
    word = f"{_LEAD}{capitals}*{small}+{suffix}|{_LEAD}{capitals}+{small}*{suffix}"
    return by_groups(rf"{word}|{number}|{_SIGNS}[\r\n/]*|{_SPACES}")


def _caseless(number: str, signs: str = rf"{_SIGNS}[\r\n/]*") -> Step:
    """For patterns that name capitals and small letters by category, which llama.cpp cannot tell apart."""
    return by_groups(f"{_LEAD}[{L}{M}]+{_SUFFIX}?|{number}|{signs}|{_SPACES}")


def _like_deepseek3(ending: str = rf"[\r\n]*|{_SPACES}") -> Step:
    signs = P + S
    return by_groups(rf"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n{L}{signs}]?[{L}{M}]+| ?[{signs}]+{ending}")


_LOWER_CASE = Translation(lambda character: character.lower() if character == "İ" else lower(character))


def _lower_with_single_spaces(text: str) -> str:
    return re.sub(f"[{WHITE_SPACE}]+", " ", text).translate(_LOWER_CASE)


def _at_marked_spaces(line: str) -> Iterable[str]:
    """Each word starts with ▁, also the first of a line."""
    if line.startswith("\n"):
        return [line]
    return (SPACE_MARK + word for word in line.removeprefix(SPACE_MARK).split(SPACE_MARK))


_GPT2 = by_groups(rf"'(?:s|t|re|ve|m|ll|d)| ?[{L}]+| ?[{N}]+|{_SIGNS}|\s+(?!\S)|\s+")
_LLAMA3, _QWEN2 = _like_llama3(_TRIPLE), _like_llama3(_DIGIT)
_BLOOM = literally(r" ?[^(\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+")
_LINES, _LINE_BREAKS = literally(r"\n+"), literally(r"[\r\n]")
_DEEPSEEK_SCRIPTS = literally(r"[\u0800-\u9fa5\uac00-\ud7ff]+")
_TRIPLES_AND_KANJI = [by_groups(_TRIPLE), literally(f"[{_KANJI_KANA}]+")]
_THREE_DIGITS = literally("[0-9]{3}")
_AS_LLAMA3 = PreTokenizer([_LLAMA3], whole_words=True, bos="unless the file says no")
_X, _Y = SINGLED_LETTER, SINGLED_OTHER

_BY_NAMES = {
    "default": PreTokenizer([by_groups(f"[{P}$+<=>^~|]+"), _GPT2, by_groups(_NUMBER), _THREE_DIGITS]),
    "falcon": PreTokenizer([by_groups(f"[{P}$+<=>^~|`]+"), _GPT2, _THREE_DIGITS]),
    "gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum modern-bert jina-v1-en jina-v2-code "
    "roberta-bpe exaone4 mpt olmo jais trillion granite-docling": PreTokenizer([_GPT2]),
    "starcoder refact command-r smollm codeshell exaone minerva-7b": PreTokenizer([by_groups(_DIGIT), _GPT2]),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano": _AS_LLAMA3,
    "dbrx smaug-bpe": PreTokenizer([_LLAMA3]),
    "chatglm-bpe": PreTokenizer([_LLAMA3], bos="no default id"),
    "glm4": PreTokenizer([_LLAMA3], whole_words=True, bos="no default id"),
    "jais-2": PreTokenizer([_LLAMA3, spaces_in_powers_of_two]),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 megrez stablelm2 hunyuan solar-open grok-2 bailingmoe bailingmoe2 "
    "llada-moe": PreTokenizer([_QWEN2]),
    "qwen35": PreTokenizer([_like_llama3(_DIGIT, f"[{L}{M}]+", rf" ?[^\s{L}{M}{N}]+[\r\n]*")]),
    "seed-coder": PreTokenizer([_like_llama3(_DIGIT, signs=_SIGNS)]),
    "exaone-moe": PreTokenizer([_like_llama3(_DIGIT, f"[{L}](?:[{L}{M}]++| [{L}])*+", rf"{_SIGNS}[\r\n/]?")]),
    "deepseek-llm": PreTokenizer(
        [
            _LINE_BREAKS,
            literally(rf"\s?[{_CASED}]+"),
            literally(r"\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3001\u3002]+"),
            literally(r"(?<!\s)\s+\Z"),
            _DEEPSEEK_SCRIPTS,
            by_groups(_NUMBER),
        ]
    ),
    "deepseek-coder": PreTokenizer(
        [_LINE_BREAKS, by_groups(rf"\s?[{L}]+"), by_groups(rf"\s?[{P}]+"), _DEEPSEEK_SCRIPTS, by_groups(_DIGIT)]
    ),
    "deepseek-v3 hunyuan-dense joyai-llm": PreTokenizer([*_TRIPLES_AND_KANJI, _like_deepseek3()]),
    "afmoe": PreTokenizer([thousands(N, joined_to_text=True), literally(f"[{_ASIAN}]+"), _like_deepseek3()]),
    "youtu": PreTokenizer(
        [
            literally(
                r"[\uac00-\ud7a3\u3131-\u318e]+"
                r"|[\u2014\u2018\u2019\u201c\u201d\u2026\u3001-\u303f\ufe30-\ufe4f\uff01\uff0c\uff1a\uff1b]+"
                rf"|[\u3105-\u312f]+|[{_KANJI_KANA}]+"
            ),
            _caseless(_DIGIT),
        ],
        whole_words=True,
    ),
    "tiny_aya": PreTokenizer([thousands(N, joined_to_text=True), _caseless(_TRIPLE)]),
    "poro-chat bloom gpt3-finnish": PreTokenizer([_BLOOM]),
    "viking": PreTokenizer([_BLOOM, by_groups(_DIGIT)]),
    "tekken pixtral": replace(_AS_LLAMA3, steps=[_by_case(_DIGIT)]),
    "gpt-4o llama4 kanana2 minimax-m2": PreTokenizer([_by_case(_TRIPLE, f"{_SUFFIX}?")]),
    "chameleon": PreTokenizer(
        [
            literally("<sentinel:[0-9]+>"),
            literally("IMGIMG[A-I]{1,4}Z"),
            literally(r"[\t\n]| {4}| {2}"),
            by_groups(_DIGIT),
            by_groups(rf"[{P}!-/:-@\[-`{{-~]"),
            _GPT2,
        ],
        bos="unless the file says no",
    ),
    "kimi-k2": PreTokenizer(
        [
            by_groups(
                rf"[{_X}{_Y}]+|[^\r\n{L}{N}{_X}]?[{L}]+{_SUFFIX}?|{_TRIPLE}| ?[^\s{L}{N}{_X}]+[\r\n]*|{_SPACES}", _HAN
            )
        ]
    ),
    "superbpe": PreTokenizer([by_groups(_NUMBER), thousands("0-9")]),
    "gemma4": PreTokenizer([_LINES], "marked spaces", whole_line_breaks=True, bos="always"),
    "sarvam-moe": PreTokenizer([_LINES], "marked spaces"),
}


def _recent_alias(name: str) -> PreTokenizer:
    return replace(next(pre for names, pre in _BY_NAMES.items() if name in names.split()), is_recent=True)


_recent = partial(PreTokenizer, is_recent=True)
_BY_NAMES |= {
    "granite-embed-multi-311m": _recent_alias("gemma4"),
    "domyn-small": _recent_alias("sarvam-moe"),
    "domyn-edge": _recent_alias("qwen2"),
    "mellum2": _recent_alias("starcoder"),
    "glm5": _recent_alias("glm4"),
    "cohere2moe": _recent_alias("tiny_aya"),
    "hy_v4": _recent_alias("deepseek-v3"),
    "talkie": _recent_alias("gpt-4o"),
    "granite-embed-multi-97m": replace(_recent_alias("gpt-4o"), whole_words=True),
    "inkling2": replace(_recent_alias("gpt-4o"), whole_words=True, bos="no default id"),
    "tekken-num3": replace(_recent_alias("tekken"), steps=[_by_case(_NUMBER), thousands(N)]),
    "nemotron-3.5-embed": replace(
        _recent_alias("tekken"), normalize=lambda text: re.sub("(?<=[\\[<])\u200c", "", text)
    ),
    "mmbert": _recent([_LINES, _at_marked_spaces], "marked spaces", whole_line_breaks=True),
    "laguna": _recent([_LINES, _QWEN2]),
    "minicpm5": _recent([by_groups(_TRIPLE), _like_llama3(_NUMBER)], whole_words=True),
    "k2-horizon": _recent(  # to which the long s is an s, and the two joiners are letters
        [
            by_groups(
                rf"{_SUFFIX}|'{_X}|[^\r\n{L}{N}{_X}]?[{L}{M}{_X}{_Y}]+|{_TRIPLE}| ?[^\s{L}{N}{_X}]+[\r\n]*|{_SPACES}",
                r"\u017f\u200c\u200d",
            )
        ]
    ),
    "ufakzeka": _recent([by_groups(rf"{_LEAD}[{L}]+|{_DIGIT}|{_SIGNS}[\r\n]*|{_SPACES}")]),
    "spark2_5": _recent([*_TRIPLES_AND_KANJI, _like_deepseek3(r"|[\r\n]|\s+(?!\S)|\s+"), by_groups(_DIGIT)]),
    "flint": _recent([*_TRIPLES_AND_KANJI, _caseless(_NUMBER, rf" ?[{P}{S}]+[\r\n]*")]),
    "zonos3": _recent([by_groups(rf"{_TRIPLE}| ?[^\s{L}{N}]{{2,}}[\r\n/]*| +(?!\S)")]),
    "soprano": _recent(
        [by_groups(_DIGIT), by_groups(rf"\s+|[{L}{N}_]+")],
        "plain",
        normalize=_lower_with_single_spaces,
        unknown_token=True,
    ),
    "whitespace": _recent([literally(r"\S+")], "plain"),
}

PRE_TOKENIZERS = {name: pre for names, pre in _BY_NAMES.items() for name in names.split()}
