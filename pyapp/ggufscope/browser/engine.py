"""What one worker holds: its open models, by the ids that the page gave them."""

from __future__ import annotations

import asyncio
import gc
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

from ggufscope import jobs
from ggufscope.browser.host import Host
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.sources.cache import RangeCache

if TYPE_CHECKING:  # the engine starts without them
    from ggufscope.browser.trace import Traced
    from ggufscope.checks.values.record import ScanRecord
    from ggufscope.memory.listing import Listing
    from ggufscope.weights.matrix import Matrix

T = TypeVar("T")
Owners = int | tuple[int, ...]  # the ids of the models that something depends on

_GRACE_SECONDS = 0.5  # a keystroke cancels one call just before it starts the next


class _Shared:
    """Work that several calls may wait for. It stops soon after the last of them has gone."""

    def __init__(self, inputs: Hashable, make: Callable[[], Awaitable[Any]]) -> None:
        self.inputs = inputs
        self._listeners: list[Callable[[str, int, int], None] | None] = []
        self.task = asyncio.ensure_future(self._run(make))

    async def _run(self, make: Callable[[], Awaitable[Any]]) -> Any:
        def tell(doing: str, done: int, total: int) -> None:
            for listener in filter(None, self._listeners):
                listener(doing, done, total)

        jobs.on_progress.set(tell)
        return await make()

    @property
    def failed(self) -> bool:
        task = self.task
        return bool(task.cancelling() or task.cancelled() or (task.done() and task.exception()))

    async def result(self) -> Any:
        if self.task.done():
            return self.task.result()
        self._listeners.append(listener := jobs.on_progress.get())
        try:
            return await asyncio.shield(self.task)
        finally:
            self._listeners.remove(listener)
            asyncio.get_running_loop().call_later(_GRACE_SECONDS, self.stop_if_unwanted)

    def stop_if_unwanted(self) -> None:
        if not self._listeners:
            self.task.cancel()


class Engine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.cache = RangeCache()
        self.models: dict[int, Model] = {}
        self.listings: dict[int, Listing] = {}  # for ids whose link or folder held several models
        self.scans: dict[int, ScanRecord] = {}  # each outlives its model, until `pass_on_scans`
        self.matrices: dict[str, tuple[tuple[int, ...], Matrix]] = {}  # by key, with the models that each is of
        self.verifying: Counter[tuple[int, int]] = Counter()  # the passes in progress, by model and source
        self.traces: dict[int, Traced] = {}  # the latest of each model
        self._shared: dict[tuple[tuple[int, ...], str], _Shared] = {}

    def model(self, model: int) -> Model:
        if model not in self.models:
            raise Error("That model has been closed.")
        return self.models[model]

    async def derived(self, model: Owners, what: str, inputs: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Keep the latest result of each kind for a model, so that scrolling a list does not sort it again.

        Calls that want the same share the work. It goes on while they come and go, as they do during typing.
        """
        owners = model if isinstance(model, tuple) else (model,)
        for owner in owners:
            self.model(owner)
        shared = self._shared.get((owners, what))
        if shared is None or shared.failed or shared.inputs != inputs:
            if shared:
                shared.stop_if_unwanted()
            shared = self._shared[owners, what] = _Shared(inputs, make)
        result: T = await shared.result()
        return result

    async def once(self, model: Owners, what: str, make: Callable[[], Awaitable[T]]) -> T:
        """For what depends on the model alone."""
        return await self.derived(model, what, None, make)

    def kept(self, models: tuple[int, ...], what: str) -> Any:
        """The latest that has been derived, if it is there by now."""
        shared = self._shared.get((models, what))
        return shared.task.result() if shared and shared.task.done() and not shared.failed else None

    def share(self, model: int, other: int, *kinds: str) -> None:
        """What has been derived from one model also holds for the other."""
        for what in kinds:
            if (shared := self._shared.get(((model,), what))) and shared.task.done():
                self._shared[(other,), what] = shared

    def close(self, model: int) -> None:
        self.listings.pop(model, None)
        closed = self.models.pop(model, None)
        for source in closed.sources if closed else ():
            source.close()
        self.matrices = {key: kept for key, kept in self.matrices.items() if model not in kept[0]}
        for owner in [owner for owner, traced in self.traces.items() if model in traced.models]:
            self.traces.pop(owner).free(self)
        for key in [key for key in self._shared if model in key[0]]:
            self._shared.pop(key).task.cancel()
        gc.collect()  # much that was derived refers to itself, and the collector seldom runs unasked
