"""Rewriting a text character by character."""

from collections.abc import Callable


class Translation(dict[int, str]):
    """A table for `str.translate` that works out each entry when it is first needed."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = self._replace(chr(code))
        return self[code]
