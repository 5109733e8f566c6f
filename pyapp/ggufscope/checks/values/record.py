"""What all scans of one model have shown. A scan replaces only what it has itself covered."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from ggufscope.checks.values import published
from ggufscope.checks.values.plan import Share
from ggufscope.checks.values.reading import Reading
from ggufscope.checks.values.scan import Scan
from ggufscope.checks.values.unpacking import Unpacked, same_packing
from ggufscope.model import Finding, Model
from ggufscope.text import printable

T = TypeVar("T")


def _covers(share: Share, other: Share) -> bool:
    """Whether it has seen all that the other has of their tensor. Only a full scan decodes every weight."""
    own, theirs = share.reading, other.reading
    if share.is_read and other.is_read:
        return own.exact or not theirs.exact
    same_pieces = (share.step, share.numbers) == (other.step, other.numbers)
    return share.is_read or (same_pieces and own.bytes_read >= theirs.bytes_read and own.exact >= theirs.exact)


@dataclass
class ScanRecord:
    model: Model
    latest: Scan | None = None
    file_hashes: dict[str, str] = field(default_factory=dict)
    comparisons: dict[str, list[Finding]] = field(default_factory=dict)  # with the source, by file
    undecodable: dict[str, None] = field(default_factory=dict)  # tensors, as an ordered set
    cut_short: dict[str, None] = field(default_factory=dict)
    packed: dict[str, None] = field(default_factory=dict)  # matrices that cannot be unpacked
    # By tensor: the shares that no other covers, the furthest last. A sample and a stopped scan may each know more.
    _shares: dict[str, list[Share]] = field(default_factory=dict)
    _data_hashes: dict[str, str] = field(default_factory=dict)
    _source: published.Published | None = None
    _scanning: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def running(self) -> Scan | None:
        return self.latest if self._scanning.locked() else None

    @property
    def is_empty(self) -> bool:
        return not (self.latest or self._shares or self.file_hashes)

    @property
    def has_unread(self) -> bool:
        """Whether another scan could read more."""
        tried = self._shares.keys() | self.undecodable.keys() | self.cut_short.keys()
        return len(tried) < len(self.model.tensors) or not all(share.is_read for share in self.shares)

    async def run(self, scan: Scan, source: published.Published | None = None) -> None:
        """What it has read is kept, however it ends."""
        async with self._scanning:
            self.latest, self._source = scan, source
            self.undecodable |= dict.fromkeys(scan.plan.undecodable)
            self.cut_short |= dict.fromkeys(scan.plan.cut_short)
            self.packed |= dict.fromkeys(scan.plan.packed)
            try:
                await scan.run()
            finally:
                self.catch_up()

    async def until_idle(self) -> None:
        async with self._scanning:
            pass

    def catch_up(self) -> None:
        """Take in what the latest scan has read so far."""
        if not (scan := self.latest):
            return
        for share in scan.plan.shares:
            self._keep(share)
        self.file_hashes |= scan.file_hashes
        self._data_hashes |= scan.data_hashes
        if self._source:
            self._compare_with(self._source)

    def inherit(self, earlier: "ScanRecord", unchanged: Collection[str]) -> None:
        """From before the model was opened again, for the files that are known to be the same."""
        for key, shares in earlier._shares.items():
            tensor = shares[0].reading.tensor
            if self.model.tensors.get(key) != tensor:
                continue
            owner = self.model.owner(tensor)
            files = {each.file for each in (owner.members.values() if owner else [tensor])}
            if all(name in unchanged for name in files) and same_packing(owner, earlier.model.owner(tensor)):
                for share in shares:
                    self._keep(share)
                if owner and owner.name in earlier.packed:
                    self.packed[owner.name] = None

        def of_unchanged(by_file: dict[str, T]) -> dict[str, T]:
            return {name: known for name, known in by_file.items() if name in unchanged and self.model.files.get(name)}

        self.file_hashes = of_unchanged(earlier.file_hashes) | self.file_hashes
        self._data_hashes = of_unchanged(earlier._data_hashes) | self._data_hashes
        self.comparisons = of_unchanged(earlier.comparisons) | self.comparisons

    def _keep(self, share: Share) -> None:
        kept = self._shares.get(share.reading.key, [])
        others = [other for other in kept if other is not share and not _covers(share, other)]
        kept = others if any(_covers(other, share) for other in others) else [*others, share]
        self._shares[share.reading.key] = sorted(kept, key=lambda each: each.reading.bytes_read)

    def _compare_with(self, source: published.Published) -> None:
        for name, digest in self.file_hashes.items():
            found = published.compared(source, name, digest, len(self.model.files))
            settled = [each for each in self.comparisons.get(name, []) if published.settles(each)]
            self.comparisons[name] = [found] if published.settles(found) else [*settled, found]

    @property
    def shares(self) -> list[Share]:
        """For each tensor that a scan has set out to read, the share that got furthest."""
        return [kept[-1] for kept in self._shares.values()]

    @property
    def failed(self) -> list[Unpacked]:
        """Packed matrices whose members turned out not to give weights."""
        return [share.unpacked for share in self.shares if share.unpacked and share.unpacked.failure]

    @property
    def not_unpacked(self) -> list[str]:
        return [*self.packed, *(each.key for each in self.failed)]

    def passes(self) -> list[list[Share]]:
        """Every share that is kept, in lists that each hold a tensor once and follow the order of the files."""
        begun = [[share for share in kept if share.reading.bytes_read] for kept in self._shares.values()]
        depth = max(map(len, begun), default=0)
        return [self._in_order([kept[min(at, len(kept) - 1)] for kept in begun if kept]) for at in range(depth)]

    def measured(self) -> list[Share]:
        """Those with exact statistics of all that the file holds of their tensor, in the order of the files."""
        return self._in_order([share for share in self.shares if share.reading.exact and share.is_read])

    def _in_order(self, shares: list[Share]) -> list[Share]:
        files = {name: index for index, name in enumerate(self.model.files)}
        return sorted(shares, key=lambda share: (files[share.reading.tensor.file], share.reading.tensor.offset or 0))

    def weights_in(self, shares: list[Share]) -> list[Reading]:
        """Real weights alone: each packed matrix in place of its members, or nothing if it was not unpacked."""
        found = (share.unpacked if self.model.owner(share.reading.tensor) else share.reading for share in shares)
        return [each for each in found if each and (each.bytes_read or not each.member)]

    def manifest(self) -> list[str]:
        """The lines that `llama-gguf-hash --sha256` prints for each file."""
        lines = []
        for name, readings in groupby((share.reading for share in self.measured()), lambda each: each.tensor.file):
            lines += [f"sha256    {each.sha256}  {name}:{each.tensor.name}" for each in readings if each.sha256]
            lines += [f"sha256    {self._data_hashes[name]}  {name}"] if name in self._data_hashes else []
        return list(map(printable, lines))
