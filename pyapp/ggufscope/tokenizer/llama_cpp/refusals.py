"""Values for which llama.cpp refuses a vocabulary. Each function gives what is wrong, to go before "so"."""

from collections.abc import Iterator, Sequence

from ggufscope.text import quoted, some, to_bytes
from ggufscope.tokenizer.llama_cpp.families import Family
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys
from ggufscope.tokenizer.llama_cpp.unigram import Unigram
from ggufscope.tokenizer.spelling import byte_token
from ggufscope.tokenizer.vocabulary import Kind


def of_keys(keys: Keys, family: Family) -> Iterator[tuple[str, str]]:
    """With the key."""
    scheme = keys.text(name := "metaspace.prepend_scheme")
    if scheme is not None and scheme not in (known := ["never", "first"] + ["always"] * (not family.is_bpe)):
        yield PREFIX + name, f"{PREFIX}{name} is {quoted(scheme)}, but {family.label} takes only {some(known)}"
    blob = keys.numbers(name := "precompiled_charsmap", "uint8", "int8") if family.encoder is Unigram else None
    if blob is not None and 4 + int.from_bytes(blob[:4].tobytes(), "little") >= len(blob):
        yield PREFIX + name, f"{PREFIX}{name} is cut short"


def of_byte_tokens(family: Family, stored: Sequence[str], kinds: Sequence[int]) -> Iterator[str]:
    byte = Kind.BYTE  # looking it up takes longer than the comparison
    typed = {token: stored[token] for token, kind in enumerate(kinds) if kind == byte}
    if family.byte_tokens == "all":
        held = {text.lower() for token, text in typed.items() if token}  # to llama.cpp, id 0 means that there is none
        if lacking := [text for text in map(byte_token, range(256)) if text.lower() not in held]:
            yield f"The {family.label} vocabulary lacks the byte tokens {some(lacking)}"
    elif typed and family.byte_tokens == "none":
        yield f"Token {min(typed)} has the type byte, which {family.label} does not have"
    elif short := [token for token, text in typed.items() if len(to_bytes(text)) < len("<0x")]:
        yield f"Token {short[0]}, {quoted(stored[short[0]])}, has the type byte but is not spelt like <0x0A>"
