"""What the converter does to a projector's tensors on purpose, and the tensors that it makes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import isqrt

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.projectors.conversions.record import EMBD, HEADS, THETA, Step
from ggufscope.arch.projectors.conversions.settings import Settings
from ggufscope.arch.transforms import LONGEST_AXIS, REORDER, Context, MisfitError, Transform, computed
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import InMemory, Matrix, Unreadable
from ggufscope.weights.views import Computed, PickedColumns, PickedRows, Repeated, Reshaped

_BATCH_NORM_EPSILON = 1e-5
_BLEND_ROUNDING = 2**-20
_AUDIO_POSITIONS = 1500
_WIDEST = 4096  # of a tensor that is made, since it is held in memory


@dataclass(frozen=True, slots=True)
class EncoderContext(Context):
    """An encoder has heads of its own, and none of the language model's other sizes."""

    n_head: int = 0

    def number(self, key: str) -> int:
        return self.n_head if key in (k.N_HEAD, k.N_HEAD_KV) else 0


def _grid(length: int, *sizes: int) -> Array:
    """The numbers up to `length` in an array of this shape. One size may be -1."""
    if not 0 < length <= LONGEST_AXIS or not all(0 < abs(size) <= length for size in sizes):
        raise MisfitError
    try:
        return np.arange(length, dtype=np.int64).reshape(sizes)
    except ValueError:
        raise MisfitError from None


def _outputs(matrix: Matrix) -> int:
    if len(matrix.shape) not in (1, 2):
        raise MisfitError
    return matrix.shape[0]


def _pick_outputs(matrix: Matrix, index: Array) -> Matrix:
    return (PickedRows if len(matrix.shape) == 2 else PickedColumns)(matrix, index.reshape(-1))


def _inputs(matrix: Matrix) -> int:
    """The weights of a kernel for each output."""
    if not matrix.shape or not matrix.size:
        raise MisfitError
    return matrix.size // matrix.shape[0]


def _pick_inputs(matrix: Matrix, index: Array) -> Matrix:
    flat = Reshaped(matrix, (matrix.shape[0], _inputs(matrix)))
    return Reshaped(PickedColumns(flat, index.reshape(-1)), (matrix.shape[0], *index.shape))


def _patch_size(context: Context) -> int:
    return context.shape[-1] if context.shape else 0


def split(source: str, *names: str) -> list[Step]:
    """Into equal parts. `source` is a pattern."""

    def part(at: int, matrix: Matrix, _: Context) -> Matrix:
        return _pick_outputs(matrix, _grid(_outputs(matrix), len(names), -1)[at])

    parts = (Transform(f"part {at + 1} of {len(names)} split off", partial(part, at)) for at in range(len(names)))
    return [Step(rf"\.{name}(\.|$)", each, source) for name, each in zip(names, parts, strict=True)]


def _frame(at: int, matrix: Matrix, context: Context) -> Matrix:
    """ggml has no convolution over time, so each of two frames gets its own kernel."""
    side = _patch_size(context)
    grid = _grid(_inputs(matrix), 3, -1, side, side)
    if not at < grid.shape[1] <= 2:
        raise MisfitError
    return _pick_inputs(matrix, grid[:, at])


