"""Running one command's work on a model, with progress on standard error."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ggufscope import jobs
from ggufscope.api.host import Hosted
from ggufscope.cli.output import print_lines
from ggufscope.native.host import hosted
from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost
from ggufscope.text import printable, shorten

T = TypeVar("T")

_QUIET_SECONDS = 0.2


class _ProgressLine:
    def __init__(self) -> None:
        self._next = time.monotonic() + _QUIET_SECONDS
        self._width = 0

    def show(self, doing: str, done: int, total: int) -> None:
        if time.monotonic() >= self._next and sys.stderr.isatty():
            self._next = time.monotonic() + _QUIET_SECONDS
            self._write(shorten(printable(doing), 70) + (f" {done / total:.0%}" if total else "…"))

    def clear(self) -> None:
        if self._width:
            self._write("")

    def _write(self, line: str) -> None:
        print(f"\r{line:{self._width}}\r", end="", file=sys.stderr, flush=True)
        self._width = len(line)


def run_job(work: Callable[[NativeHost], Awaitable[T]]) -> T:
    progress = _ProgressLine()

    async def job() -> T:
        jobs.on_progress.set(progress.show)
        host = NativeHost()
        try:
            return await work(host)
        finally:
            progress.clear()
            await host.close()

    return asyncio.run(job())


def run_on_model(name: str, work: Callable[[Hosted], Awaitable[list[str]]]) -> None:
    """Open the model, do the work, and print the lines that it returns."""

    async def job(host: NativeHost) -> list[str]:
        return await work(hosted(await open_on(host, name)))

    print_lines(run_job(job))
