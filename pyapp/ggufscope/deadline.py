"""Stopping work that cannot pass a checkpoint, such as one match of a regular expression that anyone wrote."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ggufscope.errors import LimitError

PATTERN_SECONDS = 5


class _ExpiredError(BaseException):
    pass


def _expire(*_: object) -> None:
    raise _ExpiredError


def _set_timer(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds)


# Sends SIGALRM after so many seconds; 0 calls that off. A host without timers replaces it.
alarm: Callable[[float], None] | None = _set_timer if hasattr(signal, "setitimer") else None


@contextmanager
def within(seconds: float, complaint: str) -> Iterator[None]:
    """Raise LimitError if the block, which must not await, takes longer. Where there are no signals it just runs."""
    if alarm is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGALRM, _expire)
    try:
        try:
            alarm(seconds)
            yield
        finally:
            alarm(0)
    except _ExpiredError:
        raise LimitError(complaint) from None
    finally:
        signal.signal(signal.SIGALRM, before)


def for_typed_pattern() -> AbstractContextManager[None]:
    return within(PATTERN_SECONDS, "That pattern takes too long to match. Make it simpler.")
