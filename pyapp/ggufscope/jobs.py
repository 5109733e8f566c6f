"""Long work: progress, cancellation and bounded concurrency.

A job is an asyncio task, and is cancelled as one. It stays responsive by passing `checkpoint`.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from contextlib import aclosing
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

AT_ONCE = 6  # what a browser allows per host
_SLICE_SECONDS = 0.01
_SECONDS_BEFORE_ESTIMATING = 1

# Whoever starts a job may set this to hear (what is being done, done, total or 0 if unknown).
on_progress: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("on_progress", default=None)
# How to let everything else have a turn. A host whose event loop needs more than this replaces it.
give_way: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
_last_yield = 0.0


async def checkpoint(doing: str, done: int = 0, total: int = 0) -> None:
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
