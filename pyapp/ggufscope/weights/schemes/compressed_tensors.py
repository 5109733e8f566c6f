"""compressed-tensors' integers and FP4. Its FP8 is in `scaled`."""

import numpy as np

from ggufscope.model import Packing, Tensor
from ggufscope.weights.codes import Codes
from ggufscope.weights.packed import Operand, Recipe
from ggufscope.weights.schemes.groups import reordered
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scheme import (
    UNDECLARED,
    Members,
    Scheme,
    SchemeError,
    Shape,
    Shapes,
    along_rows,
    type_is,
    width,
)
from ggufscope.weights.views import Transposed

METHOD = "compressed-tensors"
_CODES, _SCALE, _ZERO, _ORDER = "weight_packed", "weight_scale", "weight_zero_point", "weight_g_idx"


def _scale_shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    shapes: Shapes = {_SCALE: None if how.group is None else how.scales(rows, cols)}
    if type_is(members, _ZERO, "I32"):
        shapes[_ZERO] = how.words(rows), how.scales(rows, cols)[1]
    elif not how.symmetric:
        shapes[_ZERO] = None
    return shapes | ({_ORDER: (cols,)} if _ORDER in members else {})


def _packed_shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    return {_CODES: (rows, how.words(cols, width(members.get(_CODES))))} | _scale_shapes(rows, cols, how, members)


def _integers(parts: Parts, code: Operand, bias: int) -> Recipe:
    """Packing adds `bias` to each code, and to each zero point that it packs."""
    shared, centred = {"d": parts.scales(_SCALE)}, f"q - {bias}" if bias else "q"
    if _ZERO in parts.members and parts.members[_ZERO].tensor.type == "I32":
        zeros = Transposed(Codes(Transposed(parts.words(_ZERO)), parts.how.bits, parts.shape[-2]))
        if zeros.shape != shared["d"].grid.shape or not bias:
            raise SchemeError("its zero points are packed, and not one for each scale")
        shared["z"], centred = Operand(zeros, "zero point", shared["d"].block), "q - z"
    elif _ZERO in parts.members:
        shared["z"], centred = parts.scales(_ZERO, "zero point", "U8"), f"{centred} - z"
    formula = "d * q" if centred == "q" else f"d * ({centred})"
    return Recipe(parts.shape, formula, **reordered(parts, _ORDER, shared), q=code)


def _stated_shape(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    if not stated:
        return along_rows(codes, how, stated)
    size, rest = divmod(len(stated), len(codes.shape))
    if rest or size not in (4, 8):
        raise SchemeError(f"its weight_shape does not hold {len(codes.shape)} sizes")
    return tuple(np.frombuffer(stated, f"<i{size}").tolist()), how


def _nvfp4(parts: Parts) -> Recipe:
    scales = parts.scales(_SCALE, "scale of the group", "F8_E4M3")
    whole = parts.whole("weight_global_scale", "inverse scale of the matrix")
    return Recipe(parts.shape, "sc / d * v", sc=scales, d=whole, **parts.looked_up(parts.codes(_CODES)))


PACKED = Scheme(
    "compressed-tensors",
    (METHOD,),
    lambda members: _CODES in members and not type_is(members, _CODES, "U8"),
    _CODES,
    _packed_shapes,
    lambda parts: _integers(parts, parts.code(parts.codes(_CODES)), 2 ** (parts.how.bits - 1)),
    _stated_shape,
    type="INT{bits}",
    widths=(1, 2, 3, 4, 5, 6, 7, 8),
    optional=(_ZERO, "weight_shape"),
    stating="weight_shape",
    settling=(_ORDER,),
)
PLAIN = Scheme(
    "INT8",
    (METHOD,),
    lambda members: type_is(members, "weight", "I8"),
    "weight",
    lambda rows, cols, how, members: {"weight": (rows, cols)} | _scale_shapes(rows, cols, how, members),
    lambda parts: _integers(parts, Operand(parts.stored("weight"), "code", codes=range(-128, 128)), 0),
    packing=Packing(8),
    widths=(1, 2, 3, 4, 5, 6, 7),
    optional=(_ZERO,),
    settling=(_ORDER,),
)
NVFP4 = Scheme(
    "compressed-tensors' NVFP4",
    (METHOD, UNDECLARED),
    lambda members: type_is(members, _CODES, "U8") and not type_is(members, _SCALE, "U8", "F8_E8M0"),
    _CODES,
    lambda *sizes: _packed_shapes(*sizes) | {"weight_global_scale": None},
    _nvfp4,
    along_rows,
    type="NVFP4",
    packing=Packing(4, 16),
)
MXFP4 = Scheme(
    "compressed-tensors' MXFP4",
    (METHOD,),  # its 6-bit floats look the same
    lambda members: type_is(members, _CODES, "U8") and type_is(members, _SCALE, "U8", "F8_E8M0"),
    _CODES,
    _packed_shapes,
    lambda parts: Recipe(parts.shape, "d * v", d=parts.scales(_SCALE), **parts.looked_up(parts.codes(_CODES))),
    along_rows,
    type="MXFP4",
    packing=Packing(4, 32),
)
