"""How two files of one name are related, where their folders cannot be seen."""

import posixpath
import re
from dataclasses import dataclass
from typing import Literal

from ggufscope.errors import Error
from ggufscope.sources.base import Source

# Of the newer file: "copy" looks the same but has another time; "replaces" is the old one overwritten or completed;
# "cut" is only the start of the old one.
Relation = Literal["same", "copy", "replaces", "cut", "other"]

# What a browser or downloader adds to a name.
DOWNLOAD_MARKS = re.compile(r" ?\(\d+\)|\.(part|partial|crdownload|download|incomplete)$", re.IGNORECASE)
_SAMPLE_BYTES = 16384


@dataclass(frozen=True)
class Version:
    source: Source
    modified: float


def unmarked(path: str) -> str:
    return DOWNLOAD_MARKS.sub("", posixpath.basename(path))


def plain_name(path: str) -> str:
    """What all downloads of one file have in common: `M (1).gguf.part` gives `m.gguf`."""
    return unmarked(path).casefold()


async def is_readable(source: Source) -> bool:
    try:
        await source.verify()
    except Error:
        return False
    return True


async def _samples(source: Source, size: int) -> list[bytes]:
    """The start, middle and end of its first `size` bytes."""
    length = min(size, _SAMPLE_BYTES)
    return [await source.read(start, length) for start in (0, (size - length) // 2, size - length)]


def _is_unfilled(samples: list[bytes], whole: list[bytes]) -> bool:
    """A downloader may reserve the whole size, and leave zeros where nothing has arrived."""
    ends_blank = not any(samples[-1]) and any(whole[-1])
    return ends_blank and all(full.startswith(part.rstrip(b"\0")) for part, full in zip(samples, whole, strict=True))


async def relation(old: Version, new: Version) -> Relation:
    if not await is_readable(old.source):
        return "replaces"
    size = min(old.source.size, new.source.size)
    before, after = await _samples(old.source, size), await _samples(new.source, size)
    if old.source.size != new.source.size:
        return "other" if before != after else "cut" if new.source.size == size else "replaces"
    if before == after:
        return "same" if old.modified == new.modified else "copy"
    return "replaces" if _is_unfilled(before, after) else "other"
