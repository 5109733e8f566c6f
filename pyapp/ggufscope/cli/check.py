"""`ggufscope check`."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from ggufscope import checks
from ggufscope.architecture.kinds import kind_of
from ggufscope.architecture.layers import Layout, layout_of
from ggufscope.checks.rule import Subject
from ggufscope.checks.tokenized import tokenized
from ggufscope.checks.values.scan import Scan
from ggufscope.checks.values.verdict import extent_text
from ggufscope.cli import scan
from ggufscope.cli.isolation import in_subprocess
from ggufscope.cli.running import print_lines, run_job
from ggufscope.errors import NotAModelError
from ggufscope.library import open_on
from ggufscope.model import Finding, Model, by_severity
from ggufscope.reports import document, plain_text
from ggufscope.reports.structure import finding_facts, to_json
from ggufscope.sources.native import NativeHost
from ggufscope.text import listed, plural
from ggufscope.tokenizer.loading import tokenizer_of


@dataclass(frozen=True)
class Request:
    model: str
    base: str | None
    scanning: scan.Request | None


async def header_findings(model: Model, layout: Layout, base: Model | None = None) -> list[Finding]:
    subject = Subject(model, layout, kind_of(model), base)
    given, unread = await tokenized(subject, partial(tokenizer_of, model), in_subprocess)
    found = await checks.check_header(subject) + unread + await checks.check_tokenizer(subject, given)
    return by_severity(model.findings + found)


async def _findings(request: Request, host: NativeHost) -> tuple[list[Finding], Scan | None]:
    try:
        model = await open_on(host, request.model)
    except NotAModelError as error:
        return [Finding("error", "not-a-model", str(error))], None
    base = await open_on(host, request.base) if request.base else None
    layout = await layout_of(model)
    found, done = (
        await scan.run(request.scanning, Subject(model, layout, kind_of(model)), host)
        if request.scanning
        else ([], None)
    )
    return by_severity(await header_findings(model, layout, base) + found), done


def run(request: Request, *, as_json: bool) -> int:
    """Returns the exit status."""
    findings, done = run_job(partial(_findings, request))
    if as_json:
        print_lines([to_json({"findings": list(map(finding_facts, findings))} | (scan.facts(done) if done else {}))])
    else:
        print_lines((scan.lines(done) if done else []) + _lines(findings, done))
    return int(any(finding.severity == "error" for finding in findings))


def _lines(findings: list[Finding], done: Scan | None) -> list[str]:
    counts = Counter(finding.severity for finding in findings)
    nouns = {"error": "error", "warning": "warning", "info": "note"}
    verdict = listed([plural(count, nouns[severity]) for severity, count in counts.items()]) or "Nothing is wrong"
    scope = f". {extent_text(done)}" if done else " in the header. --deep reads the weights too."
    return [*plain_text.block_lines(document.Findings(findings), indent=""), verdict + scope]
