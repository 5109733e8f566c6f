"""`ggufscope check`."""

import asyncio
import sys
from dataclasses import dataclass
from functools import partial

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.layers import Layout, layout_of
from ggufscope.checks.examination import Examination
from ggufscope.checks.examined import Examined, headline
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.record import ScanRecord
from ggufscope.cli import scan
from ggufscope.cli.isolation import in_subprocess
from ggufscope.cli.output import print_lines
from ggufscope.cli.runner import run_job
from ggufscope.errors import ChangedError, Error, NotAModelError
from ggufscope.library import open_on
from ggufscope.model import Finding, Model
from ggufscope.reports import document, plain_text
from ggufscope.reports.structure import check_facts, to_json
from ggufscope.reports.table import table
from ggufscope.sources.native import NativeHost
from ggufscope.text import printable
from ggufscope.tokenizer.loading import tokenizer_of

_UNREADABLE = ("bad-config", "bad-index", "bad-tokenizer-file")


@dataclass(frozen=True)
class Request:
    model: str
    base: str | None
    scanning: scan.Request | None


@dataclass(frozen=True)
class _Outcome:
    findings: list[Finding]
    examined: Examined
    scans: ScanRecord | None = None
    unfinished: str | None = None  # why not all that was asked for was done


def _examination(model: Model, layout: Layout) -> Examination:
    return Examination(Subject(model, layout, kind_of(model)), partial(tokenizer_of, model), in_subprocess)


async def examine_headers(model: Model, layout: Layout, base: Model | None = None) -> Examination:
    examination = _examination(model, layout)
    await examination.check_header(base)
    await examination.check_tokenizer()
    return examination


async def _check(request: Request, host: NativeHost) -> _Outcome:
    try:
        model = await open_on(host, request.model)
    except NotAModelError as error:
        return _Outcome([Finding("error", "not-a-model", str(error))], Examined())
    base = await open_on(host, request.base) if request.base else None
    examination, unfinished = _examination(model, await layout_of(model)), None
    prepared = await scan.prepare(request.scanning, model, host) if request.scanning else None
    try:
        await examination.check_header(base)
        await examination.check_tokenizer()
        if prepared:
            await examination.scans.run(*prepared)
            await examination.judge_weights()
    except asyncio.CancelledError:
        unfinished = "Stopped."
    except ChangedError:
        raise  # what was read is no longer true of the file
    except Error as error:
        unfinished = str(error)
    if unfinished:
        await examination.judge_weights()
        unfinished += " This is what was checked until then."
    elif request.scanning and request.scanning.source and examination.examined.hash.state != "checked":
        unfinished = "Not every file could be compared with its source."
    elif any(finding.code in _UNREADABLE for finding in examination.findings):
        unfinished = "A file beside the weights could not be read, so the check is not complete."
    return _Outcome(examination.findings, examination.examined, examination.scans, unfinished)


def run(request: Request, *, as_json: bool) -> int:
    """Returns the exit status."""
    outcome = run_job(partial(_check, request))
    if as_json:
        scanned = scan.facts(outcome.scans) if outcome.scans else {}
        print_lines([to_json(check_facts(outcome.findings, outcome.examined) | scanned)])
    else:
        print_lines(_lines(request, outcome))
    if outcome.unfinished:
        print(f"ggufscope: {printable(outcome.unfinished)}", file=sys.stderr)
    if any(finding.severity == "error" for finding in outcome.findings):
        return 1
    return 2 if outcome.unfinished else 0


def _lines(request: Request, outcome: _Outcome) -> list[str]:
    findings = list(plain_text.block_lines(document.Findings(outcome.findings), indent=""))
    if not outcome.scans:
        return findings
    could_scan = not request.scanning and outcome.examined.weights.tensors > 0
    return [
        *scan.lines(outcome.scans),
        *findings,
        *[""] * bool(findings),
        *table(outcome.examined.rows()),
        "",
        headline(outcome.findings, outcome.examined) + " --deep reads the weights." * could_scan,
    ]
