"""The page as the host of `api`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from ggufscope import limits
from ggufscope.api.host import Hosted
from ggufscope.browser.engine import Engine
from ggufscope.errors import Error

T = TypeVar("T")


@dataclass(frozen=True)
class _Host:
    engine: Engine
    model: int

    async def once(self, what: str, make: Callable[[], Awaitable[T]]) -> T:
        return await self.engine.once(self.model, what, make)

    async def render(self, request: str) -> str:
        """In a worker of its own (web/src/engine/isolation.ts)."""
        from ggufscope.tokenizer.chat.rendering import CrashError  # the first view does not wait for it

        job = self.engine.host.render(request, limits.TEMPLATE_SECONDS.most, limits.TEMPLATE_MEMORY.most)
        try:
            outcome = await job.outcome
        finally:
            job.abandon()
        if outcome.ending == "unstarted":
            raise Error(f"The template renderer could not start: {outcome.text}.")
        if outcome.ending == "late":
            raise TimeoutError
        if outcome.ending == "crashed":
            raise CrashError
        return str(outcome.text)


def hosted(engine: Engine, model: int) -> Hosted:
    return Hosted(engine.model(model), _Host(engine, model))
