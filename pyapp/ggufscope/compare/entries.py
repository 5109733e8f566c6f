"""A model's tensors as the numbers that they stand for: with scales applied, and sums divided by their counts."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.formats.npy import FORTRAN_KEY
from ggufscope.formats.opening import is_packed
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Stored
from ggufscope.weights.region import Weights
from ggufscope.weights.views import Computed, Repeated, Reshaped, Transposed

SUMS, COUNTS = ".in_sum2", ".counts"
_SCALES = ("weight_scale_inv", "weight_scale", "qscale_weight", "scale_weight")
_PACKED_ENDING = re.compile(r"(\.qweight|\.weight_packed|_blocks)$")
# What a quantizer keeps beside a module's weight.
_BESIDE = re.compile(
    r"(\.(qzeros|scales|biases|g_idx|weight_(?!packed)\w+|weight\.[\w.]+|q?scale_\w+|\w+_scale|input_zero_point)"
    r"|_scales|_scale_inv)$"
)
_TENSORS_PER_YIELD = 512


class UnreadableError(Error):
    """One tensor cannot be decoded or is not all there. Others may be."""


class Unreadable(Matrix):
    def __init__(self, shape: tuple[int, ...], reason: str) -> None:
        super().__init__(shape)
        self.reason = reason

    async def values(self, rows: range, cols: range) -> Array:
        raise UnreadableError(self.reason)


@dataclass(frozen=True, slots=True)
class Entry:
    keys: tuple[str, ...]  # of the tensors that hold it: one, unless it is stacked or fused
    tensor: Tensor  # the first of those
    matrix: Matrix
    said: tuple[str, ...] = ()  # what was done to the stored numbers
    packed: bool = False  # several weights to a stored number, which we do not unpack
    rounds: bool = False  # its values are computed, so their last bit may differ from another program's

    @property
    def key(self) -> str:
        return self.keys[0]


def matrix_of(model: Model, tensor: Tensor) -> Matrix:
    try:
        weights = Weights(model, tensor)
        weights.require(range(tensor.rows), range(tensor.cols))
    except Error as error:
        return Unreadable(tensor.shape, str(error))
    return Stored(weights)


def _spread(model: Model, scale: Matrix, shape: tuple[int, ...]) -> Matrix | None:
    """One scale for the tensor, or for each expert, row or block."""
    leading, (rows, cols) = shape[:-2], (1, 1, *shape)[-2:]
    if not (scale.size and rows and cols):
        return None
    if scale.size == 1:
        return Repeated(Reshaped(scale, (1, 1)), (int(np.prod(leading)) * rows, cols), (2**62, 2**62))
    grid = (*scale.shape, 1, 1)[: len(shape)]
    if len(shape) < 2 or grid[:-2] != leading or len(scale.shape) > len(shape):
        return None
    stated = model.get("config.quantization_config.weight_block_size")
    blocks = [(-(-rows // grid[-2]), -(-cols // grid[-1]))] if rows % grid[-2] == cols % grid[-1] == 0 else []
    if isinstance(stated, list) and len(stated) == 2 and all(type(size) is int and size > 0 for size in stated):
        blocks.insert(0, (stated[0], stated[1]))
    block = next((b for b in [*blocks, (128, 128)] if (-(-rows // b[0]), -(-cols // b[1])) == grid[-2:]), None)
    return block and Repeated(Reshaped(scale, grid), shape, block)


def _scaled(model: Model, entry: Entry) -> Entry:
    module = entry.key.removesuffix("weight")
    names = [f"{entry.key}_scale_inv", *(module + name for name in _SCALES)]
    if not (scale := next((model.tensors[name] for name in names if name in model.tensors), None)):
        return entry
    if not (spread := _spread(model, matrix_of(model, scale), entry.matrix.shape)):
        return replace(entry, matrix=Unreadable(entry.matrix.shape, f"{scale.name} does not fit {entry.key}."))
    scaled = Computed(lambda stored, factor: stored * factor.astype(np.float32), entry.matrix, spread)
    return replace(
        entry, matrix=scaled, said=("FP8 scales applied" if entry.tensor.type != "I8" else "scales applied",)
    )


def mean_squares(model: Model, key: str) -> Matrix:
    """An imatrix's importance, with a row for each expert. One that was never used gets zeros."""
    sums, counts = (matrix_of(model, model.tensor(name)) for name in (key, key.removesuffix(SUMS) + COUNTS))
    placeholder = 1 if model.format == "imatrix" and "_exps" in key else np.nan  # the .dat form's for no data
    if counts.size != sums.rows or not sums.size:
        return Unreadable(sums.shape, "Its sums and counts do not pair.")

    def divide(total: Array, count: Array) -> Array:
        means = total / count.astype(np.float32)
        return np.where((count > 0) & (means != placeholder), means, np.float32(0))

    each_row = Repeated(Reshaped(counts, (sums.rows, 1)), (sums.rows, sums.cols), (1, sums.cols))
    return Computed(divide, sums, each_row)


def _entry(model: Model, key: str, tensor: Tensor) -> tuple[str, Entry]:
    entry = Entry((key,), tensor, matrix_of(model, tensor))
    if model.format == "npy" and model.get(FORTRAN_KEY) and len(tensor.shape) > 1:
        if len(tensor.shape) > 2:
            return key, replace(entry, matrix=Unreadable(tensor.shape[::-1], f"{model.name} must be in C order."))
        return key, replace(entry, matrix=Transposed(entry.matrix), said=("Fortran order undone",))
    if key.endswith(SUMS) and key.removesuffix(SUMS) + COUNTS in model.tensors:
        means = mean_squares(model, key)
        return key, replace(entry, matrix=means, said=("divided by counts",), rounds=model.format == "imatrix")
    if model.format != "safetensors":
        return key, entry
    has_scales = key.endswith(".weight") and (f"{key}.absmax" in model.tensors or f"{key}_scale_2" in model.tensors)
    if (is_packed(tensor) and not key.endswith(".absmax")) or (has_scales and tensor.type == "U8"):
        return _PACKED_ENDING.sub(".weight", key), replace(entry, packed=True)
    return key, _scaled(model, entry) if tensor.type.startswith("F8_") or tensor.type == "I8" else entry


async def entries_of(model: Model) -> dict[str, Entry]:
    """By name. A packed tensor goes under the name that its weights would have."""
    entries: dict[str, Entry] = {}
    for count, (key, tensor) in enumerate(model.tensors.items()):
        name, entry = _entry(model, key, tensor)
        entries[key if name in model.tensors else name] = entry
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Listing the tensors", count, len(model.tensors))
    return entries


def is_bookkeeping(name: str, entries: dict[str, Entry]) -> bool:
    """Whether it is a scale, zero point or count that belongs to another entry."""
    if name.endswith(COUNTS):
        return name.removesuffix(COUNTS) + SUMS in entries
    module = _BESIDE.sub("", name)
    owner = (entries.get(f"{module}.weight") or entries.get(module)) if module != name else None
    return bool(owner and (owner.packed or owner.said))
