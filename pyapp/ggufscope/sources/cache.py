"""A bounded cache of remote bytes, so that none is fetched twice while it fits."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from itertools import groupby
from typing import Any

from ggufscope.jobs import PerLoop

PAGE = 16 * 1024
CAPACITY = 160 * 2**20

Page = tuple[Hashable, int]  # (file, page number)
FetchRange = Callable[[int, int], Coroutine[Any, Any, bytes]]  # (start, end); may come back short at the file's end


def _pages(offset: int, length: int) -> range:
    return range(offset // PAGE, -(-(offset + length) // PAGE))


class RangeCache:
    def __init__(self, capacity: int = CAPACITY) -> None:
        self.sizes: dict[Hashable, int] = {}  # of files that cannot change, so that opening one again is free
        self._most_pages = capacity // PAGE
        self._kept: OrderedDict[Page, bytes] = OrderedDict()  # least recently used first
        self._coming = PerLoop[dict[Page, asyncio.Task[dict[int, bytes]]]](dict)

    async def read(self, file: Hashable, offset: int, length: int, fetch: FetchRange) -> bytes:
        """Fetch each run of absent pages with one request, and share requests that are already under way."""
        wanted, coming = _pages(offset, length), self._coming.get()
        pages = {n: self._kept[file, n] for n in wanted if (file, n) in self._kept}
        for n in pages:
            self._kept.move_to_end((file, n))
        for absent, run in groupby(wanted, lambda n: n not in pages and (file, n) not in coming):
            if absent:
                self._start(file, list(run), fetch)
        for task in {coming[file, n] for n in wanted if n not in pages}:
            pages |= await asyncio.shield(task)  # a cancelled reader must not fail the others
        skip = offset % PAGE
        return b"".join(pages[n] for n in wanted)[skip : skip + length]

    def put(self, file: Hashable, offset: int, data: bytes) -> dict[int, bytes]:
        """Keep bytes that start on a page boundary, and end on one or at the end of the file."""
        pages = {(offset + i) // PAGE: data[i : i + PAGE] for i in range(0, len(data), PAGE)}
        self._kept.update(((file, n), page) for n, page in pages.items())
        while len(self._kept) > self._most_pages:
            self._kept.popitem(last=False)
        return pages

    def absent(self, file: Hashable, offset: int, length: int) -> int:
        """How many bytes a read would fetch, in whole pages."""
        wanted = _pages(offset, length)
        if len(wanted) > self._most_pages:
            return (len(wanted) - sum(owner == file and n in wanted for owner, n in self._kept)) * PAGE
        return sum((file, n) not in self._kept for n in wanted) * PAGE

    def forget(self, file: Hashable) -> None:
        for page in [page for page in self._kept if page[0] == file]:
            del self._kept[page]

    def _start(self, file: Hashable, run: list[int], fetch: FetchRange) -> None:
        coming = self._coming.get()

        async def load() -> dict[int, bytes]:
            try:
                return self.put(file, run[0] * PAGE, await fetch(run[0] * PAGE, (run[-1] + 1) * PAGE))
            finally:
                for n in run:
                    del coming[file, n]

        task = asyncio.create_task(load())
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody may be left to hear it
        coming.update(((file, n), task) for n in run)
