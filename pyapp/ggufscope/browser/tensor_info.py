"""What the Tensor view needs to know before it draws, and the tokens that label an embedding's rows."""

import difflib
import heapq
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ggufscope.api.values import numbers_of
from ggufscope.arch.heads import Heads, heads_of
from ggufscope.arch.tensor_names import in_other_layers, is_output, is_token_embedding
from ggufscope.browser.engine import Engine
from ggufscope.browser.heatmap import MatrixInfo, register
from ggufscope.browser.subject import PackedInfo, Subject, modes_for, packed_info, tensor_of
from ggufscope.browser.tensor_list import owner_of
from ggufscope.browser.tree import reading_order
from ggufscope.errors import Error
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.text import plural, printable, shape_text, shorten
from ggufscope.tokenizer import loading
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.region import Weights

_MOST_NEAR_NAMES, _MOST_COMPARED = 5, 2000


@dataclass(frozen=True)
class Labelled:
    name: str
    label: str


@dataclass(frozen=True)
class Neighbours:
    previous: str | None
    next: str | None


@dataclass(frozen=True)
class TensorInfo:
    name: str
    matrix: MatrixInfo  # what is drawn
    packed: PackedInfo | None  # the matrix that it is, or is a member of
    description: str
    leading: list[int]  # the axes before the last two; each index into them is a slice
    rows: int  # of one slice
    cols: int
    shortfall: str | None  # why only its first rows are drawn, as one matrix
    has_bytes: bool
    mode: str
    modes: list[Labelled]
    number_width: int  # characters, at most
    heads: list[Heads]
    has_tokens: bool
    in_order: Neighbours
    in_layers: Neighbours


@dataclass(frozen=True)
class NoSuchTensor:
    name: str
    message: str
    near: list[Labelled]  # names that may be meant


def description(model: Model, tensor: Tensor) -> str:
    shape = shape_text(tensor.shape)
    if len(tensor.shape) == 2:
        shape = f"{plural(tensor.rows, 'row')} × {plural(tensor.cols, 'column')}".replace(",", "")
    elif len(tensor.shape) == 1:
        shape = plural(tensor.cols, "value")
    if isinstance(tensor, PackedTensor) and model.format != "gguf" and tensor.packing.group is not None:
        return f"{shape} · {tensor.packing}"
    return f"{shape} · ne = {list(tensor.shape[::-1])}" if model.format == "gguf" else shape


def rows_present(model: Model, tensor: Tensor) -> int:
    """A packed matrix is shown only when it is whole."""
    return tensor.rows if isinstance(tensor, PackedTensor) else Weights(model, tensor).rows_present


def _why_not_drawn(model: Model, tensor: Tensor) -> str | None:
    try:
        numbers_of(model, tensor).require(range(min(tensor.rows, 1)), range(tensor.cols))
    except Error as error:
        return str(error)
    return None if tensor.size else f"{tensor.name} is empty: its shape is {shape_text(tensor.shape)}."


def _neighbours(names: list[str], name: str) -> Neighbours:
    if name not in names:
        return Neighbours(None, None)
    at = names.index(name)
    return Neighbours(names[at - 1] if at else None, names[at + 1] if at + 1 < len(names) else None)


def near_names(wanted: str, names: Iterable[str]) -> list[str]:
    """The likeliest first: those that hold it, in any letter case, then those with its layer and expert numbers."""
    wanted = wanted.strip().casefold()[:200]
    numbers, by_folded = re.findall("[0-9]+", wanted), {name.casefold(): name for name in names}
    holding = heapq.nsmallest(_MOST_NEAR_NAMES, (name for name in by_folded if wanted in name), key=len)
    numbered = (name for name in by_folded if re.findall("[0-9]+", name) == numbers)
    compared = list(islice(numbered, _MOST_COMPARED)) or list(islice(by_folded, _MOST_COMPARED))
    return [by_folded[name] for name in holding or difflib.get_close_matches(wanted, compared, _MOST_NEAR_NAMES, 0.4)]


async def tensor_info(engine: Engine, subject: Subject, mode: str) -> TensorInfo | NoSuchTensor:
    """A mode that its type lacks falls back to the value, and a matrix that cannot be unpacked to its codes."""
    model, tensor = subject["model"], subject["tensor"]
    opened = engine.model(model)
    if tensor not in opened.tensors and tensor not in opened.packed:
        elsewhere = " It may be in a missing shard." if None in opened.files.values() else ""
        message = printable(f"{opened.name} has no tensor {shorten(tensor, 200)}.{elsewhere}")
        near = near_names(tensor, opened.packed | opened.tensors)
        return NoSuchTensor(tensor, message, [Labelled(name, printable(name)) for name in near])
    found = tensor_of(engine, subject)[1]
    packed = await packed_info(opened, found)
    found, title = (opened.tensor(packed.shown), packed.shown) if packed and packed.shown else (found, tensor)
    if reason := _why_not_drawn(opened, found):
        matrix: Matrix = Unreadable(found.shape, reason)
        modes, present, dtype = {}, found.rows, np.dtype(np.float32)
    else:
        modes, present = await modes_for(opened, found), rows_present(opened, found)
        mode = mode if mode in modes else "value"
        matrix, dtype = modes[mode].matrix, modes["value"].matrix.dtype
    whole, owner = present == found.rows, owner_of(opened, found)
    has_rows = not owner or (found.rows == owner.rows and found.cols > 1)  # a member may be laid out in any way
    has_cols = not owner or (found.shape == owner.shape and not owner.problem)
    by_token = has_rows and (is_token_embedding(found.name) or is_output(found.name))
    alike = opened.tensors if tensor not in opened.unpacked.tensors else opened.unpacked.tensors
    what = "tensor", title, bool(owner), mode
    return TensorInfo(
        name=tensor,
        matrix=await register(engine, (model,), what, matrix, title, tensor=found),
        packed=packed,
        description=description(opened, found),
        leading=list(found.shape[:-2]) if whole else [],
        rows=found.shape[-2] if whole and len(found.shape) > 1 else present,
        shortfall=None if whole else f"The file holds only the first {present:,} of its {found.rows:,} rows.",
        cols=found.cols,
        has_bytes=opened.bytes_present(found) > 0,
        mode=mode,
        modes=[Labelled(name, each.label) for name, each in modes.items()],
        number_width=14 if dtype.itemsize <= 4 else 32 if dtype.kind == "c" else 24,
        heads=heads_of(opened, found) if has_cols else [],
        has_tokens=by_token and len(found.shape) == 2 and await loading.is_at_hand(opened),
        in_order=_neighbours(await reading_order(engine, model), packed.name if packed else tensor),
        in_layers=_neighbours(in_other_layers(tensor, alike), tensor),
    )
