"""FP4 as model makers publish it: two codes in a byte, the low one first."""

from ggufscope.model import Packing, Tensor
from ggufscope.weights.codes import TurnedNibbles
from ggufscope.weights.packed import Operand, Recipe
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scaled import SCALES
from ggufscope.weights.schemes.scheme import UNDECLARED, Members, Scheme, Shape, Shapes, along_rows, type_is
from ggufscope.weights.views import Transposed


def _shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    return {"weight": (rows, cols // 2), SCALES: how.scales(rows, cols)}


def _modelopt(parts: Parts) -> Recipe:
    scales, whole = parts.scales(SCALES, "scale of the group", "F8_E4M3"), parts.whole("weight_scale_2", "scale")
    return Recipe(parts.shape, "d * sc * v", d=whole, sc=scales, **parts.looked_up(parts.codes("weight")))


def _block_shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    return {"blocks": (rows, cols // 32, 16), "scales": (rows, cols // 32)}


def _block_shape(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    return (*codes.shape[:-2], 32 * codes.shape[-2]), how


def _blocks(parts: Parts) -> Recipe:
    return Recipe(parts.shape, "d * v", d=parts.scales("scales"), **parts.looked_up(parts.codes("blocks")))


def _turned_blocks(parts: Parts) -> Recipe:
    *experts, rows, cols = parts.shape
    scales = Operand(Transposed(parts.scales("scales").grid), "scale", (32, 1))
    codes = TurnedNibbles(parts.bytes("blocks"))
    return Recipe((*experts, cols, rows), "d * v", d=scales, **parts.looked_up(codes))


def _is_openais(members: Members) -> bool:
    return "blocks" in members and members["blocks"].name.endswith(".blocks")


MODELOPT = Scheme(
    "ModelOpt's NVFP4",
    ("modelopt", UNDECLARED),
    lambda members: type_is(members, "weight", "U8") and "weight_scale_2" in members,
    "weight",
    lambda *sizes: _shapes(*sizes) | {"weight_scale_2": None},
    _modelopt,
    along_rows,
    type="NVFP4",
    packing=Packing(4, 16),
    is_fixed=True,
)
GPT_OSS = Scheme(
    "MXFP4",
    ("mxfp4", UNDECLARED),
    lambda members: "blocks" in members and not _is_openais(members),
    "blocks",
    _block_shapes,
    _turned_blocks,
    _block_shape,
    type="MXFP4",
    packing=Packing(4, 32),
    is_fixed=True,
    is_turned=True,
)
OPENAI = Scheme(
    "OpenAI's MXFP4",
    (UNDECLARED,),
    _is_openais,
    "blocks",
    _block_shapes,
    _blocks,
    _block_shape,
    type="MXFP4",
    packing=Packing(4, 32),
)
DEEPSEEK = Scheme(
    "FP4 beside FP8",
    ("fp8",),
    lambda members: type_is(members, "weight", "I8") and type_is(members, SCALES, "F8_E8M0", "U8"),
    "weight",
    _shapes,
    lambda parts: Recipe(parts.shape, "d * v", d=parts.scales(SCALES), **parts.looked_up(parts.codes("weight"))),
    along_rows,
    type="MXFP4",
    packing=Packing(4, 32),
    is_fixed=True,
)
