"""The report as text for a terminal."""

from collections.abc import Iterator

from ggufscope.reports.document import Block, Document, Findings, Table
from ggufscope.reports.remedies import remedies
from ggufscope.reports.table import table
from ggufscope.text import printable


def block_lines(block: Block, indent: str = "  ") -> Iterator[str]:
    if isinstance(block, Table):
        yield from table([block.headings, *block.rows] if block.headings and block.rows else block.rows, block.right)
    elif isinstance(block, Findings):
        for finding in block.findings:
            yield printable(f"{indent}{finding.severity}: {finding.message} [{finding.code}]")
            yield from (printable(f"{indent}  {label}: {line}") for label, line in remedies(finding))
    else:
        yield indent + printable(block)


def lines(document: Document) -> Iterator[str]:
    yield printable(document.title)
    yield printable(document.subtitle)
    for section in document.sections:
        yield f"\n{printable(section.title)}"
        for block in section.blocks:
            yield from block_lines(block)
