"""What is wrong with a model, and how much of it was examined."""

import asyncio
import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ggufscope.api.host import Hosted
from ggufscope.arch.kinds import kind_of
from ggufscope.checks.disagreement import Traits, digest_apart_from_quant
from ggufscope.checks.examination import Examination, TokenizerVerdict
from ggufscope.checks.examined import Examined, FileHash, headline
from ggufscope.checks.folder import is_further_part
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.plan import REMOTE_BUDGET, plan_of
from ggufscope.checks.values.published import Published, published
from ggufscope.checks.values.reading import Reading
from ggufscope.checks.values.record import ScanRecord
from ggufscope.checks.values.scan import Scan
from ggufscope.errors import ChangedError, Error
from ggufscope.memory.offload import parse_size
from ggufscope.model import Finding, Model
from ggufscope.sources.client import Client

STOPPED = "Stopped."
_UNREADABLE = ("bad-config", "bad-index", "bad-tokenizer-file", "missing-blob")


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
    """What a full scan measured. `zeros` is a count, and `sha256` is None for a tensor that is cut short.

    A packed matrix has the figures of its real weights, and the hash of its codes.
    """

    name: str
    rms: float
    max_abs: float
    zeros: int
    sha256: str | None
    stored_for: str | None = None  # the packed matrix whose stored numbers these are


@dataclass(frozen=True)
class ModelCheck:
    name: str
    headline: str
    complete: bool
    examined: Examined
    findings: list[Finding]
    scan: ScanExtent | None = None
    tensors: list[ScannedTensor] | None = None
    files: list[FileHash] | None = None
    unfinished: str | None = None  # why not all that was asked for was done


@dataclass(frozen=True)
class Outcome:
    """It does not keep the model in memory."""

    check: ModelCheck
    measured: Sequence[Reading] = ()
    manifest: Sequence[str] = ()
    traits: Traits | None = None  # of one of several
    stopped: bool = False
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
    kind = kind_of(hosted.model)
    is_part = kind == "model" and await is_further_part(hosted.model)
    subject = Subject(hosted.model, await hosted.stored_layout(), "tensors" if is_part else kind)
    return Examination(subject, hosted.tokenizer, hosted.host.render)


async def _scan_of(model: Model, options: ScanOptions) -> Scan:
    budget = REMOTE_BUDGET if options.budget is None and not (model.local or options.everything) else options.budget
    plan = await plan_of(model, options.pattern, budget)
    return Scan(model, plan, full=options.full, hash_files=options.full and options.pattern is None)


async def prepare_scan(
    model: Model, options: ScanOptions, client: Callable[[], Client]
) -> tuple[Scan, Published | None]:
    """The arguments of `ScanRecord.run`."""
    source = None if options.source is None else await published(client(), options.source)
    return await _scan_of(model, options), source


def _scanned(record: ScanRecord) -> Iterator[ScannedTensor]:
    """Where codes have their matrix's name, it stands for the weights."""
    for share in record.measured():
        stored, owner = share.reading, record.model.owner(share.reading.tensor)
        if real := share.unpacked if share.unpacked and share.unpacked.is_whole else None:
            yield ScannedTensor(real.key, real.rms, real.largest, real.zeros, stored.sha256)
        if not real or real.key != stored.key:
            figures = stored.rms, stored.largest, stored.zeros
            yield ScannedTensor(stored.key, *figures, stored.sha256, owner.name if owner else None)


def result_of(name: str, findings: list[Finding], examined: Examined, record: ScanRecord | None = None) -> ModelCheck:
    result = ModelCheck(name, headline(findings, examined), examined.is_complete, examined, findings)
    if not (record and (scan := record.latest)):
        return result
    result = replace(result, scan=ScanExtent(scan.bytes_read, scan.plan.is_sample, scan.finished))
    return replace(result, tensors=list(_scanned(record)), files=examined.hash.files) if scan.full else result


@dataclass
class Checker:
    """Checks models with the same options, and does once what they have in common."""

    base: Model | None
    options: ScanOptions | None
    client: Callable[[], Client]
    _source: Published | None = None
    _tokenizers: dict[bytes | None, tuple[TokenizerVerdict, Traits | None]] = field(default_factory=dict)

    async def source(self) -> Published | None:
        if self.options and self.options.source is not None and not self._source:
            self._source = await published(self.client(), self.options.source)
        return self._source

    async def check(self, hosted: Hosted, *, is_one_of_several: bool = False) -> Outcome:
        """If it is cancelled or a read fails, the outcome holds what was found until then."""
        exam, options, source = await examination_of(hosted), self.options, await self.source()
        if source and source.named and is_one_of_several:  # each model is then looked up by its own name
            source = replace(source, named=None)
        # Options that do not suit the only model are refused at once. One of several still gets its other checks.
        scan = await _scan_of(hosted.model, options) if options and not is_one_of_several else None
        traits = unfinished = failure = None
        try:
            await exam.check_header(self.base)
            if is_one_of_several:
                traits = await self._check_tokenizer(exam)
            else:
                await exam.check_tokenizer()
            if options:
                await exam.scans.run(scan or await _scan_of(hosted.model, options), source)
                await exam.judge_weights()
        except asyncio.CancelledError:
            unfinished = STOPPED
        except ChangedError:
            raise  # what was read is no longer true of the file
        except Error as error:
            unfinished, failure = str(error), error
        stopped = unfinished == STOPPED
        if unfinished:
            await exam.judge_weights()
            unfinished += " This is what was checked until then."
        elif source and exam.examined.hash.state != "checked":
            unfinished = "Not every file could be compared with its source."
        elif exam.scans.not_unpacked:
            unfinished = "Some weights cannot be unpacked, so the scan is not complete."
        elif any(finding.code in _UNREADABLE for finding in exam.findings):
            unfinished = "A file beside the weights could not be read, so the check is not complete."
        check = replace(result_of(hosted.model.name, exam.findings, exam.examined, exam.scans), unfinished=unfinished)
        measured = exam.scans.weights_in(exam.scans.measured())
        return Outcome(check, measured, exam.scans.manifest(), traits, stopped, failure)

    async def _check_tokenizer(self, exam: Examination) -> Traits | None:
        digest = digest_apart_from_quant(exam.model)
        if digest is None or digest not in self._tokenizers:
            gc.collect()  # the last tokenizer is large and refers to itself, so it would outlive many models
            await exam.check_tokenizer()
            self._tokenizers[digest] = exam.tokenizer_verdict, await exam.traits()
        verdict, traits = self._tokenizers[digest]
        exam.adopt(verdict)
        return traits
