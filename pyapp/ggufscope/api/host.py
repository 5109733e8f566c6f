"""What only a host can do, and a model together with its host, which is what operations take."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from ggufscope.arch.layers import Layout, layout_of
from ggufscope.model import Model
from ggufscope.overview import Overview, overview_of

if TYPE_CHECKING:
    from ggufscope.tokenizer.vocabulary import Tokenizer

T = TypeVar("T")


class Host(Protocol):
    async def render(self, request: str) -> str:
        """A `rendering.Isolated`."""

    async def once(self, what: str, make: Callable[[], Awaitable[T]]) -> T:
        """The result of `make`, kept under this name while the model is open."""


@dataclass(frozen=True)
class Hosted:
    model: Model
    host: Host

    async def layout(self) -> Layout:
        return await self.host.once("layout", lambda: layout_of(self.model.unpacked))

    async def stored_layout(self) -> Layout:
        """With the members of each packed matrix in its place."""
        if not self.model.packed:
            return await self.layout()
        return await self.host.once("stored layout", lambda: layout_of(self.model))

    async def overview(self) -> Overview:
        layout = await self.layout()
        return await self.host.once("overview", lambda: overview_of(self.model.unpacked, layout))

    async def tokenizer(self) -> "Tokenizer":
        from ggufscope.tokenizer.loading import tokenizer_of  # the page's first view does not wait for it

        return await self.host.once("tokenizer", lambda: tokenizer_of(self.model))
