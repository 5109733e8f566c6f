"""Files that are not written yet: new bytes, and stretches of other files."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from ggufscope.errors import NotFoundError
from ggufscope.sources.base import Folder, Source, below


@dataclass(frozen=True)
class Span:
    source: Source
    offset: int
    length: int


Piece = bytes | Span


def length_of(piece: Piece) -> int:
    return piece.length if isinstance(piece, Span) else len(piece)


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in filter(length_of, pieces):
        match joined[-1:], piece:
            case [Span(source, offset, length)], Span() if (source, offset + length) == (piece.source, piece.offset):
                joined[-1] = Span(source, offset, length + piece.length)
            case _:
                joined.append(piece)
    return joined


class Spliced(Source):
    def __init__(self, name: str, pieces: Iterable[Piece]) -> None:
        self.pieces = _joined(pieces)
        self.sources = list(dict.fromkeys(piece.source for piece in self.pieces if isinstance(piece, Span)))
        self._starts = list(accumulate(map(length_of, self.pieces), initial=0))
        super().__init__(name, self._starts[-1], local=all(source.local for source in self.sources))

    @property
    def copy_of(self) -> Source | None:
        """The file that has just the same bytes."""
        is_copy = self.sources and self.pieces == [Span(self.sources[0], 0, self.sources[0].size)]
        return self.sources[0] if is_copy else None

    def within(self, offset: int, length: int) -> Iterator[Piece]:
        at = bisect_right(self._starts, offset) - 1
        while at < len(self.pieces) and self._starts[at] < offset + length:
            piece, start = self.pieces[at], self._starts[at]
            first, last = max(offset - start, 0), min(offset + length - start, length_of(piece))
            yield (
                Span(piece.source, piece.offset + first, last - first) if isinstance(piece, Span) else piece[first:last]
            )
            at += 1

    async def _read(self, offset: int, length: int) -> bytes:
        pieces = self.within(offset, length)
        self.bytes_read += length
        return b"".join([await p.source.read(p.offset, p.length) if isinstance(p, Span) else p for p in pieces])

    async def read_once(self, offset: int, length: int) -> bytes:
        pieces = self.within(offset, length)
        return b"".join([await p.source.read_once(p.offset, p.length) if isinstance(p, Span) else p for p in pieces])

    async def verify(self) -> None:
        for source in self.sources:
            await source.verify()

    def cost(self, offset: int, length: int) -> int:
        return sum(p.source.cost(p.offset, p.length) for p in self.within(offset, length) if isinstance(p, Span))


class SplicedFolder(Folder):
    def __init__(self, name: str, files: Mapping[str, Spliced]) -> None:
        self.name, self.local, self._files = name, all(file.local for file in files.values()), files

    async def open(self, path: str) -> Source:
        if path not in self._files:
            raise NotFoundError(f"There is no file {path}.")
        return self._files[path]

    async def files(self, under: str) -> dict[str, int]:
        return below({path: file.size for path, file in self._files.items()}, under)
