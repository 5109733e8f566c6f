"""All findings of the scans, however far they got, and few enough to read."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from ggufscope import jobs
from ggufscope.checks.examined import WeightsCoverage
from ggufscope.checks.rule import Subject
from ggufscope.checks.tokenized import Tokenized
from ggufscope.checks.values import imatrix, non_finite, outliers, tied_output, token_rows, untrained, zeros
from ggufscope.checks.values.reading import Reading
from ggufscope.checks.values.record import ScanRecord
from ggufscope.model import Finding, Model
from ggufscope.text import plural, some
from ggufscope.weights.schemes.scheme import width

_MOST_OF_A_KIND = 8


def _unread(record: ScanRecord, weights: WeightsCoverage) -> Iterator[Finding]:
    if weights.state != "running" and not all(share.is_read for share in record.shares):
        yield Finding("info", "values-sampled", f"{weights.text} A fault in the rest would not show.")
    missing = [name for name, part in record.model.files.items() if not part]
    reasons = {
        "cannot be decoded": list(record.undecodable),
        "cut short or absent": list(record.cut_short),
        "cannot be unpacked": record.not_unpacked,
        "missing": missing,
    }
    if said := [f"{some(names)} ({reason})" for reason, names in reasons.items() if names]:
        yield Finding("info", "values-not-read", f"The scan could not read all of {'; '.join(said)}.")


def _failures(record: ScanRecord) -> Iterator[Finding]:
    for each in record.failed:
        message = (
            f"{each.failure} A runtime fails on it, or reads other weights. Compare the file's SHA-256 with its "
            "source's. If they agree, quantize the model again."
        )
        yield Finding("error", "packed-values", message, each.key)


def _is_numbers(model: Model, reading: Reading) -> bool:
    """Codes may be kept in a float type, and then look like NaN."""
    owner = model.owner(reading.tensor)
    return (
        not owner
        or reading.tensor != owner.stored
        or (not reading.member and owner.packing.bits == width(owner.stored))
    )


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
    record: ScanRecord, weights: WeightsCoverage, subject: Subject, tokens: Callable[[], Awaitable[Tokenized | None]]
) -> list[Finding]:
    """The subject has each packed matrix in place of its members."""
    if record.is_empty:
        return []
    found: dict[object, Finding] = {}  # by kind and place, since two readings of a tensor may show the same fault
    for shares in record.passes():
        stored, readings = [share.reading for share in shares], record.weights_in(shares)
        unpacked = [each for each in readings if each.member]
        judged = [
            *non_finite.findings(subject, [each for each in stored if _is_numbers(record.model, each)], unpacked),
            *zeros.findings(subject, stored, unpacked),
        ]
        for judge in (imatrix, outliers, tied_output, untrained):
            judged += judge.findings(subject, readings)
            await jobs.progress("Judging the weights")
        if any(each.code == "untrained-adapter" for each in judged):
            judged = [each for each in judged if each.code != "unused-tensors"]  # which calls those zeros usual
        judged += await token_rows.findings(subject, readings, tokens)
        found |= {(each.code, each.severity, each.tensor, *(each.at or ())): each for each in judged}
    compared = [finding for findings in record.comparisons.values() for finding in findings]
    return [*_summarised([*_failures(record), *found.values(), *compared]), *_unread(record, weights)]
