"""Which bytes a scan reads: all of the chosen tensors, or a sample of them within a budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.checks.values.reading import GOLDEN, Reading
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.sources.cache import PAGE
from ggufscope.text import size_text
from ggufscope.weights.region import READ_BYTES
from ggufscope.weights.selection import matching

REMOTE_BUDGET = 48 * 2**20
_REQUESTS = 384  # that a sample aims at, since each takes over half a second
_ROUNDING = 2 * PAGE  # the cache fetches whole pages, at both ends of a piece


@dataclass(frozen=True, slots=True)
class Share:
    """The pieces of one tensor that are to be read."""

    reading: Reading
    present: int  # bytes of whole blocks that the file holds
    step: int
    numbers: Sequence[int]  # piece n starts at byte n × step

    def pieces(self) -> Iterator[tuple[int, int]]:
        """(start, length)"""
        return ((n * self.step, min(self.step, self.present - n * self.step)) for n in self.numbers)

    @property
    def bytes(self) -> int:
        overhang = max((self.numbers[-1] + 1) * self.step - self.present, 0) if self.numbers else 0
        return len(self.numbers) * self.step - overhang

    @property
    def is_read(self) -> bool:
        """Whether all that the file holds of the tensor has been read."""
        return self.reading.bytes_read == self.present


@dataclass(frozen=True)
class Plan:
    shares: list[Share]  # in the order of the files
    undecodable: list[str]
    cut_short: list[str]
    is_sample: bool

    @property
    def bytes(self) -> int:
        return sum(share.bytes for share in self.shares)

    @property
    def present(self) -> int:
        return sum(share.present for share in self.shares)


def _whole(reading: Reading, present: int, most: int) -> Share:
    """Pieces hold whole rows where they can."""
    block, row = reading.kind.block_bytes, reading.row_bytes
    unit = row if row <= most and row % block == 0 else block
    step = most // unit * unit
    return Share(reading, present, step, range(-(-present // step)))


def _sample(shares: list[Share], budget: int) -> list[Share]:
    """Half of the pieces go by size, and half equally to each tensor. Within one, they lie at even distances."""
    piece = min(max(budget // _REQUESTS, PAGE), READ_BYTES)
    if budget < piece + _ROUNDING:
        raise Error(f"A budget of {size_text(budget)} is too small. The least is {size_text(piece + _ROUNDING)}.")
    cut = [_whole(share.reading, share.present, piece) for share in shares]
    mean = sum(share.present for share in cut) // len(cut)
    slots, total = budget // (piece + _ROUNDING), sum(share.present + mean for share in cut)
    sampled, passed = [], total // 2
    for index, share in enumerate(cut):
        due, passed = divmod(passed + (share.present + mean) * slots, total)
        count, phase = min(due, len(share.numbers)), int(index * GOLDEN % 1 * len(share.numbers))
        numbers = [(i * len(share.numbers) + phase) // count for i in range(count)]
        sampled.append(Share(share.reading, share.present, share.step, numbers))
    return sampled


async def plan_of(model: Model, pattern: str | None = None, budget: int | None = None) -> Plan:
    files = {name: index for index, name in enumerate(model.files)}
    keys = matching(model.name, model.tensors, pattern)
    keys.sort(key=lambda key: (files[model.tensors[key].file], model.tensors[key].offset or 0))
    shares, undecodable, cut_short = [], [], []
    for done, key in enumerate(keys):
        await jobs.progress("Planning the scan", done, len(keys))
        tensor = model.tensors[key]
        try:
            kind = model.block_type(tensor)
        except Error:
            undecodable.append(key)
            continue
        present = model.bytes_present(tensor) // kind.block_bytes * kind.block_bytes
        if present < tensor.bytes:
            cut_short.append(key)
        if present or not tensor.bytes:
            shares.append(_whole(Reading(key, tensor, kind), present, READ_BYTES))
    if budget is None or budget >= sum(share.present for share in shares):
        return Plan(shares, undecodable, cut_short, is_sample=False)
    return Plan(_sample(shares, budget), undecodable, cut_short, is_sample=True)
