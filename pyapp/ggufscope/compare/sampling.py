"""Which pairs a sample takes, and which of their weights."""

from collections.abc import Iterator

from ggufscope.compare import measures
from ggufscope.compare.measures import Region
from ggufscope.compare.pair import Aligned, Pair
from ggufscope.sources.cache import PAGE

_LEAST_SHARE = 8 * PAGE  # bytes of a sample for one pair; the cache fetches whole pages, at both ends on both sides
_BYTES_PER_BAND = 2**19
_PAIRS_PRICED = 32
_ONE_WEIGHT: Region = [range(1)], range(1)


def bytes_of(pair: Pair, *, remote: bool = False) -> int:
    """Of a matrix that is split, the pair's share."""
    own, other = pair.own.matrix, pair.other.matrix
    sizes = [sum(x.tensor.bytes for x in each.leaves if not (remote and x.source.local)) for each in (own, other)]
    return sizes[0] + sizes[1] * min(own.size, other.size) // (other.size or 1)


def cost(aligned: Aligned, region: Region) -> int:
    return sum(side.cost(band, region[1]) for side in (aligned.own, aligned.other) for band in region[0])


def _shapes(aligned: Aligned, weights: int, bands: int, phase: float) -> Iterator[Region]:
    """Rows; columns of one slice, as GPTQ and AWQ store them; and where the two cross."""
    own = aligned.own
    rows = measures.sample(aligned, weights, bands, phase)[0]
    top, count = rows[0].start // own.slice_rows * own.slice_rows, min(max(weights // own.slice_rows, 1), own.cols)
    left = int(phase * (own.cols - count)) // count * count
    yield rows, range(own.cols)
    yield [range(top, top + own.slice_rows)], range(left, left + count)
    yield rows[:1], range(left, left + count)


def within(pair: Pair, weights: int, most: int, bands: int = 1, phase: float = 0.5) -> Region:
    """Up to about so many weights of an aligned pair. Of a packed one, no more than `most` bytes bring if any do."""
    aligned = pair.aligned
    assert aligned
    if not pair.is_packed or not aligned.own.size:
        return measures.sample(aligned, weights, bands, phase)
    while weights:
        for region in _shapes(aligned, weights, bands, phase):
            if cost(aligned, region) <= most:
                return region
        weights, bands = weights * 2 // 3 if weights > aligned.own.cols else 0, (bands + 1) // 2
    return _ONE_WEIGHT


def _least(pair: Pair) -> int:
    if not (pair.is_packed and pair.aligned and pair.aligned.own.size):
        return _LEAST_SHARE
    return cost(pair.aligned, _ONE_WEIGHT) + _LEAST_SHARE


def plan(pairs: dict[int, Pair], budget: int | None, *, remote: bool) -> list[tuple[int, Region | None, int]]:
    """For each pair to measure: its place, its sample if it gets one, and the bytes of that."""
    due, sizes = list(pairs), {at: bytes_of(pair, remote=remote) for at, pair in pairs.items()}
    if budget is None or budget >= sum(sizes.values()):
        return [(at, None, size) for at, size in sizes.items()]
    priced = [_least(pairs[at]) for at in due[:: -(-len(due) // _PAIRS_PRICED) | 1]]
    count = max(min(len(due), budget * len(priced) // sum(priced)), 1)
    chosen = sorted((due[i * len(due) // count] for i in range(count)), key=sizes.__getitem__)
    found = []
    for done, at in enumerate(chosen):  # the smallest first, and what they leave is shared by the rest
        pair, share = pairs[at], budget // (count - done)
        members = sum(len(side.matrix.leaves) if side.packed else 1 for side in (pair.own, pair.other))
        region, size = None, sizes[at] + 2 * members * PAGE * remote
        if pair.aligned and size > share:
            if pair.is_packed and remote and (share := max(share, _least(pair))) > budget:
                continue
            bands = max(share // _BYTES_PER_BAND, 1)
            weights = pair.aligned.own.size * max(share - 4 * PAGE * bands * remote, 1) // sizes[at]
            region, size = within(pair, max(weights, 1), share, bands, at * 0.618 % 1), share
        found.append((at, region, size))
        budget -= min(size, share)
    return sorted(found, key=lambda each: each[0])
