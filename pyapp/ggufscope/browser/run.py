"""The Run view, and the verdicts in a repo's list of models."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, get_args

from ggufscope.api import fit
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.errors import Error
from ggufscope.memory import offload
from ggufscope.memory.cache import CacheType, cache_type_of, describe
from ggufscope.memory.conversion import Conversion
from ggufscope.memory.estimate import LONGEST_CONTEXT, Estimator, Memory
from ggufscope.memory.model_address import Download, address_of
from ggufscope.memory.offload import Placement, parse_size
from ggufscope.memory.quoting import Shell

T = TypeVar("T")


@dataclass(frozen=True)
class RunPlan:
    weights: int
    memory: Memory | None  # None while the context or the cache type is wrong
    curve: list[Memory]
    has_settings: bool  # whether anything depends on them
    usual_context: int
    trained_context: int | None
    design: str
    cache_types: list[CacheType]
    caveats: list[str]
    remarks: list[str]
    problems: list[str]  # with what was typed. What depends on such a field is left out
    usable_vram: int | None
    placement: Placement | None
    conversion: Conversion | None
    commands: list[fit.CommandLine]
    downloads: list[Download]


@dataclass(frozen=True)
class ListedFit:
    path: str
    total: int | None
    placement: Placement | None
    caveat: str


def _context(text: str) -> int | None:
    if not text.strip():
        return None
    match = re.fullmatch(r"([0-9]{1,12}|[0-9]{1,3}(?:,[0-9]{3}){1,3}) *([km]?)", text.strip().lower())
    tokens = int(match[1].replace(",", "")) * {"": 1, "k": 2**10, "m": 2**20}[match[2]] if match else 0
    if not 0 < tokens <= LONGEST_CONTEXT:
        raise Error(f"The context must be a number of tokens from 1 to {LONGEST_CONTEXT:,}, such as 8192 or 32K.")
    return tokens


async def run_plan(
    engine: Engine, model: int, context: str, cache_type: str, vram: str, ram: str, shell: Shell
) -> RunPlan:
    opened = engine.model(model)
    estimator = await fit.estimator(hosted(engine, model))
    where = await engine.once(model, "address", partial(address_of, opened))
    problems: list[str] = []

    def field(parse: Callable[[], T]) -> T | None:
        try:
            return parse()
        except Error as error:
            problems.append(str(error))
            return None

    has_settings = estimator.caches is not None or estimator.widths is not None
    tokens = field(lambda: _context(context) or estimator.usual_context)
    kind = field(lambda: cache_type_of(cache_type))
    gpu, host = field(lambda: parse_size(vram, "VRAM")), field(lambda: parse_size(ram, "RAM"))
    # A wrong VRAM is not a machine without a GPU.
    machine = None if vram.strip() and gpu is None else offload.machine_of(gpu, host)
    found = fit.estimate(estimator, tokens, kind, machine) if tokens and kind else None
    return RunPlan(
        weights=estimator.weights.total,
        memory=found.memory if found else None,
        curve=estimator.curve(tokens or estimator.usual_context, kind) if has_settings and kind else [],
        has_settings=has_settings,
        usual_context=estimator.usual_context,
        trained_context=estimator.trained_context,
        design=describe(estimator.caches or []),
        cache_types=list(get_args(CacheType)),
        caveats=estimator.caveats,
        remarks=estimator.remarks(tokens, kind) if tokens and kind else [],
        problems=problems,
        usable_vram=gpu - offload.MARGIN if gpu and gpu > offload.MARGIN else None,
        placement=found.settings.placement if found and not problems else None,
        conversion=estimator.route.conversion,
        commands=fit.command_lines(opened, estimator, where, found.settings if found else None, shell),
        downloads=where.downloads,
    )


async def listed_fits(
    engine: Engine, choice: int, context: str, cache_type: str, vram: str, ram: str
) -> list[ListedFit]:
    given, kind = _context(context), cache_type_of(cache_type)
    machine = offload.machine_of(parse_size(vram, "VRAM"), parse_size(ram, "RAM"))
    if choice not in engine.listings:
        raise Error("That list has been closed.")

    def listed(path: str, estimator: Estimator | Error) -> ListedFit:
        if isinstance(estimator, Error):
            return ListedFit(path, None, None, str(estimator))
        if estimator.gap:
            return ListedFit(path, None, None, f"No verdict: {estimator.gap}")
        found = fit.estimate(estimator, given, kind, machine)
        return ListedFit(path, found.memory.total, found.settings.placement, " ".join(estimator.caveats))

    return [listed(path, estimator) for path, estimator in (await engine.listings[choice].estimators()).items()]
