"""The real values under each name of a model: packed matrices unpacked, and sums divided by their counts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.formats.npy import FORTRAN_KEY
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Stored, Unreadable
from ggufscope.weights.region import Weights
from ggufscope.weights.schemes.reading import packed_matrix
from ggufscope.weights.schemes.scheme import OTHER_SCALES
from ggufscope.weights.views import Computed, Repeated, Reshaped, Transposed

SUMS, COUNTS = ".in_sum2", ".counts"
_BESIDE_SUMS = (COUNTS, ".in_sum", ".stats")  # the last two only serve llama-imatrix's statistics
_TENSORS_PER_YIELD = 512


@dataclass(frozen=True, slots=True)
class Parameter:
    """It pickles, so that another worker can read it."""

    keys: tuple[str, ...]  # of the tensors that hold it: one, unless it is stacked or fused
    tensor: Tensor  # the first of those
    matrix: Matrix
    said: tuple[str, ...] = ()  # what was done to the stored numbers
    packed: PackedTensor | None = None  # that it is made from
    serves: str | None = None  # the parameter whose scale, zero point or count it is
    rounds: bool = False  # its values are computed, so their last bit may differ from another program's

    @property
    def key(self) -> str:
        return self.keys[0]

    @property
    def problem(self) -> str | None:
        """Why it cannot be unpacked, so that `tensor` and `matrix` are its codes."""
        return self.packed.problem if self.packed else None


def matrix_of(model: Model, tensor: Tensor) -> Matrix:
    try:
        if isinstance(tensor, PackedTensor):
            return packed_matrix(model, tensor)
        weights = Weights(model, tensor)
        weights.require(range(tensor.rows), range(tensor.cols))
    except Error as error:
        return Unreadable(tensor.shape, str(error))
    return Stored(weights)


def _mean(placeholder: float, total: Array, count: Array) -> Array:
    means = total / count.astype(np.float32)
    return np.where((count > 0) & (means != placeholder), means, np.float32(0))


def mean_squares(model: Model, key: str) -> Matrix:
    """An imatrix's importance, with a row for each expert. One that was never used gets zeros."""
    sums, counts = (matrix_of(model, model.tensor(name)) for name in (key, key.removesuffix(SUMS) + COUNTS))
    placeholder = 1 if model.format == "imatrix" and "_exps" in key else np.nan  # the .dat form's for no data
    if counts.size != sums.rows or not sums.size:
        return Unreadable(sums.shape, "Its sums and counts do not pair.")

    each_row = Repeated(Reshaped(counts, (sums.rows, 1)), (sums.rows, sums.cols), (1, sums.cols))
    return Computed(partial(_mean, placeholder), sums, each_row)


def _parameter(model: Model, key: str, tensor: Tensor) -> Parameter:
    if isinstance(tensor, PackedTensor) and tensor.problem:
        return Parameter((key,), tensor.stored, matrix_of(model, tensor.stored), packed=tensor)
    param = Parameter((key,), tensor, matrix_of(model, tensor))
    if isinstance(tensor, PackedTensor):
        is_scaled = tensor.type == tensor.stored.type
        scales = "FP8 scales applied" if tensor.type.startswith("F8") else "scales applied"
        return replace(param, said=(scales if is_scaled else f"{tensor.type} unpacked",), packed=tensor)
    if model.format == "npy" and model.get(FORTRAN_KEY) and len(tensor.shape) > 1:
        if len(tensor.shape) > 2:
            return replace(param, matrix=Unreadable(tensor.shape[::-1], f"{model.name} must be in C order."))
        return replace(param, matrix=Transposed(param.matrix), said=("Fortran order undone",))
    if key.endswith(SUMS) and key.removesuffix(SUMS) + COUNTS in model.tensors:
        means = mean_squares(model, key)
        return replace(param, matrix=means, said=("divided by counts",), rounds=model.format == "imatrix")
    return replace(param, serves=key.rpartition(".")[0] + SUMS) if key.endswith(_BESIDE_SUMS) else param


def parameter(model: Model, name: str, *, stored: bool = False) -> Parameter:
    """By the name of a packed matrix or of a stored tensor. With `stored`, the numbers in the file."""
    if not stored:
        return _parameter(model, name, model.weight(name))
    tensor = model.stored(name)
    return Parameter((name if name in model.tensors else tensor.name,), tensor, matrix_of(model, tensor))


async def named_parameters(model: Model) -> dict[str, Parameter]:
    """With the scales that a packed matrix has for its inputs and outputs."""
    params: dict[str, Parameter] = {}
    for count, (key, tensor) in enumerate((tensors := model.unpacked.tensors).items()):
        params[key] = _parameter(model, key, tensor)
        for name, member in tensor.members.items() if isinstance(tensor, PackedTensor) else ():
            if name in OTHER_SCALES:
                params[member.name] = replace(_parameter(model, member.name, member), serves=key)
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Listing the tensors", count, len(tensors))
    return params
