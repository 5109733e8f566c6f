"""What typed text means for a key: its type, and the number behind a token's text or an enumeration's name."""

import re
from collections.abc import Callable

from ggufscope.arch import enums
from ggufscope.arch.key_types import required_types, usual_type
from ggufscope.errors import Error
from ggufscope.formats.gguf_values import Raw, json_list
from ggufscope.text import listed, quoted, to_bytes
from ggufscope.tokenizer.spelling import SPACE_MARK, to_byte_level, unescaped

_WHOLE = re.compile(r"-?(0|[1-9]\d{0,19})", re.ASCII)
_FRACTION = re.compile(r"-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+]?\d+(\.\d*)?\s*")
_NAMES_TOKENS = re.compile(r"_token_id$|\.suppress_tokens$")


def _type_of_items(items: list[object]) -> str:
    if items and all(isinstance(item, bool) for item in items):
        return "bool"
    if whole := [item for item in items if type(item) is int] if all(type(item) is int for item in items) else []:
        least, most = min(whole), max(whole)
        return "int32" if least >= -(2**31) and most < 2**31 else "uint64" if least >= 0 else "int64"
    return "float32" if items and all(type(item) in (int, float) for item in items) else "string"


def type_by_spelling(text: str) -> str:
    """For a key that nothing is known of. What a number would not give back, such as 007 or 1.10, stays text."""
    if (items := json_list(text)) is not None:
        return f"{_type_of_items(items)}[]"
    if _WHOLE.fullmatch(text):
        return "uint32" if 0 <= int(text) < 2**32 else _type_of_items([int(text)])
    return "bool" if text in ("true", "false") else "float32" if _FRACTION.fullmatch(text) else "string"


def known_type(key: str, architecture: str | None, own: str | None, *, is_list: bool) -> str | None:
    """The key's own type, unless llama.cpp requires another. Some keys take one value, or one for each layer."""
    required = required_types(key, architecture)
    kinds = [kind for kind in (own if own in required else None, *required, own or usual_type(key)) if kind]
    if kinds[:1] == ["string"]:
        return "string"
    return next((kind for kind in kinds if kind.endswith("[]") == is_list), kinds[0] if kinds else None)


def token_with(text: str, tokens: Raw | None) -> int:
    """As the vocabulary stores it, or else as it reads in a text."""
    if not tokens or tokens.type != "string[]":
        raise Error(f"{quoted(text)} is no id, and the file has no vocabulary to look it up in")
    plain = unescaped(text)
    for spelt in map(to_bytes, (text, plain, to_byte_level(plain), plain.replace(" ", SPACE_MARK))):
        if (count := tokens.items.count(spelt)) > 1:
            raise Error(f"{count} tokens are spelt {quoted(text)}, so give the id")
        if count:
            return tokens.items.index(spelt)
    raise Error(f"{quoted(text)} is neither an id nor one of the vocabulary's tokens")


def _plain(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def meaning_for(key: str, kind: str, tokens: Callable[[], Raw | None]) -> Callable[[str], str]:
    """Gives the digits for a name that may stand for a number in this key."""
    if "int" not in kind:
        return str
    if _NAMES_TOKENS.search(key):
        return lambda text: text if _NUMBER.fullmatch(text) else str(token_with(text, tokens()))

    def by_name(text: str) -> str:
        if _NUMBER.fullmatch(text) or not (names := enums.names_for(key)):
            return text
        if (number := next((n for n, name in names.items() if _plain(name) == _plain(text)), None)) is None:
            raise Error(f"{quoted(text)} is no whole number, nor {listed(list(names.values()), 'or', 8)}")
        return str(number)

    return by_name
