"""The real values under each name of a model: with scales applied, and sums divided by their counts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.formats.npy import FORTRAN_KEY
from ggufscope.formats.packing import is_packed, module_served, unpacked_name
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Stored, Unreadable
from ggufscope.weights.region import Weights
from ggufscope.weights.views import Computed, Repeated, Reshaped, Transposed

SUMS, COUNTS = ".in_sum2", ".counts"
_SCALES = ("weight_scale_inv", "weight_scale", "qscale_weight", "scale_weight")
_TENSORS_PER_YIELD = 512


@dataclass(frozen=True, slots=True)
class Parameter:
    """It pickles, so that another worker can read it."""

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


def _times(stored: Array, factor: Array) -> Array:
    return stored * factor.astype(np.float32)


def _scaled(model: Model, param: Parameter) -> Parameter:
    module = param.key.removesuffix("weight")
    names = [f"{param.key}_scale_inv", *(module + name for name in _SCALES)]
    if model.format == "gguf":
        names = [f"{module}scale"]
    if not (scale := next((model.tensors[name] for name in names if name in model.tensors), None)):
        return param
    if not (spread := _spread(model, matrix_of(model, scale), param.matrix.shape)):
        return replace(param, matrix=Unreadable(param.matrix.shape, f"{scale.name} does not fit {param.key}."))
    scaled = Computed(_times, param.matrix, spread)
    return replace(
        param, matrix=scaled, said=("FP8 scales applied" if param.tensor.type != "I8" else "scales applied",)
    )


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


def _parameter(model: Model, key: str, tensor: Tensor) -> tuple[str, Parameter]:
    param = Parameter((key,), tensor, matrix_of(model, tensor))
    if model.format == "npy" and model.get(FORTRAN_KEY) and len(tensor.shape) > 1:
        if len(tensor.shape) > 2:
            return key, replace(param, matrix=Unreadable(tensor.shape[::-1], f"{model.name} must be in C order."))
        return key, replace(param, matrix=Transposed(param.matrix), said=("Fortran order undone",))
    if key.endswith(SUMS) and key.removesuffix(SUMS) + COUNTS in model.tensors:
        means = mean_squares(model, key)
        return key, replace(param, matrix=means, said=("divided by counts",), rounds=model.format == "imatrix")
    if model.format != "safetensors":
        return key, _scaled(model, param) if tensor.type == "F8_E4M3" and key.endswith(".weight") else param
    if is_packed(model, tensor):
        return unpacked_name(key), replace(param, packed=True)
    return key, _scaled(model, param) if tensor.type.startswith("F8_") or tensor.type == "I8" else param


def parameter(model: Model, name: str) -> Parameter:
    """By the name of a stored tensor."""
    return _parameter(model, name, model.tensor(name))[1]


async def named_parameters(model: Model) -> dict[str, Parameter]:
    """By name. A packed tensor goes under the name that its weights would have."""
    params: dict[str, Parameter] = {}
    for count, (key, tensor) in enumerate(model.tensors.items()):
        name, param = _parameter(model, key, tensor)
        params[key if name in model.tensors else name] = param
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Listing the tensors", count, len(model.tensors))
    return params


def is_bookkeeping(name: str, params: dict[str, Parameter]) -> bool:
    """Whether it is a scale, zero point or count that belongs to another parameter."""
    if name.endswith(COUNTS):
        return name.removesuffix(COUNTS) + SUMS in params
    module = name.removesuffix(".scale") if name.endswith(".scale") else module_served(name)
    owner = (params.get(f"{module}.weight") or params.get(module)) if module else None
    return bool(owner and (owner.packed or owner.said))
