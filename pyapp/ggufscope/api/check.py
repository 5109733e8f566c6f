"""What is wrong with a model, and how much of it was examined."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from ggufscope.api.host import Hosted
from ggufscope.arch.kinds import kind_of
from ggufscope.checks.examination import Examination
from ggufscope.checks.examined import Examined, FileHash, headline
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.plan import REMOTE_BUDGET, plan_of
from ggufscope.checks.values.published import Published, published
from ggufscope.checks.values.record import ScanRecord
from ggufscope.checks.values.scan import Scan
from ggufscope.errors import ChangedError, Error
from ggufscope.memory.offload import parse_size
from ggufscope.model import Finding, Model
from ggufscope.sources.client import Client

_UNREADABLE = ("bad-config", "bad-index", "bad-tokenizer-file")


@dataclass(frozen=True)
class ScanOptions:
    pattern: str | None = None
    budget: int | None = None
    everything: bool = False  # also of a remote model
    full: bool = False
    source: str | None = None


@dataclass(frozen=True)
class ScanExtent:
    """How much of the weights a check has read."""

    bytes_read: int
    sampled: bool
    finished: bool


@dataclass(frozen=True)
class ScannedTensor:
    """What a full scan measured. `zeros` is a count, and `sha256` is None for a tensor that is cut short."""

    name: str
    rms: float
    max_abs: float
    zeros: int
    sha256: str | None


@dataclass(frozen=True)
class Check:
    headline: str
    complete: bool
    examined: Examined
    findings: list[Finding]
    scan: ScanExtent | None = None
    tensors: list[ScannedTensor] | None = None
    files: list[FileHash] | None = None


@dataclass(frozen=True)
class Outcome:
    check: Check
    scans: ScanRecord | None = None
    unfinished: str | None = None  # why not all that was asked for was done
    failure: Error | None = None  # that broke it off


def scan_options(
    *, deep: bool, pattern: str | None, budget: str | None, full: bool, source: str | None
) -> ScanOptions | None:
    """Each option implies those that it needs."""
    full, everything = full or source is not None, (budget or "").strip().lower() == "all"
    size = None if everything else parse_size(budget or "", "--budget")
    if full and size is not None:
        raise Error("--full and --source read every byte, so they take no --budget.")
    if source is not None and pattern is not None:
        raise Error("--source needs the hash of the whole file, so it takes no --tensors.")
    wanted = deep or full or pattern is not None or budget is not None
    return ScanOptions(pattern, size, everything or full, full, source) if wanted else None


async def examination_of(hosted: Hosted) -> Examination:
    subject = Subject(hosted.model, await hosted.layout(), kind_of(hosted.model))
    return Examination(subject, hosted.tokenizer, hosted.host.render)


async def prepare_scan(
    model: Model, options: ScanOptions, client: Callable[[], Client]
) -> tuple[Scan, Published | None]:
    """The arguments of `ScanRecord.run`."""
    budget = REMOTE_BUDGET if options.budget is None and not (model.local or options.everything) else options.budget
    source = None if options.source is None else await published(client(), options.source)
    plan = await plan_of(model, options.pattern, budget)
    return Scan(model, plan, full=options.full, hash_files=options.full and options.pattern is None), source


def result_of(findings: list[Finding], examined: Examined, record: ScanRecord | None = None) -> Check:
    result = Check(headline(findings, examined), examined.is_complete, examined, findings)
    if not (record and (scan := record.latest)):
        return result
    result = replace(result, scan=ScanExtent(scan.bytes_read, scan.plan.is_sample, scan.finished))
    tensors = [ScannedTensor(each.key, each.rms, each.largest, each.zeros, each.sha256) for each in record.measured()]
    return replace(result, tensors=tensors, files=examined.hash.files) if scan.full else result


async def check(
    hosted: Hosted, base: Model | None, options: ScanOptions | None, client: Callable[[], Client]
) -> Outcome:
    """If it is cancelled or a read fails, the outcome holds what was found until then."""
    exam, unfinished, failure = await examination_of(hosted), None, None
    prepared = await prepare_scan(hosted.model, options, client) if options else None
    try:
        await exam.check_header(base)
        await exam.check_tokenizer()
        if prepared:
            await exam.scans.run(*prepared)
            await exam.judge_weights()
    except asyncio.CancelledError:
        unfinished = "Stopped."
    except ChangedError:
        raise  # what was read is no longer true of the file
    except Error as error:
        unfinished, failure = str(error), error
    if unfinished:
        await exam.judge_weights()
        unfinished += " This is what was checked until then."
    elif options and options.source and exam.examined.hash.state != "checked":
        unfinished = "Not every file could be compared with its source."
    elif any(finding.code in _UNREADABLE for finding in exam.findings):
        unfinished = "A file beside the weights could not be read, so the check is not complete."
    return Outcome(result_of(exam.findings, exam.examined, exam.scans), exam.scans, unfinished, failure)
