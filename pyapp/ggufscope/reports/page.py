"""The report as one HTML file that needs nothing else, and can run or fetch nothing."""

import html
from collections.abc import Iterator, Sequence

from ggufscope.reports.document import Block, Document, Findings, Table
from ggufscope.reports.remedies import remedies
from ggufscope.text import printable

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { max-width: 1100px; margin: 24px auto; padding: 0 16px; font: 14px/1.5 system-ui, sans-serif }
h1 { margin: 0; font-size: 20px }
p, li, td { overflow-wrap: anywhere }
p { margin: 4px 0 }
details { padding: 10px 0; border-top: 1px solid #8884 }
h1 + p { margin-bottom: 16px }
summary { font-weight: 650; cursor: pointer }
table { margin-top: 6px; border-collapse: collapse }
th, td { padding: 1px 20px 1px 0; text-align: left; vertical-align: top }
td, code { font: 12px/1.7 ui-monospace, monospace }
.number { text-align: right; white-space: nowrap }
.error { color: light-dark(#c02626, #ff8787) }
.warning { color: light-dark(#8f5b00, #ffd43b) }
</style>"""
_OPEN_UP_TO = 60  # rows


def _safe(text: str) -> str:
    return html.escape(printable(text))


def _row(cells: Sequence[str], tag: str, right: Sequence[int]) -> str:
    opening = [f'<{tag} class="number">' if column in right else f"<{tag}>" for column in range(len(cells))]
    return (
        "<tr>" + "".join(f"{start}{_safe(cell)}</{tag}>" for start, cell in zip(opening, cells, strict=True)) + "</tr>"
    )


def block_lines(block: Block) -> Iterator[str]:
    if isinstance(block, Table):
        yield "<table>" + (_row(block.headings, "th", block.right) if block.headings else "")
        yield from (_row(row, "td", block.right) for row in block.rows)
        yield "</table>"
    elif isinstance(block, Findings):
        yield "<ul>"
        for f in block.findings:
            fix = "".join(f" {label}: <code>{_safe(line)}</code>" for label, line in remedies(f))
            yield f'<li><b class="{f.severity}">{f.severity}</b> <code>{f.code}</code> {_safe(f.message)}{fix}</li>'
        yield "</ul>"
    else:
        yield f"<p>{_safe(block)}</p>"


def lines(document: Document) -> Iterator[str]:
    title = _safe(document.title)
    yield f"{_HEAD}\n<title>{title}</title>\n<h1>{title}</h1>\n<p>{_safe(document.subtitle)}</p>"
    for section in document.sections:
        long = any(isinstance(block, Table) and len(block.rows) > _OPEN_UP_TO for block in section.blocks)
        yield f"<details{'' if long else ' open'}><summary>{_safe(section.title)}</summary>"
        for block in section.blocks:
            yield from block_lines(block)
        yield "</details>"
    yield "</html>"
