"""Why a tensor is not its source's, in the converter's terms. Each guess is tried on a few of the values."""

import math
from dataclasses import replace

import numpy as np

from ggufscope import jobs
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.compare import diagnosis
from ggufscope.compare.pair import Pair
from ggufscope.quants.block import Array
from ggufscope.text import percent_text, plural, shape_text, some
from ggufscope.verification.tally import ExactTally, LossyTally, Tally
from ggufscope.verification.tensor import Cause, Judged
from ggufscope.weights.matrix import Matrix, UnreadableError, wait_for

_STRIP_COLS, _STRIP_WEIGHTS = 1024, 4096
_MOST_SLICES, _ROWS_SOUGHT = 1024, 16
_UNRELATED = 0.9  # relative error


async def _rows(matrix: Matrix, bands: list[range]) -> Array:
    """The first columns of each band, as one row each."""
    cols = range(min(matrix.cols, _STRIP_COLS))
    read = await wait_for((matrix.values(band, cols) for band in bands), local=matrix.local)
    await jobs.progress("Looking for the cause")
    return np.nan_to_num(np.array([each.real.reshape(-1) for each in read], np.float64), posinf=0, neginf=0)


def _strip(matrix: Matrix, number: int = 0) -> range:
    """A few rows of a slice. Not its first, which a reordering leaves in place."""
    count = min(_STRIP_WEIGHTS // min(matrix.cols, _STRIP_COLS), matrix.slice_rows)
    start = number * matrix.slice_rows + int(0.37 * (matrix.slice_rows - count))
    return range(start, start + count)


def _distances(own: Array, others: Array) -> Array:
    """From one row to each of several, relative to their sizes."""
    squares = np.einsum("ij,ij->i", others - own, others - own)
    relative: Array = np.sqrt(squares / np.maximum(np.einsum("ij,ij->i", others, others), 1e-300))
    return relative


def _bound(tensor: Judged, distance: float) -> float:
    """Below which other values count as its source, where its own are at this distance."""
    typical = tensor.tolerance.typical if tensor.tolerance else 0
    return min(max(3 * typical, 0.005), 0.95, (0.5 + typical / 3) * distance)


def _role(name: str) -> str:
    return split_layer(name)[1].removesuffix(".weight")


class Causes:
    def __init__(self, tensors: list[Judged]) -> None:
        self._tensors = tensors
        self._strips: dict[object, Array] = {}

    async def of_shape(self, tensor: Judged) -> Cause:
        pair = tensor.pair
        if not pair.guessing and (better := await diagnosis.best_alternative(pair, math.inf)):
            return Cause("transform", better.fault)
        own, other = shape_text(pair.own.matrix.shape), shape_text(pair.other.matrix.shape)
        detail = f"it is {own}, and {some(pair.other.keys, 1)} is {other}"
        return Cause("shape", "The shape is not the source's", detail=detail, is_certain=not pair.guessing)

    async def of_values(self, tensor: Judged, tally: Tally) -> Cause:
        """For a tally that does not pass."""
        try:
            cause = _by_counts(tensor, tally) or await self._by_trying(tensor, tally) or _otherwise(tensor, tally)
        except UnreadableError:
            cause = _otherwise(tensor, tally)
        if tensor.pair.guessing and cause.code not in ("non-finite", "overflow", "blank-rows"):
            return replace(cause, is_certain=False)
        return cause

    async def _by_trying(self, tensor: Judged, tally: Tally) -> Cause | None:
        if tally.bad_rows > 2 or tally.is_widespread:
            better = await diagnosis.best_alternative(tensor.pair, min(tally.error, 1.4))
            if better and not tensor.pair.guessing:
                return Cause("transform", better.fault)
        if tally.is_widespread and (cause := await self._other_source(tensor) or await _scaled(tensor)):
            return cause
        return await _moved_slices(tensor, tally) or await _moved_rows(tensor, tally)

    async def _source_strip(self, pair: Pair) -> Array:
        assert pair.aligned
        other = pair.aligned.other
        if (key := (pair.other.keys, tuple(pair.aligned.said), other.shape)) not in self._strips:
            self._strips[key] = await _rows(other, [_strip(other)])
        return self._strips[key]

    async def _other_source(self, tensor: Judged) -> Cause | None:
        """Among the tensors of its layer and those of its role, with their transforms or with its own."""
        (layer, role), matrix = split_layer(tensor.name), tensor.aligned.own
        (own,) = await _rows(matrix, [_strip(matrix)])
        best, bound = None, _bound(tensor, float(_distances(own, await self._source_strip(tensor.pair))[0]))
        for other in self._tensors:
            place = split_layer(other.name)
            if other is tensor or other.failure or not (place[0] == layer or place[1] == role):
                continue
            for pair in (other.pair, replace(tensor.pair, other=other.pair.other)):
                if pair.aligned and pair.aligned.other.shape == matrix.shape:
                    distance = float(_distances(own, await self._source_strip(pair))[0])
                    best, bound = (other, distance) if distance < bound else (best, bound)
        if not best:
            return None
        detail = f"it holds {some(best.pair.other.keys, 1)}, the source of {best.name}"
        if split_layer(best.name)[0] != layer:
            step = (layer_number(best.name) or 0) - (layer_number(tensor.name) or 0)
            which = "a neighbouring layer" if abs(step) == 1 else "another layer"
            return Cause("other-source", f"The weights are those of {which}", "Check the layers' numbers.", detail)
        roles = " and ".join(sorted(map(_role, (tensor.name, best.name))))
        return Cause("other-source", f"{roles} are mixed up", "Check the table of tensor names.", detail)


def _by_counts(tensor: Judged, tally: Tally) -> Cause | None:
    if "tied output" in tensor.aligned.said and tally.error > 0.3:
        if tensor.name == "output.weight":
            return Cause("tied-output", "The source ties its output to the embedding, but the model has another")
        text = "The model has no output.weight, so llama.cpp uses the embedding, which is not the source's output"
        return Cause("tied-output", text)
    if isinstance(tally, ExactTally):
        if tally.overflows:
            detail = f"{plural(tally.overflows, 'weight')} became infinite"
            return Cause("overflow", f"Weights are too large for {tally.kind}", "Convert to BF16 or F32.", detail)
        if tally.detours:
            return Cause("precision", f"The values were rounded to {tally.detours[0]} before they became {tally.kind}")
        is_from_gguf = tensor.pair.context.models[0].format == "gguf"
        if is_from_gguf and not tally.beyond_16_bits and tensor.pair.other.tensor.type not in ("F32", tally.kind):
            return COARSER_SOURCE
    if tally.non_finite:
        detail = plural(tally.non_finite, "weight")
        return Cause("non-finite", "There are NaNs or infinities that the source does not have", detail=detail)
    if tally.blank_rows == tally.bad_rows > 0:
        detail = "all of them" if tally.bad_rows == tally.rows else _rows_text(tally)
        return Cause("blank-rows", "Rows are all zeros, unlike the source's", "The file may be damaged.", detail)
    return None


COARSER_SOURCE = Cause(
    "coarser-source",
    "The source is too coarse to show whether the values are right",
    "Verify against the checkpoint, or a finer GGUF.",
    is_certain=False,
)


def _rows_text(tally: Tally) -> str:
    rows = ", ".join(map(str, tally.listed_rows[:4])) + f" and {tally.bad_rows - 4:,} more" * (tally.bad_rows > 4)
    return f"{'row' if tally.bad_rows == 1 else 'rows'} {rows}"


async def _scaled(tensor: Judged) -> Cause | None:
    """By least squares. A quantizer alone shrinks weights a little, so the line must explain most of the error."""
    sides = tensor.aligned.own, tensor.aligned.other
    (own,), (source,) = [await _rows(side, [_strip(side)]) for side in sides]
    distance = float(_distances(own, source[None])[0])
    if len(own) < 8 or not source.any():
        return None
    factor, offset = float(own @ source / (source @ source)), float((own - source).mean())
    if factor and _distances(own, factor * source[None])[0] < _bound(tensor, distance / max(abs(factor), 1)):
        return Cause("scaled", "The weights are the source's times a constant", detail=f"times {factor:.4g}")
    if _distances(own - offset, source[None])[0] < _bound(tensor, distance):
        return Cause("scaled", "The weights are the source's plus a constant", detail=f"plus {offset:.4g}")
    return None


async def _origins(tensor: Judged, sought: list[range], among: list[range]) -> list[int] | None:
    """For each band of the model, the band of the source that it holds. `among` starts with `sought`."""
    own, source = await _rows(tensor.aligned.own, sought), await _rows(tensor.aligned.other, among)
    origins = []
    for at, row in enumerate(own):
        distances = _distances(row, source)
        if not distances.min() < _bound(tensor, float(distances[at])):
            return None
        origins.append(int(distances.argmin()))
    return origins


async def _moved_slices(tensor: Judged, tally: Tally) -> Cause | None:
    matrix = tensor.aligned.own
    count = matrix.rows // matrix.slice_rows
    if not (1 < count <= _MOST_SLICES and matrix.slice_rows > 1 and tally.bad_slices):
        return None
    bad = sorted(tally.bad_slices)[:_ROWS_SOUGHT]
    numbers = [*bad, *(number for number in range(count) if number not in bad)]
    strips = [_strip(matrix, number) for number in numbers]
    if not (origins := await _origins(tensor, strips[: len(bad)], strips)):
        return None
    held, noun = [numbers[at] for at in origins], "expert" if "exps" in tensor.name else "slice"
    as_text = sorted(range(count), key=str)
    advice = "They were sorted as text, with 10 before 2." * all(
        as_text[a] == b for a, b in zip(bad, held, strict=True)
    )
    detail = ", ".join(f"{noun} {a} holds the source's {b}" for a, b in zip(bad[:3], held, strict=False))
    return Cause("order", f"The {noun}s are out of order", advice, detail)


async def _moved_rows(tensor: Judged, tally: Tally) -> Cause | None:
    matrix, bad = tensor.aligned.own, tally.listed_rows[:_ROWS_SOUGHT]
    if not bad or matrix.rows == 1 or matrix.cols < 8:
        return None
    half = matrix.slice_rows // 2
    across = [row + half if row % matrix.slice_rows < half else row - half for row in bad]
    near = [other for row in bad for other in (row - 1, row + 1) if 0 <= other < matrix.rows]
    rows = list(dict.fromkeys([*tally.listed_rows, *across, *near]))
    bands = [range(row, row + 1) for row in rows]
    if not (origins := await _origins(tensor, bands[: len(bad)], bands)):
        return None
    held = [rows[at] for at in origins]
    if held == across and tally.is_widespread:
        return Cause("order", "The two halves are swapped, as when gate and up are fused in the wrong order")
    if held == bad[::-1] and tally.bad_rows == 2:
        return Cause("order", "Two rows are swapped", detail=f"rows {bad[0]} and {bad[1]}")
    moves = ", ".join(f"row {a} holds the source's {b}" for a, b in zip(bad[:3], held, strict=False))
    return Cause("order", "Rows are out of order", detail=f"{plural(tally.bad_rows, 'row')} moved: {moves}")


def _otherwise(tensor: Judged, tally: Tally) -> Cause:
    kind, error = tensor.pair.own.tensor.type, percent_text(tally.error)
    if tensor.pair.context.models[1].format == "safetensors" and tensor.pair.context.models[1].packed:
        text = "The values differ by more than rounding, as they do where a quantizer such as AWQ moves scales"
        return Cause("rescaled", text, detail=f"the relative error is {error}", is_certain=False)
    if tally.is_widespread:
        usual = f"{kind} typically loses {percent_text(tensor.tolerance.typical)}" if tensor.tolerance else ""
        detail = f"the relative error is {error}, where {usual or f'{kind} must be exact'}"
        if tally.error > _UNRELATED:
            text = "The weights have little in common with the source's, and no known transform makes them match"
            return Cause("unrelated", text, "It may be another model.", detail)
        text = "The weights are near the source's but not the same, as those of another revision or a fine-tune are"
        return Cause("other-weights", text, "Check that this is the source that it was made from.", detail)
    if isinstance(tally, ExactTally):
        detail = f"{tally.differing:,} of {tally.weights:,} differ, in {_rows_text(tally)}"
        return Cause("values", "Some weights are not the source's", detail=detail)
    assert isinstance(tally, LossyTally)
    detail = f"{plural(tally.bad_blocks, 'block')} of {kind}, in {_rows_text(tally)}"
    if tally.tolerance.is_calibrated and tensor.with_imatrix and not (tensor.is_weighted or tally.unrelated_rows):
        text = "Some blocks are far from the source's, which the imatrix may or may not explain"
        return Cause("imatrix-needed", text, "Verify with the imatrix that it was made with.", detail, False)
    return Cause("values", "Some blocks are further from the source's than their type explains", detail=detail)
