"""A deadline where no signal arrives: off the main thread, and on Windows.

A timer can interrupt Python code, but only a signal stops a match of `re`. So matches run in a process of their own.
"""

import contextlib
import ctypes
import marshal
import re
import subprocess
import sys
import threading
import time
import weakref
from array import array
from collections.abc import Iterator
from subprocess import DEVNULL, PIPE

from ggufscope.deadline import matcher
from ggufscope.errors import Error

_own = threading.local()  # `end`, `expired` and `matcher`


@contextlib.contextmanager
def within(seconds: float, expired: type[BaseException]) -> Iterator[None]:
    thread, pending = ctypes.c_ulong(threading.get_ident()), threading.Lock()

    def interrupt() -> None:
        if pending.acquire(blocking=False):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(expired))

    _own.end, _own.expired = time.monotonic() + seconds, expired
    timer = threading.Timer(seconds, interrupt)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        if pending.acquire(blocking=False):
            timer.cancel()
        else:
            timer.join()  # so that its exception is raised here, and not in later code


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()  # In a fork this does nothing, since the process is not its child.
    with contextlib.suppress(OSError), process:
        pass


class _Matcher:
    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", matcher.__file__]
        self.process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        self.stop = weakref.finalize(self, _stop, self.process)
        self._numbers: dict[re.Pattern[str], int] = {}  # a pattern can be long, so each is sent once

    def edges(self, pattern: re.Pattern[str], text: str, seconds: float) -> "array[int]":
        assert self.process.stdin and self.process.stdout
        new = None if pattern in self._numbers else (pattern.pattern, pattern.flags)
        marshal.dump((self._numbers.setdefault(pattern, len(self._numbers)), new, text, seconds), self.process.stdin)
        self.process.stdin.flush()
        return array("q", marshal.load(self.process.stdout))


def spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """Only inside `within`."""
    own: _Matcher | None = vars(_own).pop("matcher", None)  # it is put back only if it has answered
    try:
        own = own if own and own.process.poll() is None else _Matcher()
        edges = iter(own.edges(pattern, text, max(_own.end - time.monotonic(), 0.001)))
    except BaseException as error:
        if own:
            own.stop()
        if not isinstance(error, EOFError | OSError):
            raise
        if time.monotonic() >= _own.end:
            raise _own.expired from None
        raise Error(f"The process that matches regular expressions failed: {error}.") from None
    _own.matcher = own
    return zip(edges, edges, strict=True)
