"""A sparse model of over 4 GiB with one fault, for saving its mended copy in a browser."""

import filecmp

from tests.support.gguf_bytes import U32, U64, Tensor, write
from tests.support.tiny_models import TYPE_F32, weights

_TENSORS = [
    weights("first", (256,), TYPE_F32),
    Tensor("large", (2**15, 2**15 + 512), TYPE_F32, 2**32 + 2**26),
    weights("last", (256,), TYPE_F32),
]


def write_large(path, kind=U64):
    write(path, {"general.alignment": (kind, 8)}, _TENSORS, alignment=8)
    return path


def assert_is_fixed_copy(copy, source):
    assert filecmp.cmp(copy, write_large(source.with_name("expected.gguf"), U32), shallow=False)
