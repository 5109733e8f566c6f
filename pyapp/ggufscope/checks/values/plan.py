"""Which bytes a scan reads: all of the chosen tensors, or a sample of them within a budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import gcd, lcm

from ggufscope import jobs
from ggufscope.checks.values.members import Member, Members
from ggufscope.checks.values.reading import GOLDEN, Reading
from ggufscope.checks.values.unpacking import Unpacked
from ggufscope.errors import Error
from ggufscope.model import Model, PackedTensor
from ggufscope.sources.cache import PAGE
from ggufscope.text import size_text
from ggufscope.weights.region import READ_BYTES
from ggufscope.weights.selection import matching

REMOTE_BUDGET = 48 * 2**20
_REQUESTS = 384  # that a sample aims at, since each takes over half a second
_ROUNDING = 2 * PAGE  # the cache fetches whole pages, at both ends of a piece
_SLACK = 8192  # bytes of a member that a piece may need beyond its share


@dataclass(frozen=True, slots=True)
class Share:
    """The pieces of one tensor that are to be read."""

    reading: Reading
    present: int  # bytes of whole blocks that the file holds
    step: int
    numbers: Sequence[int]  # piece n starts at byte n × step
    unpacked: Unpacked | None = None  # if they are the codes of a packed matrix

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
    shares: list[Share]  # in the order of the files, but that a matrix's members come just before its codes
    undecodable: list[str]
    cut_short: list[str]
    packed: list[str]  # matrices that cannot be unpacked
    is_sample: bool

    @property
    def bytes(self) -> int:
        return sum(share.bytes for share in self.shares)

    @property
    def present(self) -> int:
        return sum(share.present for share in self.shares)


def _unit(reading: Reading, most: int) -> int:
    """Pieces hold whole rows where they can, and of codes, the lines that are decoded together."""
    block, row = reading.kind.block_bytes, reading.row_bytes
    if (member := reading.member) and member.role == "codes":
        size = member.stored.bytes * member.placing.together
        if (unit := lcm(size // gcd(size, member.all_lines), block)) <= 4 * READ_BYTES:
            return unit
    return row if row <= most and row % block == 0 else block


def _cut(share: Share, most: int) -> Share:
    """All of it, in pieces of about this size."""
    unit = _unit(share.reading, most)
    step = max(most // unit, 1) * unit
    return replace(share, step=step, numbers=range(-(-share.present // step)))


def _costs(codes: Share, members: list[Member]) -> tuple[int, int]:
    """The most that a sample of a packed matrix downloads: once, and for each piece."""
    own = members[-1]
    size, together = own.stored.bytes, own.placing.together
    unit = -(-size * together // own.all_lines)
    is_aligned = codes.step * own.all_lines % (size * together) == 0 and own.lines % together == 0
    piece = min(codes.step + 2 * unit * (not is_aligned), size)
    once, each = 0, piece + _ROUNDING
    for member in (member for member in members[:-1] if member.role != "unused"):
        share = member.stored.bytes * piece // size + 2 * member.row_bytes + _SLACK
        if (
            member.role == "small"
            or (member.placing.may_move and own.placing.by_columns)
            or share >= member.stored.bytes
        ):
            once += member.stored.bytes + _ROUNDING
        else:
            each += share + _ROUNDING
    return once, each


def _spread(share: Share, count: int, index: int) -> Share:
    total = len(share.numbers)
    count, phase = min(count, total), int(index * GOLDEN % 1 * total)
    return replace(share, numbers=[(i * total + phase) // count for i in range(count)])


def _sample(shares: list[Share], budget: int, members: Members) -> list[Share]:
    """Half of the pieces go by size, and half equally to each tensor. Within one, they lie at even distances.

    A piece of a packed matrix costs more, so matrices of one form save up for it in turn.
    """
    piece = min(max(budget // _REQUESTS, PAGE), READ_BYTES)
    cut = {at: _cut(share, piece) for at, share in enumerate(shares) if share.unpacked or not share.reading.member}
    packed = {at: share.reading.member.matrix for at, share in cut.items() if share.reading.member}
    costs = {at: _costs(cut[at], members.of(matrix)) for at, matrix in packed.items()}
    if budget < (least := piece + _ROUNDING if len(costs) < len(cut) else min(map(sum, costs.values()))):
        raise Error(f"A budget of {size_text(budget)} is too small. The least is {size_text(least)}.")
    mean = sum(share.present for share in cut.values()) // len(cut)
    slots, total = budget // (piece + _ROUNDING), sum(share.present + mean for share in cut.values())
    counts, saved, passed = Counter[int](), Counter[tuple[int, int]](), total // 2
    for at, share in cut.items():
        counts[at], passed = divmod(passed + (share.present + mean) * slots, total)
        if cost := costs.get(at):
            saved[cost] += counts[at] * (piece + _ROUNDING)
            counts[at] = min(max(saved[cost] - cost[0], 0) // cost[1], len(share.numbers))
            saved[cost] -= cost[0] * bool(counts[at]) + cost[1] * counts[at]
    left = saved.total() + budget % (piece + _ROUNDING)
    for at in sorted(costs, key=lambda at: at * GOLDEN % 1):
        if not counts[at] and sum(costs[at]) <= left:
            counts[at], left = 1, left - sum(costs[at])
    return [_spread(cut.get(at, share), counts[at], at) for at, share in enumerate(shares)]


def _chosen(model: Model, pattern: str | None) -> list[str]:
    """A packed matrix goes by its own name and those of its members. In the order of the files."""
    files, weights = {name: index for index, name in enumerate(model.files)}, model.unpacked.tensors
    owners = {key: owner.name for key, tensor in model.tensors.items() if (owner := model.owner(tensor))}
    keys = dict.fromkeys(owners.get(key, key) for key in matching(model.name, weights | owners, pattern))
    return sorted(keys, key=lambda key: (files[weights[key].file], weights[key].offset or 0))


def _share(model: Model, key: str, plan: Plan, member: Member | None = None) -> Share | None:
    """Notes in the plan what cannot be read."""
    tensor = model.tensors[key]
    try:
        kind = model.block_type(tensor)
    except Error:
        plan.undecodable.append(key)
        return None
    present = model.bytes_present(tensor) // kind.block_bytes * kind.block_bytes
    if present < tensor.bytes:
        plan.cut_short.append(key)
    if tensor.bytes and not present:
        return None
    unpacked = Unpacked.of(member) if member and member.role == "codes" else None
    return _cut(Share(Reading(key, tensor, kind, member=member), present, 1, (), unpacked), READ_BYTES)


def _shares(model: Model, tensor: PackedTensor, plan: Plan, members: Members) -> list[Share | None]:
    """Where the weights cannot be told, the stored numbers are still read."""
    if not tensor.problem and model.bytes_present(tensor) == tensor.bytes:
        with suppress(Error):  # a member is of a type that cannot be decoded
            return [_share(model, member.stored.name, plan, member) for member in members.of(tensor)]
    plan.packed.append(tensor.name)
    return [_share(model, member.name, plan) for member in tensor.members.values()]


async def plan_of(model: Model, pattern: str | None = None, budget: int | None = None) -> Plan:
    plan, members, keys = Plan([], [], [], [], is_sample=False), Members(model), _chosen(model, pattern)
    for done, key in enumerate(keys):
        await jobs.progress("Planning the scan", done, len(keys))
        tensor = model.packed.get(key)
        plan.shares.extend(
            filter(None, _shares(model, tensor, plan, members) if tensor else [_share(model, key, plan)])
        )
    if budget is None or budget >= plan.present:
        return plan
    return replace(plan, shares=_sample(plan.shares, budget, members), is_sample=True)
