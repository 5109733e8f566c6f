"""The blocking library: what `ggufscope.open` returns."""

import asyncio
import os
import threading
from collections.abc import Coroutine, Iterator, Mapping
from functools import cache
from types import MappingProxyType
from typing import Any, Self, TypeVar

from ggufscope.errors import Error
from ggufscope.model import Finding, Tensor, Value
from ggufscope.native.host import open_on
from ggufscope.quants.block import Array
from ggufscope.sources.native import NativeHost
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights
from ggufscope.weights.selection import select_values

T = TypeVar("T")


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """A loop on its own thread, so that calls block even inside a notebook's running loop. A fork needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ggufscope", daemon=True).start()
    return loop


def _wait(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()  # stops the work after Ctrl-C


class _Metadata(Mapping[str, Any]):
    """Makes each plain value when it is first asked for, since a vocabulary is large."""

    def __init__(self, values: dict[str, Value]) -> None:
        self._values = values
        self._plain: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._plain:
            self._plain[key] = self._values[key].plain()
        return self._plain[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<metadata {list(self._values)}>"


class OpenModel:
    """A model's header, and its weights on request."""

    def __init__(self, model: str | os.PathLike[str], token: str | None) -> None:
        self._host = NativeHost(token)
        self._closed = False
        try:
            self._model = _wait(open_on(self._host, model))
        except BaseException:
            _wait(self._host.close())
            raise
        self.format: str = self._model.format
        self.metadata: Mapping[str, Any] = _Metadata(self._model.metadata)
        self.tensors: Mapping[str, Tensor] = MappingProxyType(self._model.tensors)
        self.files: Mapping[str, Mapping[str, Any] | None] = MappingProxyType(
            {name: _Metadata(part.metadata) if part else None for name, part in self._model.files.items()}
        )
        self.findings: list[Finding] = self._model.findings

    def values(self, tensor: str, rows: slice | None = None, cols: slice | None = None) -> Array:
        """Decode a tensor, or some of its rows and columns. Leading axes count as rows."""
        if self._closed:
            raise Error(f"{self._model.name} has been closed.")
        return _wait(select_values(Stored(Weights(self._model, self._model.tensor(tensor))), rows, cols).array())

    def close(self) -> None:
        self._closed = True
        _wait(self._host.close())
        for source in self._model.sources:
            source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ggufscope model {self._model.name!r}, {len(self.tensors):,} tensors>"
