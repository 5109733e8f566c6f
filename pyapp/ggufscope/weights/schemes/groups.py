"""Groups whose columns are not neighbours, as quantizing in the order of activations leaves them."""

from dataclasses import replace

import numpy as np

from ggufscope.weights.packed import ALL, Operand
from ggufscope.weights.pictures import as_float32
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scheme import SchemeError
from ggufscope.weights.views import Computed, PickedColumns


def reordered(parts: Parts, name: str, shared: dict[str, Operand]) -> dict[str, Operand]:
    """The terms of each group, for columns that the member `name` gives their groups."""
    if name not in parts.members:
        return shared
    if len(parts.shape) > 2:
        raise SchemeError("it orders the groups of several experts at once")
    terms = {"g": Operand(parts.stored(name), "group", (ALL, 1))}
    if (groups := parts.settled.get(name)) is None:
        return {own: replace(term, may_move=True) for own, term in shared.items()} | terms
    count, size = shared["d"].grid.cols, min(shared["d"].block[1], len(groups))
    if np.array_equal(groups, np.arange(len(groups)) // size):
        return shared | terms
    if groups.dtype.kind not in "iu" or groups.min() < 0 or groups.max() >= count:
        tensor = parts.members[name].tensor
        raise SchemeError(f"{tensor.name} names groups from {groups.min()} to {groups.max()}, of {count:,}")
    return {
        own: replace(term, grid=PickedColumns(Computed(as_float32, term.grid), groups), block=(1, 1))
        for own, term in shared.items()
    } | terms
