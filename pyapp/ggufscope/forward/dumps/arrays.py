"""Dumps of whole arrays: .npy files, safetensors, and arrays in memory."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.formats import npy
from ggufscope.forward.dumps.dump import ID_NAMES, Dump, Entry
from ggufscope.model import Model
from ggufscope.quants.block import Array
from ggufscope.sources.base import Folder, Source
from ggufscope.text import quoted
from ggufscope.weights.parameters import parameter

_HEADER_BYTES = 2048


def _require_real(name: str, values: Array) -> Array:
    if values.dtype.kind not in "fiu":
        raise Error(f"{name} is an array of {quoted(str(values.dtype))}, where a dump needs real numbers.")
    return values


async def npy_entry(source: Source) -> Entry:
    head = await source.read(0, min(source.size, _HEADER_BYTES))
    if not head.startswith(npy.MAGIC):
        raise Error(f"{source.name} is no NumPy array. Save it with numpy.save.")
    part = npy.read(source, head, source.name)
    [tensor], is_fortran = part.tensors, part.metadata[npy.FORTRAN_KEY].plain()

    async def read() -> Array:
        data = await source.read_once(part.header_bytes, tensor.bytes)
        values = np.frombuffer(data, part.metadata["npy.descr"].plain()).reshape(tensor.shape)
        return _require_real(source.name, values.T if is_fortran else values)

    return Entry(tensor.shape[::-1] if is_fortran else tensor.shape, read)


async def ids_among(name: str, entries: Mapping[str, Callable[[], Awaitable[Entry]]]) -> list[int] | None:
    if not (key := next((each for each in ID_NAMES if each in entries), None)):
        return None
    entry = await entries[key]()
    limits.TRACE_TOKENS.check(prod(entry.shape), f"The prompt of {name}")
    if prod(entry.shape) not in (1, *entry.shape):
        raise Error(f"{name} holds a batch of several prompts. Dump one by itself.")
    ids = (await entry.read()).reshape(-1)
    if not (np.isfinite(ids) & (ids == np.round(ids))).all():
        raise Error(f"{key} in {name} must hold whole numbers.")
    return list(map(int, ids))


async def _dump(name: str, entries: Mapping[str, Callable[[], Awaitable[Entry]]], size: int) -> Dump:
    limits.DUMP_ARRAYS.check(len(entries), name)
    limits.DUMP_BYTES.check(size, name)
    return Dump(name, entries, await ids_among(name, entries))


async def of_npy_files(name: str, folder: Folder, files: Mapping[str, int]) -> Dump:
    """Each array is named after its file."""

    async def entry(path: str) -> Entry:
        return await npy_entry(await folder.open(path))

    entries = {path.rpartition("/")[2][: -len(".npy")]: partial(entry, path) for path in files}
    if len(entries) < len(files):
        raise Error(f"{name} holds arrays of one name in several folders. Name the folder of one dump.")
    return await _dump(name, entries, sum(files.values()))


def holds_activations(model: Model) -> bool:
    return model.format == "safetensors" and not any(name.endswith(".weight") for name in model.unpacked.tensors)


async def of_safetensors(model: Model) -> Dump:
    async def entry(name: str) -> Entry:
        matrix = parameter(model, name, stored=True).matrix

        async def read() -> Array:
            values = await matrix.values(range(matrix.rows), range(matrix.cols))
            return _require_real(name, values).reshape(matrix.shape)

        return Entry(matrix.shape, read)

    if fault := next((each for each in model.findings if each.severity == "error"), None):
        raise Error(f"{model.name} is damaged. {fault.message}")
    entries = {name: partial(entry, name) for name in model.tensors}
    return await _dump(model.name, entries, sum(part.source.size for part in model.parts))


async def of_mapping(arrays: Mapping[str, Any]) -> Dump:
    async def entry(name: str) -> Entry:
        try:
            values = _require_real(name, np.asarray(arrays[name]))
        except (TypeError, ValueError, RuntimeError) as error:
            raise Error(f"{name} cannot be read as a NumPy array. {error}") from None

        async def read() -> Array:
            return values

        return Entry(values.shape, read)

    return await _dump("the dump", {str(name): partial(entry, name) for name in arrays}, 0)
