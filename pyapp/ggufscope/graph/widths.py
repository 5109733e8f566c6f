"""The widths of a module's input and result. None stands for any that the shapes do not settle."""

import re

from ggufscope.graph.modules import Module
from ggufscope.model import Format

_INTEGERS = re.compile(r"[UI]\d+|F4")  # such a shape may be that of packed weights
_CONV1D = ("c_attn", "c_fc", "c_proj", "q_attn")  # stored input first by GPT-2, but not by StarCoder


def _shape(module: Module) -> tuple[int, ...]:
    weight = module.weight
    return () if weight is None or _INTEGERS.fullmatch(weight.tensor.type) else weight.shape or ()


def of_table(module: Module) -> int | None:
    shape = _shape(module)
    return shape[-1] if shape else None


def of_matrix(module: Module, format: Format, given: int | None, wanted: int | None) -> tuple[int | None, int | None]:
    """(input, result). Where either axis order is in use, the width that is `given` or `wanted` decides."""
    shape = _shape(module)
    if len(shape) not in (2, 3) or (len(shape) == 3 and not re.search("exp|moe", module.name)):
        return None, None
    rows, cols = shape[-2:]
    if format == "gguf" or not (len(shape) == 3 or module.name.endswith(_CONV1D)):
        return cols, rows
    if cols == given or rows == wanted:
        return cols, rows
    return (rows, cols) if rows == given or cols == wanted else (None, None)
