"""HTML for a notebook. It runs and fetches nothing, and text from a file stays text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ggufscope.arch import summary
from ggufscope.model import Finding, Model
from ggufscope.reports.document import Block, Findings, Table
from ggufscope.reports.page import block_lines
from ggufscope.text import plural, shape_text, shorten, size_text

if TYPE_CHECKING:
    from ggufscope.checks.examined import Examined
    from ggufscope.library.lists import ContainerFindings

_MOST_ROWS, _WIDEST = 200, 200
_STYLE = """<style>
.ggufscope table { margin: 4px 0 }
.ggufscope :is(th, td) { padding: 2px 8px; text-align: left !important }
.ggufscope .number { text-align: right !important }
.ggufscope .error { color: #e03131 }
.ggufscope .warning { color: #c77700 }
</style>"""


def markup(*blocks: Block) -> str:
    return "\n".join(line for block in blocks for line in block_lines(block))


def framed(parts: Iterable[str]) -> str:
    """The last two classes keep MathJax 2 and 3 from typesetting what lies between dollar signs."""
    return f'<div class="ggufscope tex2jax_ignore mathjax_ignore">{_STYLE}{"".join(parts)}</div>'


def _rest(count: int) -> list[Block]:
    return [f"And {count - _MOST_ROWS:,} more."] if count > _MOST_ROWS else []


def _findings(headline: str, findings: list[Finding]) -> str:
    return markup(headline, Findings(findings[:_MOST_ROWS]), *_rest(len(findings)))


def of_findings(headline: str, findings: list[Finding], examined: Examined | None = None) -> str:
    return framed([_findings(headline, findings), markup(Table([], examined.rows())) if examined else ""])


def of_model(model: Model, findings: ContainerFindings) -> str:
    stated = {name: str(value) for name, value in vars(summary.summarise(model)).items() if value is not None}
    tensors = [
        [shorten(name, _WIDEST), tensor.type, shape_text(tensor.shape), size_text(tensor.bytes)]
        for (name, tensor), _ in zip(model.tensors.items(), range(_MOST_ROWS), strict=False)
    ]
    listing = markup(Table(["Name", "Type", "Shape", "Size"], tensors, right=[3]), *_rest(len(model.tensors)))
    return framed(
        [
            markup(f"{model.name} · {summary.headline(model)}"),
            markup(Table(list(stated), [[shorten(value, _WIDEST) for value in stated.values()]])),
            _findings(findings.headline, findings),
            f"<details><summary>{plural(len(model.tensors), 'tensor')}</summary>{listing}</details>",
        ]
    )
