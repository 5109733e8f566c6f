"""The Checks view. Findings come in stages; each call returns all that are known so far."""

from functools import partial
from typing import Literal

from ggufscope import checks
from ggufscope.architecture.kinds import kind_of
from ggufscope.browser import overview, tokens
from ggufscope.browser.engine import Engine
from ggufscope.browser.isolation import in_worker
from ggufscope.checks.rule import Subject
from ggufscope.checks.tokenized import tokenized
from ggufscope.model import Finding, by_severity
from ggufscope.reports import formats
from ggufscope.reports.structure import Report


def recorded(engine: Engine, model: int, stage: str | None = None, found: list[Finding] | None = None) -> list[Finding]:
    """Replace one stage's findings, and return those of all stages."""
    opened, stages = engine.model(model), engine.findings.setdefault(model, {})
    if stage:
        stages[stage] = found or []
    return by_severity([*opened.findings, *(finding for findings in stages.values() for finding in findings)])


async def _subject(engine: Engine, model: int, base: int | None = None) -> Subject:
    opened, layout = engine.model(model), await overview.layout(engine, model)
    return Subject(opened, layout, kind_of(opened), None if base is None else engine.models.get(base))


async def check_header(engine: Engine, model: int, base: int | None) -> list[Finding]:
    return recorded(engine, model, "header", await checks.check_header(await _subject(engine, model, base)))


async def check_tokenizer(engine: Engine, model: int) -> list[Finding]:
    async def make() -> list[Finding]:
        subject = await _subject(engine, model)
        given, unread = await tokenized(
            subject, partial(tokens.tokenizer, engine, model), partial(in_worker, engine.host)
        )
        return unread + await checks.check_tokenizer(subject, given)

    return recorded(engine, model, "tokenizer", await engine.once(model, "tokenizer findings", make))


async def report(engine: Engine, model: int, form: Literal["text", "md", "html", "xml", "json"]) -> str:
    if "header" not in engine.findings.get(model, {}):
        await check_header(engine, model, None)
    findings = await check_tokenizer(engine, model)
    return formats.render(Report(engine.model(model), await overview.described(engine, model), findings), form)
