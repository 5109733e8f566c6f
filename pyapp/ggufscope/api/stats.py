"""Exact statistics of each tensor, or of each entry of an imatrix."""

import asyncio
import math
from dataclasses import dataclass, fields, replace
from typing import Any

from ggufscope import jobs, notes
from ggufscope.api.host import Hosted
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.tensor_names import layer_number, role_of, split_layer
from ggufscope.compare.importance import ImatrixEntry, imatrix_entries, importance_of
from ggufscope.errors import ChangedError, Error
from ggufscope.model import Model, Tensor
from ggufscope.text import size_text
from ggufscope.weights.histogram import Histogram
from ggufscope.weights.matrix import InMemory, Matrix, UnreadableError
from ggufscope.weights.parameters import COUNTS, SUMS, parameter
from ggufscope.weights.schemes.reading import not_unpacked
from ggufscope.weights.selection import matches, matching
from ggufscope.weights.statistics import statistics

_UNANNOUNCED_BYTES = 2**30


@dataclass(frozen=True)
class TensorStats:
    """Figures over the finite weights; None if there are none. `zeros`, `nan` and `infinite` are counts.

    `transform` says what was done to the stored numbers. With an `error`, it was not read and every figure is None.
    """

    name: str
    layer: int | None
    role: str
    type: str
    shape: tuple[int, ...]
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    rms: float | None
    max_abs: float | None
    zeros: int | None
    nan: int | None
    infinite: int | None
    transform: str | None
    error: str | None


@dataclass(frozen=True)
class ImatrixStats(TensorStats):
    """Of the mean squared activations that calibration reached. A plain matrix counts as one expert."""

    experts: int | None
    experts_reached: int | None
    total: float | None
    top_share: float | None  # of the total, in the top 1% of the values
    max_at: int | None  # a column


@dataclass(frozen=True)
class Stats:
    name: str
    complete: bool
    not_read: list[str]  # sentences
    tensors: list[TensorStats]


def _row(kind: type[TensorStats], name: str, tensor: Tensor) -> TensorStats:
    """Without figures."""
    known = name, layer_number(name), role_of(split_layer(name)[1]), tensor.type, tensor.shape
    unknown: list[Any] = [None] * (len(fields(kind)) - len(known))
    return kind(*known, *unknown)


def _blank(model: Model, name: str, error: str | None = None) -> TensorStats:
    """A name that no tensor has is an imatrix entry's."""
    tensor = model.tensors.get(name) or model.tensors.get(name + SUMS) or model.tensor(name + COUNTS)
    return replace(_row(TensorStats if name in model.tensors else ImatrixStats, name, tensor), error=error)


async def _measured(row: TensorStats, matrix: Matrix) -> tuple[TensorStats, Histogram | None]:
    if not matrix.size:
        return replace(row, zeros=0, nan=0, infinite=0), None
    found = await statistics(matrix, range(matrix.rows))
    row = replace(row, zeros=found.zeros, nan=found.nan, infinite=found.infinite)
    if not (finite := found.finite):
        return row, None
    least, greatest = +finite.least.value, +finite.greatest.value  # the sign makes a number of a bool
    row = replace(row, min=least, max=greatest, max_abs=max(abs(least), abs(greatest)))
    mean, std = finite.mean, finite.deviation
    return replace(row, mean=mean, std=std, rms=math.hypot(mean, std)), finite.histogram


async def _entries(hosted: Hosted) -> dict[str, ImatrixEntry]:
    async def make() -> dict[str, ImatrixEntry]:
        entries = await imatrix_entries(hosted.model) if kind_of(hosted.model) == "imatrix" else []
        return {entry.name: entry for entry in entries if entry.name not in hosted.model.tensors}

    return await hosted.host.once("imatrix entries", make)


async def measure(hosted: Hosted, name: str, *, stored: bool = False) -> tuple[TensorStats, Histogram | None, Matrix]:
    """Of a tensor's real values, or of an imatrix entry, with the matrix that holds them."""
    model = hosted.model
    if name not in model.tensors and (entry := (await _entries(hosted)).get(name)):
        found, figures = await importance_of(model, name), entry.figures
        row = _blank(model, name)
        assert isinstance(row, ImatrixStats)
        row = replace(row, shape=found.means.shape, experts=entry.experts, experts_reached=entry.covered)
        if figures:
            row = replace(row, total=figures.total, top_share=figures.top_share, max_at=figures.greatest_at)
        row = replace(row, transform="divided by counts")
        return *await _measured(row, InMemory(found.means[found.reached])), InMemory(found.means)
    param = parameter(model, name, stored=stored)
    if param.problem:
        raise UnreadableError(not_unpacked(name, param.problem))
    matrix = param.matrix
    matrix.require(range(matrix.rows), range(matrix.cols))
    row = replace(
        _row(TensorStats, param.key, param.tensor), shape=matrix.shape, transform=", ".join(param.said) or None
    )
    return *await _measured(row, matrix), matrix


async def stats(hosted: Hosted, pattern: str | None, *, stored: bool = False) -> Stats:
    """If it is cancelled or a read fails, the tensors that are left get an `error`."""
    only_members_match = not any(matches(name, pattern) for name in hosted.model.unpacked.tensors)
    model, entries = hosted.model if stored or only_members_match else hosted.model.unpacked, await _entries(hosted)
    is_stored = not entries or (pattern or "").endswith((SUMS, COUNTS))
    names = matching(model.name, model.tensors if is_stored else entries, pattern)
    size = sum(model.tensors[name].bytes for name in names if name in model.tensors)
    if not model.local and size > _UNANNOUNCED_BYTES:
        notes.tell(f"This downloads {size_text(size)}. --tensors chooses fewer.")
    rows: list[TensorStats] = []
    report = jobs.on_progress.get()
    quiet = jobs.on_progress.set(report and (lambda *_: report("Measuring the tensors", len(rows), len(names))))
    try:
        for name in names:
            await jobs.progress("Measuring")
            try:
                rows.append((await measure(hosted, name, stored=stored))[0])
            except UnreadableError as error:
                rows.append(_blank(model, name, str(error)))
    except ChangedError:
        raise  # what was read is no longer true of the file
    except (Error, asyncio.CancelledError) as error:
        rows += [_blank(model, name, str(error) or "Stopped.") for name in names[len(rows) :]]
    finally:
        jobs.on_progress.reset(quiet)
    not_read = list(dict.fromkeys(row.error for row in rows if row.error))
    if not model.is_whole:
        not_read.insert(0, f"{model.name} lacks a shard or part of its header, so some tensors are not listed.")
    return Stats(model.name, not not_read, not_read, rows)
