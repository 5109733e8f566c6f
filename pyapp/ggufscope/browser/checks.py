"""The Checks view. Findings come in stages; each call returns all that is known so far."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from ggufscope.arch.kinds import kind_of
from ggufscope.browser import overview, tokens
from ggufscope.browser.engine import Engine
from ggufscope.browser.isolation import in_worker
from ggufscope.checks.examination import Examination
from ggufscope.checks.examined import State, headline
from ggufscope.checks.rule import Subject
from ggufscope.model import Finding
from ggufscope.reports import formats
from ggufscope.reports.structure import Report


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
    async def make() -> Examination:
        opened = engine.model(model)
        subject = Subject(opened, await overview.layout(engine, model), kind_of(opened))
        return Examination(subject, partial(tokens.tokenizer, engine, model), partial(in_worker, engine.host))

    return await engine.once(model, "examination", make)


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


async def report(engine: Engine, model: int, form: Literal["text", "md", "html", "xml", "json"]) -> str:
    exam, described = await examination(engine, model), await overview.described(engine, model)
    if "header" not in exam.stages:
        await exam.check_header()
    await check_tokenizer(engine, model)
    await exam.judge_weights()
    return formats.render(Report(exam.model, described, exam.findings, exam.examined), form)
