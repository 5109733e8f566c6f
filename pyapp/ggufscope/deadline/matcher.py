"""Finding a pattern's matches. As a script it does that for `threads`, and so it imports only the standard library."""

import faulthandler
import marshal
import re
import signal
import sys
from array import array
from collections.abc import Iterator
from itertools import chain


def spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """As Oniguruma finds them: unlike `finditer`, it moves on after an empty match."""
    at = 0
    while text and at <= len(text) and (match := pattern.search(text, at)):
        start, end = match.span()
        yield start, end
        at = end if end > start else end + 1


def _end_after(seconds: float) -> None:
    """End the process then, even in mid-match and if the parent is gone. 0 calls that off."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)  # it starts a thread, which is slower
    else:
        faulthandler.cancel_dump_traceback_later()


def main() -> None:
    if sys.platform != "win32":  # the parent may have ignored or blocked it
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    patterns: list[re.Pattern[str]] = []
    while True:
        number, new, text, seconds = marshal.load(sys.stdin.buffer)  # which ends the script when the parent ends
        _end_after(seconds)
        if new:
            patterns.append(re.compile(*new))
        found = array("q", chain.from_iterable(spans(patterns[number], text)))
        _end_after(0)
        marshal.dump(found.tobytes(), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
