"""The report as Markdown that fits a GitHub issue."""

import html
import re
from collections.abc import Iterator

from ggufscope.reports.document import Block, Document, Findings, Section, Table
from ggufscope.reports.remedies import remedies
from ggufscope.text import printable, shorten

MOST_CHARACTERS = 65_536
_ROOM = MOST_CHARACTERS - 5_536  # leaves some for the reporter's own words
_FRAME = 120  # of a section: its tags, and the line that says what was left out
_LONGEST_CELL, _LONGEST_SENTENCE = 160, 1500
_PLAIN = re.compile(
    r"(?:[0-9A-Za-z ,×–%…()]|(?<=[0-9A-Za-z])[-_](?=[A-Za-z])|(?<=[0-9A-Z])_(?=[0-9]))*|[0-9.]+ ?[A-Za-z%]*"
)


def _unlinked(text: str) -> str:
    """GitHub links mentions, issues, addresses and emoji names even when escaped, but not across a word joiner."""
    return re.sub(r"(?i)([@#:]|\bwww|\bgh)(?=\S)", "\\1\u2060", printable(text))


def _prose(text: str) -> str:
    marked = r"[\\`*\[\]<>|~&$#!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+= ]|(?<=[0-9])[.)](?= )"
    return re.sub(
        marked, lambda match: f"\\{match[0]}".replace("\\ ", "&#32;"), _unlinked(shorten(text, _LONGEST_SENTENCE))
    )


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _cell(text: str) -> str:
    text = printable(shorten(text, _LONGEST_CELL))
    # A table is cut into cells before anything else is read, so a pipe needs its escape even in code.
    return text if _PLAIN.fullmatch(text) else _code(text.replace("\\|", "\\\u2060|")).replace("|", "\\|")


def _lines(block: Block) -> Iterator[str]:
    if isinstance(block, Table) and block.rows:
        columns = range(len(block.rows[0]))
        rule = "|".join("--:" if column in block.right else "---" for column in columns)
        yield f"\n| {' | '.join(block.headings or ['' for _ in columns])} |\n|{rule}|"
        yield from (f"| {' | '.join(map(_cell, row))} |" for row in block.rows)
    elif isinstance(block, Findings):
        yield ""
        for finding in block.findings:
            fix = "".join(f" {label}: {_code(line)}" for label, line in remedies(finding))
            yield f"- **{finding.severity}** `{finding.code}`: {_prose(finding.message)}{fix}"
    elif isinstance(block, str):
        yield f"\n{_prose(block)}"


def _section(section: Section, room: int) -> str:
    title = shorten(section.title, _LONGEST_CELL)
    kept = [
        f"<details><summary>{html.escape(_unlinked(title))}</summary>" if section.folded else f"### {_prose(title)}"
    ]
    room -= len(kept[0]) + _FRAME
    lines = (line for block in section.blocks for line in _lines(block))
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            kept.append(f"\n{1 + sum(1 for _ in lines):,} more lines are left out.")
            break
        kept.append(line)
    return "\n".join(kept) + ("\n\n</details>" if section.folded else "")


def text(document: Document) -> str:
    head = f"## {_prose(shorten(document.title, _LONGEST_CELL))}\n\n{_prose(shorten(document.subtitle, _LONGEST_CELL))}"
    # The shortest go first, each taking no more than an even share of what is left.
    order = sorted(range(len(document.sections)), key=lambda i: len(_section(document.sections[i], _ROOM)))
    room, parts = _ROOM - len(head), {}
    for done, i in enumerate(order):
        parts[i] = _section(document.sections[i], room // (len(order) - done))
        room -= len(parts[i]) + 2
    return "\n\n".join([head, *(parts[i] for i in sorted(parts))])
