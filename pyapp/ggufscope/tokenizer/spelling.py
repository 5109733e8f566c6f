"""How tokens spell text: bytes as printable characters, spaces as ▁, and single bytes as <0x0A>."""

import re
from functools import partial

from ggufscope.text import from_utf8, to_bytes, to_text

SPACE_MARK = "▁"

# Byte-level BPE stores each byte as a printable character: itself where it is one, else the next from U+0100.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_CHARACTER_OF = {byte: byte for byte in _PRINTABLE} | {
    byte: 256 + i for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_BYTE_OF = {chr(code): byte for byte, code in _CHARACTER_OF.items()}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def to_byte_level(text: str) -> str:
    return to_bytes(text).decode("latin-1").translate(_CHARACTER_OF)


def from_byte_level(stored: str) -> bytes:
    """A token with a character outside the alphabet was added as plain text, and stands for itself."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, stored))
    except KeyError:
        return to_bytes(stored)


def from_marked(stored: str) -> bytes:
    return to_bytes(stored.replace(SPACE_MARK, " "))


def byte_token(byte: int) -> str:
    return f"<0x{byte:02X}>"


def from_byte_token(stored: str) -> bytes | None:
    match = _BYTE_TOKEN.fullmatch(stored)
    return bytes.fromhex(match[1]) if match else None


# llama.cpp reads the two characters after \x with strtol, which takes a space or a sign for the first.
_ESCAPE = re.compile(rb"""\\(?:x([0-9A-Fa-f\s+-][0-9A-Fa-f])|([nrt'"\\]))""")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


def unescaped(text: str) -> str:
    """As llama.cpp's `--escape` reads a prompt. What is no escape keeps its backslash."""

    def meant(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 16) % 256]) if match[1] else _ESCAPED.get(match[2], match[2])

    return to_text(_ESCAPE.sub(meant, to_bytes(text)))


_SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥"}
_VISIBLE_ESCAPE = re.compile(
    rb"\\(?:[nrt]|x(?i:[c-f][0-9a-f])(?:\\x(?i:[89ab][0-9a-f]))*"  # a character's first byte, with those that follow
    rb"|x(?i:[0-9a-f]{2})|u(?i:[0-9a-f]{4})|U00(?i:(?:0[0-9a-f]|10)[0-9a-f]{4}))"
)


def visible(data: bytes) -> str:
    """One line in which white space shows, as does each control character and each byte that is not UTF-8."""
    return "".join(
        _SIGNS.get(character) or (character if character.isprintable() else ascii(character)[1:-1])
        for character in from_utf8(data)
    )


def readings(text: str) -> list[bytes]:
    r"""What text that was copied from `visible` may stand for, starting with its backslashes as they are.

    `visible` writes \xa0 both for that byte and for the character U+00A0, and ↵ for a line feed and for itself.
    """

    def meant(match: re.Match[bytes], *, prefer_bytes: bool) -> bytes:
        characters = match[0].decode("unicode_escape")
        is_bytes = match[0].startswith(b"\\x") and (prefer_bytes or characters[0].isprintable())
        return characters.encode("latin-1") if is_bytes else to_bytes(characters)

    typed = to_bytes(text.translate({ord(sign): character for character, sign in _SIGNS.items()}))
    escaped = [_VISIBLE_ESCAPE.sub(partial(meant, prefer_bytes=prefer), typed) for prefer in (True, False)]
    return list(dict.fromkeys([typed, *escaped, to_bytes(text)]))
