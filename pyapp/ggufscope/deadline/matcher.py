"""Finding a pattern's matches. As a script it does that for `threads`, and so it imports only the standard library."""

import faulthandler
import marshal
import re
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


def main() -> None:
    patterns: list[re.Pattern[str]] = []
    while True:
        number, new, text, seconds = marshal.load(sys.stdin.buffer)  # which ends the script when the parent ends
        # Its watchdog needs neither signals nor the interpreter, and ends the process even if the parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        if new:
            patterns.append(re.compile(*new))
        found = array("q", chain.from_iterable(spans(patterns[number], text)))
        faulthandler.cancel_dump_traceback_later()
        marshal.dump(found.tobytes(), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
