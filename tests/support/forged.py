"""Files whose counts and lengths lie, with what ggufscope must say about each."""

import struct

from tests.support.gguf_bytes import ARR, STR, U8, U32

GIB = 2**30


def _gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def _key(kind, value):
    return _gguf(0, 1, struct.pack("<Q", 1) + b"k" + struct.pack("<I", kind) + value)


def _safetensors(header):
    return struct.pack("<Q", len(header)) + header


# Name: (the file's start, the size that zeros bring it to, what is said).
FORGED = {
    "tensor-count": (_gguf(2**60, 0), GIB, "limit of 2,000,000 tensors"),
    "key-count": (_gguf(0, 2**40), GIB, "limit of 1,000,000 metadata keys"),
    "zeros-as-keys": (_gguf(0, 900_000), GIB, "stretch of zeros"),
    "zeros-as-tensors": (_gguf(1_900_000, 0), GIB, "stretch of zeros"),
    "string-past-the-limit": (_key(STR, struct.pack("<Q", GIB // 2)), GIB, "limit of 256 MiB"),
    "string-past-the-file": (_key(STR, struct.pack("<Q", 2**63)), GIB, "more bytes are needed"),
    "numbers-past-the-limit": (_key(ARR, struct.pack("<IQ", U32, 2**27)), GIB, "limit of 256 MiB"),
    "strings-past-the-limit": (_key(ARR, struct.pack("<IQ", STR, 2**26)), GIB, "limit of 256 MiB"),
    "item-past-the-file": (_key(ARR, struct.pack("<IQQ", STR, 2, 2**64 - 1)), GIB, "more bytes are needed"),
    "many-nested-arrays": (_key(ARR, struct.pack("<IQ", ARR, 20_000_000)), GIB, "limit of 1,000,000 metadata keys"),
    "deep-arrays": (_key(ARR, struct.pack("<IQ", ARR, 1) * 5000 + struct.pack("<IQ", U8, 0)), 0, "32 levels"),
    "dimensions": (_gguf(1, 0, struct.pack("<Q", 1) + b"t" + struct.pack("<I", 2**24)), GIB, "32 dimensions"),
    "name-length": (_gguf(0, 1, struct.pack("<Q", 200 * 2**20)), GIB, "65,535 bytes"),
    "string-under-the-limit": (_gguf(0, 2, _key(STR, struct.pack("<Q", 200 * 2**20))[24:]), GIB, "no further entry"),
    "json-length": (struct.pack("<Q", 2**40) + b'{"a":', GIB, "limit of 256 MiB"),
    "json-length-under-the-limit": (struct.pack("<Q", 250 * 2**20) + b'{"a":', GIB, "JSON is invalid"),
    "deep-json": (_safetensors(b'{"a\\\\":' + b"[" * 5000 + b"]" * 5000 + b"}"), 0, "32 levels"),
    "deep-index": (b'{"weight_map":' + b'{"a":' * 5000, 0, "32 levels"),
    "long-index": (b'{"weight_map":{', GIB, "limit of 256 MiB"),
}


def write_forged(folder, name):
    start, size, _ = FORGED[name]
    with (folder / name).open("wb") as file:
        file.write(start)
        file.truncate(size or len(start))
    return folder / name
