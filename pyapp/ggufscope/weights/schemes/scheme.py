"""Scheme: the one declaration of a way to store a quantized matrix in several tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

from ggufscope.errors import Error
from ggufscope.model import Packing, Tensor

if TYPE_CHECKING:
    from ggufscope.weights.packed import Recipe
    from ggufscope.weights.schemes.parts import Parts

Shape = tuple[int, ...]
Members = Mapping[str, Tensor]  # of one module, by the end of their names
Wanted = tuple[int | None, ...]  # None for any size
Shapes = dict[str, Wanted | None]  # by member, with `a|b` for either name; None for any shape

UNDECLARED = ""  # among a scheme's methods, if its tensors say all that there is to know
# For activations and the cache. They play no part in the weights.
OTHER_SCALES = {
    *("input_scale", "input_scale_ub", "input_global_scale", "input_zero_point", "output_scale", "output_zero_point"),
    *("activation_scale", "scale_input", "qscale_act", "k_scale", "v_scale"),
}
_BARE_MEMBERS = ("_blocks", "_scales", "_scale_inv", "_scale", "_activation_scale")


class SchemeError(Error):
    """The tensors are not as the scheme has them. The message is a clause."""


def _as_stored(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    return codes.shape, how


@dataclass(frozen=True)
class Scheme:
    name: str
    methods: tuple[str, ...]  # the values of quant_method that declare it
    is_stored: Callable[[Members], object]
    codes: str  # the member that has something of each weight
    shapes: Callable[[int, int, Packing, Members], Shapes]  # for a matrix of so many rows and columns
    recipe: Callable[[Parts], Recipe]
    # The shape before packing, from the codes, the settings, and the bytes of the member `stating`.
    unpacked: Callable[[Tensor, Packing, bytes], tuple[Shape, Packing]] = _as_stored
    type: str = "{stored}"  # as lists show it; it may name `bits` and the codes' `stored` type
    packing: Packing | None = None  # where the configuration need not say
    is_fixed: bool = False  # `packing` holds whatever the configuration says
    widths: tuple[int, ...] = ()  # the bits that a code may have, beside those of `packing`
    optional: tuple[str, ...] = ()  # members beside those of `shapes`
    stating: str = ""  # a small member that gives the shape
    settling: tuple[str, ...] = ()  # small members that the recipe takes whole
    is_turned: bool = False  # its last two axes were swapped before packing
    loader: str = "transformers"

    def packing_for(self, declared: Packing | None) -> Packing | None:
        return self.packing if self.is_fixed else declared or self.packing

    def faults(self, members: Members, matrix: Wanted, how: Packing) -> Iterator[tuple[str, Wanted | None]]:
        """Each member of another shape with the right one, and each that is missing with None."""
        *experts, rows, cols = (size or 0 for size in matrix)
        for names, shape in self.shapes(rows, cols, how, members).items():
            if not (name := either(names, members)):
                yield names.partition("|")[0], None
            elif shape and not fits(members[name].shape, (*experts, *shape)):
                yield name, (*experts, *shape)


def either(names: str, members: Mapping[str, object]) -> str | None:
    return next((name for name in names.split("|") if name in members), None)


def fits(shape: Shape, wanted: Wanted) -> bool:
    return len(shape) == len(wanted) and all(size in (own, None) for own, size in zip(shape, wanted, strict=True))


def type_is(members: Members, name: str, *types: str) -> bool:
    found = either(name, members)
    return bool(found and members[found].type.startswith(types))


def width(tensor: Tensor | None, usual: int = 32) -> int:
    """Of each stored number, in bits."""
    return max(8 * tensor.bytes // size, 1) if tensor and (size := prod(tensor.shape)) and tensor.bytes else usual


def along_rows(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    """Where each row's codes lie end to end."""
    return (*codes.shape[:-1], codes.cols * width(codes) // how.bits), how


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
