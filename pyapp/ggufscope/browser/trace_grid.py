"""A trace as a picture: a row for each step of a layer, and a column for each layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Literal

import numpy as np

from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, GridRow, LegendEntry, Look, Scale, paged
from ggufscope.browser.trace import Traced, first_change, traced_of
from ggufscope.forward.plan import Plan
from ggufscope.forward.tracing import Measured

Colouring = Literal["max_abs", "rms", "own_error", "error"]

_NOT_RUN = LegendEntry("not run", "#868e9622")
_UNSEEN = LegendEntry("not on the other side", "#868e9655")
_NON_FINITE = LegendEntry("NaN or infinite", "#e03131")
_ZERO = LegendEntry("all zeros", "#f783ac")
_ROUNDING = 1e-10  # a smaller NMSE would only stretch the scale
_EQUAL = LegendEntry("equal, to float32's rounding", "#748ffc44")

_FIRST_NAN = LegendEntry("first NaN or infinity", "", "ring cross")
_FIRST_DIVERGENCE = LegendEntry("first divergence", "", "ring dot")
_FIRST_CHANGE = LegendEntry("first change", "", "ring")
_DIVERGES = LegendEntry("diverges", "", "dot")
_PAST_F16 = LegendEntry("past F16", "", "corner")


@dataclass(frozen=True)
class OuterStep:
    name: str
    look: Look


@dataclass(frozen=True)
class StepGrid:
    grid: Grid
    names: list[str]  # of the step in each cell
    before: list[OuterStep]  # the layers
    after: list[OuterStep]


def figures_of(measured: Measured) -> Iterator[tuple[str, str]]:
    """As the command prints them."""
    yield "RMS", f"{measured.rms:.4g}"
    yield "max abs", f"{measured.max_abs:.4g}"
    if (judged := measured.judged) and measured.nmse is not None:
        yield "NMSE", f"{measured.nmse:.1e}"
        yield "its own", f"{judged.nmse:.1e}"
        yield "explained", f"{judged.explained:.1e}"


def marks_of(traced: Traced) -> dict[str, list[LegendEntry]]:
    """By step."""
    tracing, marks = traced.tracing, dict[str, list[LegendEntry]]()
    firsts = {_FIRST_NAN: tracing.first_non_finite}
    firsts |= (
        {_FIRST_CHANGE: first_change(tracing)} if traced.effect_of else {_FIRST_DIVERGENCE: tracing.first_divergence}
    )
    for name, each in tracing.steps.items():
        own = marks[name] = [mark for mark, first in firsts.items() if first == name]
        if each.judged and each.judged.diverges and not (own or traced.effect_of):
            own.append(_DIVERGES)
        if each.is_past_f16:
            own.append(_PAST_F16)
    return marks


def _figure(measured: Measured | None, colouring: Colouring) -> float | LegendEntry:
    if not measured:
        return _NOT_RUN
    if not isfinite(measured.max_abs):
        return _NON_FINITE
    if colouring in ("max_abs", "rms"):
        return (measured.rms if colouring == "rms" else measured.max_abs) or _ZERO
    if not measured.judged or measured.nmse is None:
        return _UNSEEN
    error = float(measured.judged.nmse if colouring == "own_error" else measured.nmse)
    return _EQUAL if error < _ROUNDING else error


def _magnitude_text(figure: float) -> str:
    return f"{figure:,.0f}" if 100 <= figure < 1e6 else f"{figure:.3g}"


def _roles(plan: Plan) -> list[str]:
    """In the order of execution. One that only some layers have stands before the next that is known."""
    roles: list[str] = []
    by_layer: dict[int, list[str]] = {}
    for step in plan.steps.values():
        if step.layer is not None:
            by_layer.setdefault(step.layer, []).append(step.role)
    for own in dict.fromkeys(map(tuple, by_layer.values())):
        at = len(roles)
        for role in reversed(own):
            if role not in roles:
                roles.insert(at, role)
            at = roles.index(role)
    return roles


async def trace_grid(engine: Engine, model: int, page: int, colouring: Colouring) -> StepGrid:
    traced = traced_of(engine, model)
    plan, measured, marks = traced.tracing.plan, traced.tracing.steps, marks_of(traced)
    figures = {name: _figure(measured.get(name), colouring) for name in plan.steps}
    scale = Scale(figures.values(), _magnitude_text if colouring in ("max_abs", "rms") else "{:.1e}".format)

    def look(name: str) -> Look:
        said = [" ".join(each) for each in figures_of(measured[name])] if name in measured else ["Not run"]
        own = marks.get(name, [])
        text = " · ".join([*said, *(mark.label for mark in own)])
        return Look(scale.colour(figures[name]), text, marks=" ".join(mark.marks for mark in own))

    steps, roles = list(plan.steps.values()), _roles(plan)
    layers, pages = paged(sorted({step.layer for step in steps if step.layer is not None}), page)
    placed = {(step.role, step.layer): step.name for step in steps}
    names = [placed.get((role, layer), "") for role in roles for layer in layers]
    looks: dict[Look, int] = {}
    cells = np.array([looks.setdefault(look(name), len(looks)) if name else -1 for name in names], np.int32)
    start = next(at for at, step in enumerate(steps) if step.layer is not None)
    before, after = (
        [OuterStep(step.name, look(step.name)) for step in part if step.layer is None]
        for part in (steps[:start], steps[start:])
    )
    legend = [*scale.legend(), *dict.fromkeys(mark for own in marks.values() for mark in own)]
    rows = [GridRow(role, role, 0) for role in roles]
    return StepGrid(Grid(layers, [], pages, rows, 0, cells, list(looks), legend), names, before, after)
