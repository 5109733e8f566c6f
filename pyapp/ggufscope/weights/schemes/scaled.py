"""Numbers of an ordinary type, with scales beside them: FP8 checkpoints, and a GGUF's `X.scale`."""

from ggufscope.model import Packing
from ggufscope.weights.packed import Operand, Recipe
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scheme import UNDECLARED, Members, Scheme, Shapes, type_is

# Each multiplies, whatever its name. The last two are Mistral's and ComfyUI's.
SCALES = "weight_scale_inv|weight_scale|scale|scale_inv|qscale_weight|scale_weight"
_ZERO = "weight_zero_point"


def _shapes(rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    return {"weight": (rows, cols), SCALES: None if how.group is None else how.scales(rows, cols)}


def _fp8(parts: Parts) -> Recipe:
    terms = {"d": parts.scales(SCALES), "x": Operand(parts.stored("weight"), "stored number")}
    if _ZERO not in parts.members:
        return Recipe(parts.shape, "d * x", **terms)
    return Recipe(parts.shape, "d * (x - z)", **terms, z=parts.scales(_ZERO, "zero point"))


def _by_matrix(member: str, parts: Parts) -> Recipe:
    stored = Operand(parts.stored("weight"), "stored number")
    return Recipe(parts.shape, "x * scale", x=stored, scale=parts.whole(member, "scale of the matrix"))


FP8 = Scheme(
    "FP8",
    ("fp8", "fbgemm_fp8", "mxfp8", "compressed-tensors", "modelopt", UNDECLARED),
    lambda members: type_is(members, "weight", "F8"),
    "weight",
    _shapes,
    _fp8,
    packing=Packing(8),
    optional=(_ZERO,),
)
COMFY_FP8 = Scheme(  # ComfyUI's scales by block are interleaved for the GPU
    "FP8",
    ("comfyui",),
    lambda members: type_is(members, "weight", "F8"),
    "weight",
    _shapes,
    lambda parts: _by_matrix(SCALES, parts),
    packing=Packing(8),
    optional=("comfy_quant",),
)
GGUF = Scheme(
    "GGUF",
    (UNDECLARED,),
    lambda members: {"weight", "scale"} <= members.keys(),
    "weight",
    lambda rows, cols, *_: {"weight": (rows, cols), "scale": None},
    lambda parts: _by_matrix("scale", parts),
    packing=Packing(8),
    loader="llama.cpp",
)
