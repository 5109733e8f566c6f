"""The ways in which a checkpoint stores a quantized matrix: how to tell each, and the shapes of its tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ggufscope.model import Tensor

Members = Mapping[str, Tensor]  # of one module, by the end of their names
Shapes = dict[str, tuple[int | None, ...] | None]  # by member; None for any size or shape, and `a|b` for either name


@dataclass(frozen=True)
class Settings:
    bits: int
    group: int | None = None  # columns that share a scale: 0 for all, None if it is not stated
    group_rows: int = 1

    def scales(self, rows: int, cols: int) -> tuple[int, int | None]:
        return -(-rows // self.group_rows), None if self.group is None else -(-cols // (self.group or cols or 1))

    def words(self, count: int, width: int = 32) -> int:
        """That so many weights fill."""
        return -(-count * self.bits // width)


@dataclass(frozen=True)
class Scheme:
    name: str
    methods: tuple[str, ...]  # the values of quant_method that declare it
    is_stored: Callable[[Members], object]
    shapes: Callable[[int, int, Settings, Members], Shapes]  # for a matrix of so many rows and columns
    loader: str = "transformers"


def _weight_is(members: Members, *types: str) -> bool:
    return "weight" in members and members["weight"].type.startswith(types)


def _width(members: Members, name: str, usual: int) -> int:
    """Of each stored number, in bits."""
    return 8 * tensor.bytes // tensor.size if (tensor := members.get(name)) and tensor.size and tensor.bytes else usual


def _gptq(rows: int, cols: int, how: Settings, members: Members) -> Shapes:
    groups = how.scales(rows, cols)[1]
    shapes: Shapes = {"qweight": (how.words(cols), rows), "scales": (groups, rows), "qzeros": (groups, how.words(rows))}
    return shapes | {"g_idx": (cols,)} if "g_idx" in members else shapes


def _awq(rows: int, cols: int, how: Settings, members: Members) -> Shapes:
    return _gptq(rows, cols, how, members) | {"qweight": (cols, how.words(rows))}


def _nibbles(rows: int, cols: int, how: Settings, members: Members) -> Shapes:
    shapes: Shapes = {"weight": (how.words(rows * cols, _width(members, "weight", 8) or 8), 1)}
    state = "weight.quant_state.bitsandbytes__nf4|weight.quant_state.bitsandbytes__fp4"
    nested = ["weight.nested_absmax", "weight.nested_quant_map"]
    is_nested = "weight.absmax" in members and members["weight.absmax"].type == "U8"
    return shapes | dict.fromkeys(["weight.absmax", "weight.quant_map", state, *(nested if is_nested else ())])


def _mlx(rows: int, cols: int, how: Settings, members: Members) -> Shapes:
    is_affine = "scales" not in members or members["scales"].type != "U8"
    scales = dict.fromkeys(["scales", "biases"] if is_affine else ["scales"], how.scales(rows, cols))
    return {"weight": (rows, how.words(cols)), **scales}


def _scaled(rows: int, cols: int, how: Settings, members: Members) -> Shapes:
    scales = None if how.group is None else how.scales(rows, cols)
    return {"weight": (rows, cols), "weight_scale_inv|weight_scale|scale|scale_inv": scales}


def _compressed(rows: int, cols: int, how: Settings, members: Members) -> Shapes:
    scales = None if how.group is None else how.scales(rows, cols)
    return {"weight_packed": (rows, how.words(cols, _width(members, "weight_packed", 32) or 8)), "weight_scale": scales}


_COMPRESSED = "compressed-tensors"
SCHEMES = (
    Scheme("GPTQ", ("gptq",), lambda members: {"qweight", "qzeros"} & members.keys(), _gptq),
    Scheme("AWQ", ("awq",), lambda members: {"qweight", "qzeros"} & members.keys(), _awq),
    Scheme(
        "4-bit bitsandbytes",
        ("bitsandbytes 4-bit",),
        lambda members: {"weight.absmax", "weight.quant_map"} & members.keys(),
        _nibbles,
    ),
    Scheme(
        "8-bit bitsandbytes",
        ("bitsandbytes 8-bit",),
        lambda members: {"SCB", "weight_format"} & members.keys(),
        lambda rows, cols, *_: {"weight": (rows, cols), "SCB": (rows,)},
    ),
    Scheme("MLX", ("mlx",), lambda members: _weight_is(members, "U32") or "biases" in members, _mlx, "mlx-lm"),
    Scheme("compressed-tensors", (_COMPRESSED,), lambda members: "weight_packed" in members, _compressed),
    Scheme("FP8", ("fp8", "fbgemm_fp8", _COMPRESSED), lambda members: _weight_is(members, "F8"), _scaled),
    Scheme("INT8", (_COMPRESSED,), lambda members: _weight_is(members, "I8"), _scaled),
    Scheme(
        "MXFP4",
        ("mxfp4",),
        lambda members: "blocks" in members,
        lambda rows, cols, *_: {"blocks": (rows, cols // 32, 16), "scales": (rows, cols // 32)},
    ),
)
METHODS = {method for scheme in SCHEMES for method in scheme.methods}
_BARE_MEMBERS = ("_blocks", "_scales", "_scale_inv", "_scale")


def member_of(name: str) -> tuple[str, str]:
    """A tensor's module, and the rest of its name. Fused experts are a module, and their bare parameter its weight."""
    module, found, rest = name.partition(".weight.")
    if found:
        return module, f"weight.{rest}"
    module, _, member = name.rpartition(".")
    own, found, rest = member.partition("_proj")
    if found and rest in ("", *_BARE_MEMBERS):
        return f"{module}.{own}_proj", rest[1:] or "weight"
    return module, member


def scheme_of(members: Members, method: str | None) -> Scheme | None:
    """Of those that look alike, the declared one."""
    found = [scheme for scheme in SCHEMES if scheme.is_stored(members)]
    return next((scheme for scheme in found if method in scheme.methods), found[0] if found else None)
