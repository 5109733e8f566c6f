"""Just enough of Protocol Buffers to read a SentencePiece model."""

from collections.abc import Iterator

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """(number, content) for each field of a message. An integer is its stored bytes. Raises ValueError."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            size = _varint(data, at)[1] - at
        elif wire_type == _SIZED:
            size, at = _varint(data, at)
        elif wire_type in _FIXED_SIZES:
            size = _FIXED_SIZES[wire_type]
        else:
            raise ValueError(f"wire type {wire_type}")
        if at + size > len(data):
            raise ValueError("a field is cut off")
        yield number, data[at : at + size]
        at += size


def integer(message: dict[int, bytes], number: int, default: int) -> int:
    return _varint(message[number], 0)[0] if number in message else default


def _varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("a number is cut off")
