"""Files that must not outlast unfinished work, however that ends."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FATAL = ("SIGTERM", "SIGHUP", "SIGQUIT")


class Scratch:
    def __init__(self) -> None:
        self.paths: list[Path] = []  # files and empty folders

    def beside(self, path: Path) -> Path:
        """A free name, hidden in the same folder."""
        self.paths.append(path.with_name(f".ggufscope-{os.getpid()}-{secrets.token_hex(4)}.partial"))
        return self.paths[-1]

    def clear(self) -> None:
        for path in self.paths[::-1]:
            with suppress(OSError):
                (path.rmdir if path.is_dir() else path.unlink)()
        self.paths.clear()


@contextmanager
def scratch() -> Iterator[Scratch]:
    """It is cleared at the end, also when the process is told to end, unless the program handles that itself."""
    held = Scratch()

    def end(number: int, _frame: object) -> None:
        held.clear()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [n for n in signal.Signals if may_handle and n.name in _FATAL and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, end)
        yield held
    finally:
        held.clear()
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
