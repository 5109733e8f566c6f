"""Waiting for async work from ordinary code."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """A loop on its own thread, so that calls block even inside a notebook's running loop. A fork needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ggufscope", daemon=True).start()
    return loop


def wait(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()  # stops the work after Ctrl-C
