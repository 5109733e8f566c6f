"""The memory of every model in a repo or folder, from as few headers as tell them."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.formats.catalogue import Listed, without_quant
from ggufscope.memory.estimate import Estimator, estimator_of
from ggufscope.memory.gaps import files_text
from ggufscope.opening import open_model
from ggufscope.sources.base import Folder

_MOST_FAILURES = 2  # one broken quant should not cost the others their estimate


@dataclass(frozen=True)
class _Header:
    estimator: Estimator
    bytes: int
    parameters: int

    def stands_for(self, quant: Listed) -> bool:
        """A file with fewer bits for each weight than its name says may be cut, or another model."""
        bits = re.search(r"\d+", quant.quant or "")
        return bits is not None and 8 * quant.bytes >= int(bits[0]) * self.parameters


class Listing:
    def __init__(self, folder: Folder, models: list[Listed]) -> None:
        self._folder = folder
        self._quants: defaultdict[str, list[Listed]] = defaultdict(list)
        self._read: dict[str, _Header] = {}
        for model in models:
            if not model.aid:
                self._quants[without_quant(model.name).casefold()].append(model)

    async def estimators(self) -> dict[str, Estimator | Error]:
        """By path. Files that go with a model and are none are left out."""
        found: dict[str, Estimator | Error] = {}
        for i, quants in enumerate(self._quants.values()):
            await jobs.progress("Reading headers", i, len(self._quants))
            found |= await self._of_one_model(quants)
        return {path: estimator for path, estimator in found.items() if isinstance(estimator, Error) or estimator.task}

    async def _of_one_model(self, quants: list[Listed]) -> dict[str, Estimator | Error]:
        """Over a network, one sound header is scaled by file size for the other quants.

        The fewest shards cost the fewest requests, and a middling size scales best to both ends.
        """
        middle = sorted(quant.bytes for quant in quants)[len(quants) // 2]
        found: dict[str, Estimator | Error] = {}
        sample, failures = None, list[Error]()
        for quant in sorted(quants, key=lambda quant: (len(quant.paths), abs(quant.bytes - middle))):
            if len(quant.paths) < quant.expected_files:
                found[quant.path] = Error(f"No verdict: only {files_text(len(quant.paths), quant.expected_files)}")
            elif sample and sample.stands_for(quant):
                weights = sample.estimator.weights.scaled(quant.bytes / sample.bytes)
                found[quant.path] = replace(sample.estimator, weights=weights)
            elif len(failures) >= _MOST_FAILURES and not self._folder.local:
                found[quant.path] = Error(f"Not read, since others failed: {failures[-1]}")
            else:
                try:
                    header = self._read[quant.path] = self._read.get(quant.path) or await self._header(quant)
                except Error as error:
                    found[quant.path] = error
                    failures.append(error)
                    continue
                found[quant.path] = header.estimator
                if not (sample or header.estimator.gap or self._folder.local):
                    sample = header
        return found

    async def _header(self, quant: Listed) -> _Header:
        model = await open_model(self._folder, quant.path)
        try:
            return _Header(
                await estimator_of(model), quant.bytes, sum(tensor.size for tensor in model.tensors.values())
            )
        finally:
            for source in model.sources:
                source.close()
