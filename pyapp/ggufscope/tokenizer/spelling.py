"""How tokens spell text: bytes as printable characters, spaces as ▁, and single bytes as <0x0A>."""

import re

from ggufscope.text import from_utf8

SPACE_MARK = "▁"

# Byte-level BPE stores each byte as a printable character: itself where it is one, else the next from U+0100.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_CHARACTER_OF = {byte: byte for byte in _PRINTABLE} | {
    byte: 256 + i for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_BYTE_OF = {chr(code): byte for byte, code in _CHARACTER_OF.items()}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half of a UTF-16 pair, which JSON and JavaScript allow
        return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def to_byte_level(text: str) -> str:
    return to_bytes(text).decode("latin-1").translate(_CHARACTER_OF)


def from_byte_level(stored: str) -> bytes:
    """A token with a character outside the alphabet was added as plain text, and stands for itself."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, stored))
    except KeyError:
        return to_bytes(stored)


def byte_token(byte: int) -> str:
    return f"<0x{byte:02X}>"


def from_byte_token(stored: str) -> bytes | None:
    match = _BYTE_TOKEN.fullmatch(stored)
    return bytes.fromhex(match[1]) if match else None


_SIGNS = {" ": "␣", "\n": "↵", "\t": "⇥"}


def visible(data: bytes) -> str:
    """One line in which white space shows, as does each control character and each byte that is not UTF-8."""
    return "".join(
        _SIGNS.get(character) or (character if character.isprintable() else ascii(character)[1:-1])
        for character in from_utf8(data)
    )


def without_signs(text: str) -> str:
    """Text that was copied from `visible`, with its white space back."""
    return text.translate({ord(sign): character for character, sign in _SIGNS.items()})
