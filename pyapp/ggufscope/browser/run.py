"""The Run view, and the verdicts in a repo's list of models."""

import re
from dataclasses import dataclass
from functools import partial
from typing import get_args

from ggufscope.architecture.running import offload
from ggufscope.architecture.running.cache import CacheType, cells, describe
from ggufscope.architecture.running.commands import Settings, commands_for
from ggufscope.architecture.running.memory import LONGEST_CONTEXT, Memory, Needs, needs_of
from ggufscope.architecture.running.offload import Machine, Placement, parse_size
from ggufscope.architecture.running.quoting import Shell
from ggufscope.architecture.running.whereabouts import Download, whereabouts_of
from ggufscope.browser.engine import Engine
from ggufscope.errors import Error

_SHORTEST_PLOTTED = 256
_PLOTTED_IF_UNTRAINED = 131_072
_POINTS_PER_DOUBLING = 4


@dataclass(frozen=True)
class CommandLine:
    name: str
    purpose: str
    line: str


@dataclass(frozen=True)
class RunPlan:
    memory: Memory
    curve: list[Memory]  # empty if nothing depends on the context
    trained_context: int | None
    design: str
    cache_types: list[CacheType]
    doubts: list[str]
    remarks: list[str]
    problem: str | None  # with what was typed, which is then left out
    usable_vram: int | None
    placement: Placement | None
    commands: list[CommandLine]
    downloads: list[Download]


@dataclass(frozen=True)
class ListedFit:
    path: str
    total: int | None
    placement: Placement | None
    doubt: str


def _machine(vram: str, ram: str) -> Machine | None:
    return offload.machine_of(parse_size(vram, "VRAM"), parse_size(ram, "RAM"))


def _context(text: str, needs: Needs) -> int:
    if not text.strip():
        return needs.usual_context
    match = re.fullmatch(r"([0-9]{1,12}) *([km]?)", text.strip().replace(",", "").lower())
    tokens = int(match[1]) * {"": 1, "k": 2**10, "m": 2**20}[match[2]] if match else 0
    if not 0 < tokens <= LONGEST_CONTEXT:
        raise Error(f"The context must be a number of tokens from 1 to {LONGEST_CONTEXT:,}, such as 8192 or 32K.")
    return tokens


def _curve(needs: Needs, context: int, cache_type: CacheType) -> list[Memory]:
    if needs.caches is None and needs.widths is None:
        return []
    longest = min(max(needs.trained_context or _PLOTTED_IF_UNTRAINED, context, 2 * _SHORTEST_PLOTTED), LONGEST_CONTEXT)
    steps = range(_POINTS_PER_DOUBLING * longest.bit_length())
    spaced = (cells(round(_SHORTEST_PLOTTED * 2 ** (step / _POINTS_PER_DOUBLING))) for step in steps)
    contexts = {context, longest, *(length for length in spaced if length < longest)}
    return [needs.memory(length, cache_type) for length in sorted(contexts)]


async def run_plan(
    engine: Engine, model: int, context: str, cache_type: CacheType, vram: str, ram: str, shell: Shell
) -> RunPlan:
    opened = engine.model(model)
    needs = await engine.once(model, "needs", partial(needs_of, opened))
    where = await engine.once(model, "whereabouts", partial(whereabouts_of, opened))
    tokens, machine, problem = needs.usual_context, None, None
    try:
        machine = _machine(vram, ram)
        tokens = _context(context, needs)
    except Error as error:
        problem = str(error)
    placement = offload.place(needs, tokens, cache_type, machine) if machine else None
    commands = commands_for(opened, needs, where, Settings(tokens, cache_type, placement.flags if placement else []))
    return RunPlan(
        memory=needs.memory(tokens, cache_type),
        curve=_curve(needs, tokens, cache_type),
        trained_context=needs.trained_context,
        design=describe(needs.caches or []),
        cache_types=list(get_args(CacheType)),
        doubts=needs.doubts,
        remarks=needs.remarks(tokens, cache_type),
        problem=problem,
        usable_vram=machine.vram - offload.MARGIN if machine and machine.vram > offload.MARGIN else None,
        placement=placement,
        commands=[CommandLine(command.name, command.purpose, command.line(shell)) for command in commands],
        downloads=where.downloads,
    )


async def listed_fits(engine: Engine, choice: int, context: str, vram: str, ram: str) -> list[ListedFit]:
    machine = _machine(vram, ram)
    if choice not in engine.shelves:
        raise Error("That list has been closed.")

    def fit(path: str, needs: Needs | Error) -> ListedFit:
        if isinstance(needs, Error):
            return ListedFit(path, None, None, str(needs))
        tokens = _context(context, needs)
        placement = offload.place(needs, tokens, "f16", machine) if machine else None
        return ListedFit(path, needs.memory(tokens, "f16").total, placement, " ".join(needs.doubts))

    return [fit(path, needs) for path, needs in (await engine.shelves[choice].needs()).items()]
