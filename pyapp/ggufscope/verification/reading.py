"""One pass over a source, with every model that is made from it read alongside."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

import numpy as np

from ggufscope import jobs
from ggufscope.compare import measures, sampling
from ggufscope.compare.importance import importance_for
from ggufscope.compare.measures import Region
from ggufscope.compare.pair import Aligned
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.quants.block import Array
from ggufscope.verification.judgement import Judgement
from ggufscope.verification.tally import SourcePiece, Tally
from ggufscope.verification.tensor import Judged
from ggufscope.weights.matrix import together

_WHOLE_BLOCKS = 256  # columns


@dataclass(frozen=True)
class _Member:
    judgement: Judgement
    tensor: Judged


async def _tallied(sides: list[Aligned], tallies: list[Tally], region: Region, importance: Array | None) -> list[Tally]:
    """The sides have the same source. `importance` has a row for each slice."""
    source = sides[0].other
    if not source.size:
        return tallies
    matrices = [source, *(side.own for side in sides)]
    async with aclosing(together(matrices, *region, "Verifying", ahead=3, any_order=True)) as pieces:
        async for rows, cols, (values, *own) in pieces:
            weights = None
            if importance is not None:
                slices = np.arange(rows.start, rows.stop, dtype=np.int64) // source.slice_rows
                weights = importance[slices[:1] if slices[0] == slices[-1] else slices, cols.start : cols.stop]
            piece = SourcePiece(rows.start, cols.start, values, weights)
            with np.errstate(all="ignore"):
                for tally, side, each in zip(tallies, sides, own, strict=True):
                    tally.add(each, piece)
                    if tally.errors:
                        tally.errors.add(rows.start, cols.start, each, values, None, rounds=side.rounds)
    return tallies


def _in_whole_blocks(region: Region, aligned: Aligned) -> Region:
    start, stop = region[1].start // _WHOLE_BLOCKS, -(-region[1].stop // _WHOLE_BLOCKS)
    return region[0], range(start * _WHOLE_BLOCKS, min(stop * _WHOLE_BLOCKS, aligned.own.cols))


async def _read(members: list[_Member], sample: Region | None, imatrix: Model | None) -> None:
    tensors = [member.tensor for member in members]
    sides = [each.aligned for each in tensors]
    region = _in_whole_blocks(sample, sides[0]) if sample else measures.whole(sides[0])
    importance = await importance_for(imatrix, tensors[0].name, sides[0].own.shape) if imatrix else None
    tallies = [each.new_tally() for each in tensors]
    for member, tally in zip(members, tallies, strict=True):
        tally.errors = measures.Errors(False) if member.judgement.keeps_errors and not sample else None
    work = partial(_tallied, sides, tallies, region, importance)
    try:
        tallies = await jobs.elsewhere(work, sum(sampling.bytes_of(each.pair) for each in tensors)) or await work()
    except Error as error:
        if len(members) == 1:
            tensors[0].failure = str(error)
        for member in members if len(members) > 1 else ():  # to tell whose fault it is
            await _read([member], sample, imatrix)
        return
    for member, tally in zip(members, tallies, strict=True):
        await member.judgement.take(member.tensor, tally, is_sample=bool(sample), is_weighted=importance is not None)


def _by_source(judgements: Sequence[Judgement]) -> list[list[_Member]]:
    groups: defaultdict[object, list[_Member]] = defaultdict(list)
    for judgement in judgements:
        for each in (each for each in judgement.tensors if each.is_due):
            made = each.name, each.pair.other.keys, tuple(each.aligned.said), each.aligned.other.shape
            groups[made].append(_Member(judgement, each))
    return list(groups.values())


def _bytes_of(members: list[_Member], *, remote: bool) -> int:
    own = (leaf for member in members[1:] for leaf in member.tensor.pair.own.matrix.leaves)
    others = sum(leaf.tensor.bytes for leaf in own if not (remote and leaf.source.local))
    return sampling.bytes_of(members[0].tensor.pair, remote=remote) + others


def download(judgements: Sequence[Judgement]) -> int:
    """The bytes that reading the rest would fetch."""
    return sum(_bytes_of(members, remote=True) for members in _by_source(judgements))


async def read_values(judgements: Sequence[Judgement], budget: int | None) -> None:
    """They have one source and one imatrix. With a budget in bytes, a sample of that size of each.

    What has been read stays if the rest is cancelled.
    """
    for judgement in judgements:
        await judgement.prepare()
    groups, remote = _by_source(judgements), not all(each.model.local and each.source.local for each in judgements)
    for members in groups:  # a sample is priced by the first
        members.sort(key=lambda member: -sampling.bytes_of(member.tensor.pair, remote=remote))
    plan = sampling.plan({at: members[0].tensor.pair for at, members in enumerate(groups)}, budget, remote=remote)
    sizes = [size if region else _bytes_of(groups[at], remote=False) for at, region, size in plan]
    total, started, report, finished = sum(sizes), time.monotonic(), jobs.on_progress.get(), 0

    async def one(members: list[_Member], region: Region | None, size: int) -> None:
        nonlocal finished

        def progress(_: str, done: int, of: int) -> None:
            passed = finished + size * done // (of or 1)
            doing = "Verifying a sample" if region else "Verifying the values"
            if report:
                report(doing + jobs.time_left(time.monotonic() - started, passed, total), passed, total)

        jobs.on_progress.set(progress)
        await jobs.progress("Verifying")
        await _read(members, region, members[0].judgement.imatrix)
        finished += size

    work = (one(groups[at], region, size) for (at, region, _), size in zip(plan, sizes, strict=True))
    await jobs.in_lanes(work, 3 if remote else jobs.local_lanes())
    for judgement in judgements:
        judgement.is_sampled = budget is not None
