"""What one worker holds: its open models, by the ids that the page gave them."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from ggufscope.browser.host import Host
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.sources.cache import RangeCache
from ggufscope.weights.region import Weights

T = TypeVar("T")


class Engine:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.cache = RangeCache()
        self.models: dict[int, Model] = {}
        self._derived: dict[tuple[int, str], tuple[Hashable, Any]] = {}

    def model(self, model: int) -> Model:
        if model not in self.models:
            raise Error("That model has been closed.")
        return self.models[model]

    def weights(self, model: int, tensor: str) -> Weights:
        return Weights(self.model(model), self.model(model).tensor(tensor))

    async def derived(self, model: int, what: str, inputs: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Keep the latest result of each kind for a model, so that scrolling a list does not sort it again."""
        if (model, what) not in self._derived or self._derived[model, what][0] != inputs:
            made = await make()
            self.model(model)  # it may have been closed meanwhile
            self._derived[model, what] = inputs, made
        result: T = self._derived[model, what][1]
        return result

    async def listed(self, model: int) -> tuple[list[str], list[Tensor]]:
        """The model's tensors and their keys, by index."""

        async def make() -> tuple[list[str], list[Tensor]]:
            return list(self.model(model).tensors), list(self.model(model).tensors.values())

        return await self.derived(model, "listed", None, make)

    def close(self, model: int) -> None:
        closed = self.models.pop(model, None)
        for source in closed.sources if closed else ():
            source.close()
        self._derived = {key: kept for key, kept in self._derived.items() if key[0] != model}
