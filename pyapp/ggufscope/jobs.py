"""Long work: progress, cancellation and bounded concurrency.

A job is an asyncio task, and is cancelled as one. It stays responsive by calling `progress`.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import aclosing
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")

AT_ONCE = 6  # what a browser allows per host
WORTH_HANDING_OVER = 2**21  # bytes to read; less is done sooner here
_SLICE_SECONDS = 0.01
_SECONDS_BEFORE_ESTIMATING = 1

# Whoever starts a job may set this to hear (what is being done, done, total or 0 if unknown).
on_progress: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("on_progress", default=None)
# How to let everything else have a turn. A host whose event loop needs more than this replaces it.
give_way: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
_last_yield = 0.0


class PerLoop(Generic[T]):
    """Something that is bound to an event loop. A forked process has another loop, and so makes its own."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[asyncio.AbstractEventLoop, T] = {}

    def get(self) -> T:
        if (loop := asyncio.get_running_loop()) not in self._made:
            self._made[loop] = self._make()
        return self._made[loop]

    def pop(self) -> T | None:
        return self._made.pop(asyncio.get_running_loop(), None)


class Pool(Protocol):
    """Other workers, which can read the same local files."""

    def size(self) -> int: ...

    async def run(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """The result of a copy of `work`, or None if the caller has to do it."""


pool: Pool | None = None  # a host that has one sets it


def local_lanes() -> int:
    """How many pieces of work on local files can go on at once."""
    return 1 + (pool.size() if pool else 0)


async def elsewhere(work: Callable[[], Awaitable[T]], size: int) -> T | None:
    """None unless another worker did it. `size` is the bytes that it reads."""
    return await pool.run(work) if pool and pool.size() and size >= WORTH_HANDING_OVER else None


async def progress(doing: str, done: int = 0, total: int = 0) -> None:
    """At most every 10 ms: report progress, let other jobs run, and honour a cancellation."""
    global _last_yield
    if time.monotonic() - _last_yield >= _SLICE_SECONDS:
        if report := on_progress.get():
            report(doing, done, total)
        await give_way()
        _last_yield = time.monotonic()


def time_left(seconds: float, done: int, total: int) -> str:
    """To follow what is being done; empty until there is enough to go by."""
    if seconds < _SECONDS_BEFORE_ESTIMATING or not done:
        return ""
    left = seconds * max(total - done, 0) / done
    amount = f"{left / 3600:.1f} h" if left > 5400 else f"{left / 60:.0f} min" if left > 90 else f"{max(left, 1):.0f} s"
    return f", about {amount} left"


async def in_order(work: Iterable[Coroutine[Any, Any, T]], at_once: int = AT_ONCE) -> AsyncGenerator[T, None]:
    """Results in the order of `work`, with a few running ahead. Pass a generator, so the rest wait unstarted."""
    running: deque[asyncio.Task[T]] = deque()
    try:
        for coroutine in work:
            running.append(asyncio.create_task(coroutine))
            if len(running) >= at_once:
                yield await running.popleft()
        while running:
            yield await running.popleft()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with aclosing(in_order(work)) as results:
        return [result async for result in results]


async def in_lanes(work: Generator[Coroutine[Any, Any, None], None, None], lanes: int) -> None:
    """Each lane takes the next piece of work as soon as it is free."""

    async def lane() -> None:
        for coroutine in work:
            await coroutine

    running = [asyncio.create_task(lane()) for _ in range(lanes)]
    try:
        await asyncio.gather(*running)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
