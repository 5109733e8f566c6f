"""Stopping work that cannot report progress, such as one match of a regular expression that anyone wrote."""

import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from ggufscope.deadline import matcher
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


def _has_signals() -> bool:
    return alarm is not None and threading.current_thread() is threading.main_thread()


@contextmanager
def _until_signal(seconds: float) -> Iterator[None]:
    assert alarm
    before = signal.signal(signal.SIGALRM, _expire)
    try:
        try:
            alarm(seconds)
            yield
        finally:
            alarm(0)
    finally:
        signal.signal(signal.SIGALRM, before)


@contextmanager
def within(seconds: float, complaint: str) -> Iterator[None]:
    """Raise LimitError if the block, which must not await, takes longer.

    Without signals, as in the library, a match is stopped midway only if it is made through `spans`.
    """
    if _has_signals():
        limit = _until_signal(seconds)
    else:
        from ggufscope.deadline import threads  # needs ctypes and processes, which the page lacks

        limit = threads.within(seconds, _ExpiredError)
    try:
        with limit:
            yield
    except _ExpiredError:
        raise LimitError(complaint) from None


def spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """The matches of a pattern that anyone wrote. Use them inside `within`."""
    if _has_signals():
        return matcher.spans(pattern, text)
    from ggufscope.deadline import threads

    return threads.spans(pattern, text)


def for_typed_pattern() -> AbstractContextManager[None]:
    return within(PATTERN_SECONDS, "That pattern takes too long to match. Make it simpler.")
