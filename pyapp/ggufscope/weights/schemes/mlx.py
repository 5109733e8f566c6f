"""MLX. Each row's codes lie end to end in 32-bit words, and the floating modes have a byte for each scale."""

from ggufscope.model import Packing
from ggufscope.weights.packed import Operand, Recipe
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scheme import Members, Scheme, SchemeError, Shapes, along_rows, type_is


def _shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    beside = ["scales"] if type_is(members, "scales", "U8") else ["scales", "biases"]
    return {"weight": (rows, how.words(cols)), **dict.fromkeys(beside, how.scales(rows, cols))}


def _affine(parts: Parts) -> Recipe:
    code = parts.code(parts.codes("weight"))
    return Recipe(parts.shape, "d * q + m", d=parts.scales("scales"), q=code, m=parts.scales("biases", "bias"))


def _floats(parts: Parts) -> Recipe:
    """Each mode has bits and a group size of its own."""
    match parts.how.bits, parts.how.group:
        case 4, 16 | 32 as group:
            scales = parts.scales("scales", byte_type="F8_E4M3" if group == 16 else "F8_E8M0")
            return Recipe(parts.shape, "d * v", d=scales, **parts.looked_up(parts.codes("weight")))
        case 8, 32:
            stored = Operand(parts.bytes("weight", "F8_E4M3"), "stored number")
            return Recipe(parts.shape, "d * x", d=parts.scales("scales"), x=stored)
    raise SchemeError("its scales are bytes, and its settings are not those of mxfp4, nvfp4 or mxfp8")


AFFINE = Scheme(
    "MLX",
    ("mlx",),
    lambda members: (type_is(members, "weight", "U32") or "biases" in members) and not type_is(members, "scales", "U8"),
    "weight",
    _shapes,
    _affine,
    along_rows,
    type="MLX{bits}",
    widths=(1, 2, 3, 4, 5, 6, 8),
    loader="mlx-lm",
)
FLOATS = Scheme(
    "MLX",
    ("mlx",),
    lambda members: type_is(members, "weight", "U32") and type_is(members, "scales", "U8"),
    "weight",
    _shapes,
    _floats,
    along_rows,
    type="{microscaling}FP{bits}",
    widths=(4, 8),
    loader="mlx-lm",
)
