"""WordPiece: a word as its longest known pieces, from the left."""

from collections.abc import Mapping

from ggufscope import jobs

_PIECES_PER_YIELD = 256


async def pieces_of(word: str, ids: Mapping[str, int], longest: int, continuation: str = "") -> list[int] | None:
    """None if some part of the word is unknown. Every piece but the first is stored with `continuation` before it."""
    found: list[int] = []
    start = 0
    while start < len(word):
        prefix = continuation if start else ""
        for stop in range(min(len(word), start + longest), start, -1):
            if (token := ids.get(prefix + word[start:stop])) is not None:
                break
        else:
            return None
        found.append(token)
        start = stop
        if len(found) % _PIECES_PER_YIELD == 0:
            await jobs.progress("Tokenizing a long word", start, len(word))
    return found
