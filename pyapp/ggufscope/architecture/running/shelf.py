"""The needs of every model in a repo or folder, from one header for each model rather than for each quant."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from ggufscope import jobs
from ggufscope.architecture.running.memory import Needs, needs_of
from ggufscope.errors import Error
from ggufscope.formats.catalogue import Listed, without_quant
from ggufscope.formats.opening import open_model
from ggufscope.sources.base import Folder

_NO_MODEL = re.compile(r"mmproj|(^|[^a-z])imatrix\.gguf$", re.IGNORECASE)
_MOST_TRIED = 2  # one broken quant should not cost the others their estimate


class Shelf:
    def __init__(self, folder: Folder, models: list[Listed]) -> None:
        self._folder = folder
        self._quants: defaultdict[str, list[Listed]] = defaultdict(list)
        self._read: dict[str, tuple[Needs, int]] = {}
        for model in models:
            # "m-Q4_K_M-imatrix.gguf" is a quant that was made with one.
            if not (match := _NO_MODEL.search(model.name)) or (model.quant and match[0].lower() != "mmproj"):
                self._quants[without_quant(model.name).casefold()].append(model)

    async def needs(self) -> dict[str, Needs | Error]:
        """By path, scaled by file size. Files that go with a model and are none are left out."""
        found: dict[str, Needs | Error] = {}
        for i, (name, quants) in enumerate(self._quants.items()):
            await jobs.checkpoint("Reading one header for each model", i, len(self._quants))
            try:
                self._read[name] = needs, size = self._read.get(name) or await self._representative(quants)
            except Error as error:
                found |= {quant.path: error for quant in quants}
                continue
            if needs.weights.layers:
                found |= {q.path: replace(needs, weights=needs.weights.scaled(q.bytes / size)) for q in quants}
        return found

    async def _representative(self, quants: list[Listed]) -> tuple[Needs, int]:
        """The fewest shards cost the fewest requests, and a middling size scales best to both ends."""
        middle = sorted(quant.bytes for quant in quants)[len(quants) // 2]
        *others, last = sorted(quants, key=lambda quant: (len(quant.paths), abs(quant.bytes - middle)))[:_MOST_TRIED]
        for quant in others:
            with suppress(Error):
                return await self._needs_and_size(quant)
        return await self._needs_and_size(last)

    async def _needs_and_size(self, quant: Listed) -> tuple[Needs, int]:
        model = await open_model(self._folder, quant.path)
        try:
            if not model.is_whole:
                raise Error(f"{model.name} is incomplete.")
            stored = sum(part.header_bytes for part in model.parts) + sum(t.bytes for t in model.tensors.values())
            return await needs_of(model), max(stored, quant.bytes)  # a partial download is smaller than its tensors
        finally:
            for source in model.sources:
                source.close()
