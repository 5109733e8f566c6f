"""GPTQ and AWQ. Both store the matrix transposed, with a scale and a zero point for each group of inputs."""

from functools import partial

from ggufscope.model import Packing, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.codes import Codes, TurnedNibbles
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.packed import ALL, Operand, Recipe
from ggufscope.weights.schemes.groups import reordered
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scheme import Members, Scheme, Shape, Shapes, width
from ggufscope.weights.views import Computed, Transposed

_AWQ_PLACES = (0, 4, 1, 5, 2, 6, 3, 7)  # in a word, of each of its eight outputs


def _is_stored(members: Members) -> set[str]:
    return {"qweight", "qzeros"} & members.keys()


def _shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    groups, word = how.scales(rows, cols)[1], width(members.get("qweight"))
    shapes: Shapes = {"qweight": (how.words(cols, word), rows), "scales": (groups, rows)}
    return shapes | {"qzeros": (groups, how.words(rows, word))} | ({"g_idx": (cols,)} if "g_idx" in members else {})


def _recipe(parts: Parts, codes: Matrix, zeros: Matrix, zero_meaning: str) -> Recipe:
    block = (1, parts.how.group or ALL)
    shared = {
        "d": Operand(Transposed(parts.stored("scales")), "scale", block),
        "z": Operand(zeros, zero_meaning, block),
    }
    return Recipe(parts.shape, "d * (q - z)", **reordered(parts, "g_idx", shared), q=parts.code(codes))


def _one_more_in_each(bits: int, words: Array) -> Array:
    more: Array = words + words.dtype.type(sum(1 << bit for bit in range(0, 8 * words.itemsize, bits)))
    return more


def _one_more(codes: Array) -> Array:
    more: Array = (codes + 1) & 7
    return more


def _gptq(parts: Parts) -> Recipe:
    """Version 1 takes one from each zero point. GPTQModel does that to whole words, so a 0 borrows from the next."""
    (rows, cols), bits, words = parts.shape[-2:], parts.how.bits, parts.words("qzeros")
    zeros: Matrix = Codes(words, bits, rows)
    if parts.how.zero_offset and bits == 3:
        zeros = Computed(_one_more, zeros)
    elif parts.how.zero_offset:
        zeros = Codes(Computed(partial(_one_more_in_each, bits), words, dtype=words.dtype), bits, rows)
    meaning = "zero point, stored as one less" if parts.how.zero_offset else "zero point"
    return _recipe(parts, Codes(Transposed(parts.words("qweight")), bits, cols), Transposed(zeros), meaning)


def _gptq_shape(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    return (*codes.shape[:-2], codes.cols, codes.shape[-2] * width(codes) // how.bits), how


def _awq(parts: Parts) -> Recipe:
    codes, zeros = (TurnedNibbles(parts.word_bytes(name), _AWQ_PLACES) for name in ("qweight", "qzeros"))
    return _recipe(parts, codes, zeros, "zero point")


def _awq_shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    return _shapes(rows, cols, how, members) | {"qweight": (cols, how.words(rows))}


def _awq_shape(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    return (*codes.shape[:-2], codes.cols * width(codes) // how.bits, codes.shape[-2]), how


GPTQ = Scheme(
    "GPTQ",
    ("gptq",),
    _is_stored,
    "qweight",
    _shapes,
    _gptq,
    _gptq_shape,
    type="GPTQ{bits}",
    widths=(2, 3, 4, 8),
    settling=("g_idx",),
)
AWQ = Scheme("AWQ", ("awq",), _is_stored, "qweight", _awq_shapes, _awq, _awq_shape, type="AWQ{bits}", widths=(4,))
