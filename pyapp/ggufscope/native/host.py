"""What `api` asks of a host, outside a browser."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ggufscope.api.host import Hosted
from ggufscope.model import Model
from ggufscope.native.isolation import in_subprocess

T = TypeVar("T")


class _Host:
    render = staticmethod(in_subprocess)

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}

    async def once(self, what: str, make: Callable[[], Awaitable[T]]) -> T:
        result: T = self._kept[what] if what in self._kept else self._kept.setdefault(what, await make())
        return result


def hosted(model: Model) -> Hosted:
    return Hosted(model, _Host())