def _channels_first(matrix: Matrix, context: Context) -> Matrix:
    length = matrix.cols
    side = isqrt(length // 3)
    index = _grid(length, side, side, 3).transpose(2, 0, 1)
    if len(matrix.shape) == 2 and len(context.shape) == 4:
        return _pick_inputs(matrix, index)
    return PickedColumns(matrix, index.reshape(-1))


def _as_kernel(matrix: Matrix, context: Context) -> Matrix:
    side = _patch_size(context)
    return Reshaped(matrix, (matrix.shape[0], *_grid(_inputs(matrix), -1, side, side).shape))


def _sum(*frames: Array) -> Array:
    return np.asarray(np.sum(frames, axis=0, dtype=np.float32))


def _sum_frames(matrix: Matrix, context: Context) -> Matrix:
    side = _patch_size(context)
    frames = _grid(_inputs(matrix), -1, 3, side, side)
    if len(frames) > 16:
        raise MisfitError
    return computed(_sum, context, *(_pick_inputs(matrix, frame) for frame in frames))


def _softplus(values: Array) -> Array:
    result: Array = np.logaddexp(0, values.astype(np.float64)).astype(np.float32)
    return result


def _batch_norm_scale(weight: Array, variance: Array) -> Array:
    spread = (variance.astype(np.float32) + np.float32(_BATCH_NORM_EPSILON)).astype(variance.dtype)
    scale: Array = weight / np.sqrt(spread)
    return scale


def _batch_norm_shift(weight: Array, variance: Array, bias: Array, mean: Array, *stored: Array) -> Array:
    scale = _batch_norm_scale(weight, variance)
    for each in stored:  # torch's square root may be off in its last bit, which the subtraction magnifies
        scale = np.where(np.abs(each - scale) <= 2.0**-21 * np.abs(scale), each, scale)
    shift: Array = bias - mean * scale
    return shift


def _in_precision(function: Callable[..., Array], in_half: bool, *values: Array) -> Array:
    return function(*(each.real.astype(np.float16 if in_half else np.float32) for each in values)).astype(np.float32)


def batch_norm(parts: Sequence[Matrix]) -> Matrix:
    """Its scale from the weight and the variance, or its shift from these, the bias, the mean and the GGUF's scale."""
    if len({part.shape for part in parts}) > 1:
        return Unreadable(parts[0].shape, "The parts of the batch norm differ in shape.")
    in_half = {leaf.tensor.type for leaf in parts[0].leaves} == {"F16"}  # the converter then rounds every step to that
    return Computed(partial(_in_precision, _batch_norm_shift if parts[2:] else _batch_norm_scale, in_half), *parts)


def _axes_first(matrix: Matrix, _: Context) -> Matrix:
    if len(matrix.shape) != 3:
        raise MisfitError
    positions, axes, width = matrix.shape
    index = _grid(matrix.rows, positions, axes).T.reshape(-1)
    return Reshaped(PickedRows(Reshaped(matrix, (matrix.rows, width)), index), (axes, positions, width))


def _drop_first_row(matrix: Matrix, _: Context) -> Matrix:
    return _pick_outputs(matrix, _grid(_outputs(matrix), -1)[1:])


def _bilinear(*values: Array) -> Array:
    """Its last bits depend on how torch was built, so the GGUF's value is taken if it is that close."""
    *corners, down, across, stored = (each.real.astype(np.float64) for each in values)
    top, bottom = (left + (right - left) * across for left, right in (corners[:2], corners[2:]))
    blend = top + (bottom - top) * down
    is_close = np.abs(stored - blend) <= _BLEND_ROUNDING * np.abs(corners).max(axis=0)
    return np.where(is_close, stored, blend).astype(np.float32)


def _resampled(matrix: Matrix, context: Context) -> Matrix:
    """From one square grid of positions to another with the same corners."""
    target = context.target
    if not target or target.rows == matrix.rows:
        return matrix
    old, new = isqrt(matrix.rows), isqrt(target.rows)
    if (old * old, new * new, matrix.cols) != (matrix.rows, target.rows, target.cols) or not matrix.size:
        raise MisfitError
    shape, places = (target.rows, target.cols), np.divmod(_grid(target.rows, -1), new)
    down, across = (each.astype(np.float32) * (np.float32(old - 1) / np.float32(new - 1 or 1)) for each in places)
    rows, cols = ([np.minimum(each.astype(np.int64) + step, old - 1) for step in (0, 1)] for each in (down, across))
    corners = [PickedRows(Reshaped(matrix, (matrix.rows, matrix.cols)), y * old + x) for y in rows for x in cols]
    shares = [Repeated(InMemory(each[:, None] % 1), shape, (1, target.cols)) for each in (down, across)]
    return Computed(_bilinear, *corners, *shares, Reshaped(target, shape))


def _in_each_head(order: Callable[[int], Array], matrix: Matrix, context: Context) -> Matrix:
    """`order` gives the new order of a head's rows from their count. Of a fused matrix, V keeps its own."""
    is_fused = "qkv" in context.name
    grid = _grid(_outputs(matrix), 3 if is_fused else 1, context.number(k.N_HEAD), -1)
    grid[:2] = grid[:2, :, order(grid.shape[2])]
    return _pick_outputs(matrix, grid)


def _by_axis(size: int) -> Array:
    """From pairs for the two axes in turn, to all pairs of one and then all of the other."""
    return _grid(size, -1, 2, 2).swapaxes(0, 1).reshape(-1)


def _halves_by_axis(size: int) -> Array:
    """Three axes each get both their halves together. What is not rotated stays last."""
    rotated = size // 6 * 6
    return np.append(_grid(rotated, 2, 3, -1).swapaxes(0, 1), np.arange(rotated, size))


def _pairs_by_axis(size: int) -> Array:
    """Time, height and width share each half as 4:6:6. Gives the first of each pair, by axis, and then the second."""
    if size % 32:
        raise MisfitError
    sixteenths = np.arange(0, size, 2) % (size // 2) // (size // 32)
    firsts = 2 * np.argsort(np.digitize(sixteenths, [4, 10]), kind="stable")
    return np.append(firsts, firsts + 1)


def three_axis_periods(settings: Settings) -> Array:
    size = settings.count(EMBD, most=_WIDEST) // settings.count(HEADS)
    order, theta = _pairs_by_axis(size), float(settings.number(THETA))
    periods = [theta ** (np.arange(count) / count) for count in (share * size // 32 for share in (4, 6, 6))]
    ordered: Array = np.concatenate(periods * 2)[order]
    return ordered


def audio_positions(settings: Settings) -> Array:
    half = settings.count("d_model", most=_WIDEST) // 2
    angles = np.outer(np.arange(_AUDIO_POSITIONS), 10_000.0 ** (-np.arange(half) / (half - 1))).astype(np.float32)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)


def speaker_positions(settings: Settings) -> Array:
    speakers = settings.count("/pe_encoder_config.diarization_model_cfg.sortformer_modules.num_spks", most=256)
    width = settings.count("d_model", most=_WIDEST)
    angles = np.outer(10_000.0 ** (-np.arange(0, width, 2) / width), np.arange(speakers))
    kernel = np.stack([np.sin(angles), np.cos(angles)], axis=1).reshape(width, speakers)
    return np.asarray(kernel * settings.number("/pe_encoder_config.spk_kernel_scale", 1))


_KERNEL, _Q_AND_K = r"^v\.patch_embd\.weight", r"\.attn_[qk]\."
TWO_FRAMES = (
    Step(rf"{_KERNEL}$", Transform("first frame's kernel split off", partial(_frame, 0))),
    Step(rf"{_KERNEL}\.1$", Transform("second frame's kernel split off", partial(_frame, 1))),
)
SPLIT_QKV = split("qkv", "attn_q", "attn_k", "attn_v")
CHANNELS_FIRST = Step(rf"{_KERNEL}|^v\.patch_norm\.1\.", Transform("colour channels moved first", _channels_first))
AS_KERNEL = Step(_KERNEL, Transform("reshaped to a kernel", _as_kernel))
SUM_FRAMES = Step(_KERNEL, Transform("frames' kernels summed", _sum_frames))
PERMUTE_QK = Step(_Q_AND_K, REORDER, r"\.[qk]_proj\.")  # Mistral's own files have wq and wk, in llama.cpp's order
QK_BY_AXIS = Step(r"\.attn_qkv\.", Transform("Q/K rows grouped by axis", partial(_in_each_head, _by_axis)))
QK_HALVES_BY_AXIS = Step(_Q_AND_K, Transform("Q/K rows grouped by axis", partial(_in_each_head, _halves_by_axis)))
QK_PAIRS_BY_AXIS = Step(r"\.attn_qkv\.", Transform("Q/K rows grouped by axis", partial(_in_each_head, _pairs_by_axis)))
SOFTPLUS = Step(r"\.per_dim_", Transform("softplus", lambda m, context: computed(_softplus, context, m), rounds=True))
AXES_FIRST = Step(r"\.position_embd\.", Transform("positions grouped by axis", _axes_first))
DROP_FIRST_POSITION = Step(r"\.position_embd\.", Transform("first position dropped", _drop_first_row))
RESAMPLE_POSITIONS = Step(r"^v\.position_embd\.", Transform("positions resampled", _resampled))
