"""The Checks view. Findings come in stages; each call returns all that is known so far."""

from dataclasses import dataclass

from ggufscope.api import report as reporting
from ggufscope.api.check import examination_of
from ggufscope.api.check_all import against_other_quants
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.checks.examination import Examination
from ggufscope.checks.examined import State, headline
from ggufscope.model import Finding
from ggufscope.reports import formats


@dataclass(frozen=True)
class ExaminedRow:
    part: str
    state: State
    label: str  # of the state
    text: str


@dataclass(frozen=True)
class Checked:
    findings: list[Finding]
    headline: str
    rows: list[ExaminedRow]
    has_unread_weights: bool  # that a scan could read


async def examination(engine: Engine, model: int) -> Examination:
    return await engine.once(model, "examination", lambda: examination_of(hosted(engine, model)))


def checked(exam: Examination) -> Checked:
    findings, examined = exam.findings, exam.examined
    rows = [
        ExaminedRow(name, part.state, label, text)
        for part, (name, label, text) in zip(examined.parts.values(), examined.rows(), strict=True)
    ]
    return Checked(findings, headline(findings, examined), rows, exam.scans.has_unread)


async def check_header(engine: Engine, model: int, base: int | None) -> Checked:
    exam = await examination(engine, model)
    await exam.check_header(None if base is None else engine.models.get(base))
    return checked(exam)


async def check_tokenizer(engine: Engine, model: int) -> Checked:
    exam = await examination(engine, model)
    await engine.once(model, "tokenizer findings", exam.check_tokenizer)
    return checked(exam)


async def check_quants(engine: Engine, model: int, models: list[int], names: list[str]) -> Checked:
    """Against those of the open `models`, which include this one, that are its other quants."""
    exam = await examination(engine, model)
    named = {name: hosted(engine, each) for each, name in zip(models, names, strict=True) if each in engine.models}
    exam.stages["quants"] = await against_other_quants(names[models.index(model)], named) if model in models else []
    return checked(exam)


async def report(engine: Engine, model: int, form: formats.Format) -> str:
    await check_tokenizer(engine, model)  # which the Checks view may have begun
    return await reporting.report(hosted(engine, model), form, exam=await examination(engine, model))
