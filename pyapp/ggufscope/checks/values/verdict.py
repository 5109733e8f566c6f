"""All findings of a scan, however far it got, and few enough to read."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from ggufscope import jobs
from ggufscope.checks.rule import Subject
from ggufscope.checks.values import imatrix, non_finite, peers, published, token_rows, zeros
from ggufscope.checks.values.scan import Scan
from ggufscope.model import Finding
from ggufscope.text import plural, size_text, some
from ggufscope.tokenizer.vocabulary import Tokenizer

_MOST_OF_A_KIND = 8


def extent_text(scan: Scan) -> str:
    """How much was read."""
    plan = scan.plan
    if scan.finished and not plan.is_sample:
        return f"Read {size_text(scan.bytes_read)} of weights in {plural(len(plan.shares), 'tensor')}."
    return (
        f"{'Sampled' if scan.finished else 'Stopped after'} {size_text(scan.bytes_read)} of {size_text(plan.present)}, "
        f"in {len(scan.readings):,} of {plural(len(plan.shares), 'tensor')}."
    )


def _unread(scan: Scan) -> Iterator[Finding]:
    plan = scan.plan
    if plan.is_sample or not scan.finished:
        yield Finding("info", "values-sampled", f"{extent_text(scan)} A fault in the rest would not show.")
    missing = [name for name, part in scan.model.files.items() if not part]
    reasons = {"cannot be decoded": plan.undecodable, "cut short or absent": plan.cut_short, "missing": missing}
    if said := [f"{some(names)} ({reason})" for reason, names in reasons.items() if names]:
        yield Finding("info", "values-not-read", f"The scan could not read all of {'; '.join(said)}.")


def _summarised(findings: list[Finding]) -> Iterator[Finding]:
    alike: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[finding.code, finding.severity].append(finding)
    for group in alike.values():
        yield from group[:_MOST_OF_A_KIND]
        if rest := group[_MOST_OF_A_KIND:]:
            names = list(dict.fromkeys(finding.tensor for finding in rest if finding.tensor))
            where = f", in {some(names, 6)}" if names else ""
            message = f"The scan has {plural(len(rest), 'more finding')} of this kind{where}."
            yield replace(rest[0], message=message)


async def findings_of(
    scan: Scan, subject: Subject, load: Callable[[], Awaitable[Tokenizer]], source: published.Published | None = None
) -> list[Finding]:
    readings = scan.readings
    found: list[Finding] = []
    for judge in (non_finite.findings, zeros.findings, imatrix.findings, peers.findings):
        found += judge(subject, readings)
        await jobs.checkpoint("Judging the weights")
    found += await token_rows.findings(subject, readings, load)
    if source:
        found += published.findings(source, scan.file_hashes, len(scan.model.files))
    return [*_summarised(found), *_unread(scan)]
