"""The verdicts on models that have one source, as a result and as a document."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ggufscope.model import Finding, Model, by_severity
from ggufscope.reports.document import Block, Document, Findings, Section, Table
from ggufscope.reports.formats import Format, in_format
from ggufscope.text import kl_text, listed, percent_text, plural, printable, share_text, size_text, spans_text
from ggufscope.verification.origin import title_of
from ggufscope.verification.roles import Role
from ggufscope.verification.verdict import Verdict, VerifiedModel, worst
from ggufscope.version import __version__

HEADINGS = ["Model", "Size", "Bits per weight", "Verdict", "Error"]


@dataclass(frozen=True)
class Verification:
    verdict: Verdict  # the worst
    headline: str
    source: str
    imatrix: str | None  # by which the errors are weighted
    models: list[VerifiedModel]
    skipped: list[str]  # of what a folder holds besides

    @property
    def findings(self) -> list[Finding]:
        return by_severity(finding for model in self.models for finding in model.findings)


def verification_of(
    models: list[VerifiedModel], source: Model, imatrix: Model | None, skipped: list[str]
) -> Verification:
    counts = Counter(model.verdict for model in models)
    shares = listed(
        [f"{counts[verdict]:,} {verdict}" for verdict in ("wrong", "unverified", "faithful") if counts[verdict]]
    )
    headline = models[0].headline if len(models) == 1 else f"{plural(len(models), 'model')}: {shares}."
    is_weighted = imatrix and any(model.weighted for model in models)
    if imatrix and not is_weighted and any(model.error is not None for model in models):
        skipped = [*skipped, f"{imatrix.name} has no entry that fits these models, so nothing is weighted."]
    name = imatrix.name if imatrix and is_weighted else None
    return Verification(worst(counts), headline, title_of(source), name, models, list(map(printable, skipped)))


def _error_text(error: float) -> str:
    return "<0.001%" if 0 < error < 1e-5 else percent_text(error)


def row_of(model: VerifiedModel) -> list[str]:
    return [
        model.name,
        "" if model.bytes is None else size_text(model.bytes),
        "" if model.bits_per_weight is None else f"{model.bits_per_weight:.2f}",
        model.verdict,
        "" if model.error is None else _error_text(model.error) + " (sample)" * model.sampled,
    ]


def _score_cells(model: VerifiedModel) -> list[str]:
    if model.kl_divergence is None or model.same_top is None:
        return ["", ""]
    return [kl_text(model.kl_divergence, model.kl_uncertainty), share_text(model.same_top)]


def role_row(role: Role) -> list[str]:
    return [role.role, spans_text(role.layers), role.source, role.transform]


def method(imatrix: str | None) -> str:
    weighting = f"weighted by {imatrix}" if imatrix else "not weighted by an imatrix"
    return f"Error is the matrices' relative error, averaged by size and {weighting}. It ranks the quants of one model."


def _details(model: VerifiedModel, *, is_alone: bool) -> Iterator[Section]:
    findings: list[Block] = [Findings(model.findings)] if model.findings else []
    if is_alone:
        yield Section("Findings", findings)
        yield Section("What was compared", [*model.summary], folded=True)
    else:
        yield Section(f"{model.name}: {model.verdict}", findings, folded=model.verdict == "faithful")
    rows = list(map(role_row, model.roles))
    yield Section(f"Roles of {model.name}", [Table(["Role", "Layers", "Source", "Transform"], rows)])


def document(result: Verification, *, for_an_issue: bool = False) -> Document:
    table = Table(HEADINGS, list(map(row_of, result.models)), right=[1, 2, 4])
    said = [method(result.imatrix)]
    if tokens := min(filter(None, (model.kl_tokens for model in result.models)), default=0):
        rows = [row_of(model) + _score_cells(model) for model in result.models]
        table = Table([*HEADINGS, "KL divergence", "Same top token"], rows, right=[1, 2, 4, 5, 6])
        said.append(f"KL divergence is from the source's predictions, over {plural(tokens, 'token')}.")
    said = [" ".join([*said, f"Measured by ggufscope {__version__}."])]
    skipped = [f"Left out: {each}" for each in result.skipped if not for_an_issue]
    is_alone = len(result.models) == 1
    details = (section for model in result.models for section in _details(model, is_alone=is_alone))
    sections = [Section("Size and error", [table, *said, *skipped]), *details]
    return Document.without_empty(f"Verified against {result.source}", result.headline, sections)


def render_verification(result: Verification, form: Format) -> str:
    return in_format(form, lambda: result, partial(document, result))
