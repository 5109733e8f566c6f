"""The overview as text for a terminal."""

from collections.abc import Iterator

from ggufscope.architecture.overview import Overview
from ggufscope.architecture.overview.shares import Portion
from ggufscope.reports.table import table
from ggufscope.text import count_text, plural, printable, size_text, some, spans_text


def _portions(portions: list[Portion], total: int) -> Iterator[str]:
    rows = [
        [
            p.label,
            plural(p.tensors, "tensor"),
            count_text(p.parameters),
            f"{p.parameters / (total or 1):.1%}",
            size_text(p.bytes),
        ]
        for p in portions
    ]
    return table(rows, right=[1, 2, 3, 4])


def _section(title: str, *parts: Iterator[str] | list[str]) -> Iterator[str]:
    if lines := [line for part in parts for line in part]:
        yield f"\n{printable(title)}"
        yield from lines


def _said(sentences: list[str]) -> list[str]:
    return [f"  {printable(sentence)}" for sentence in sentences]


def lines(overview: Overview) -> Iterator[str]:
    facts = [[fact.label, f"{fact.value} ({fact.remark})" if fact.remark else fact.value] for fact in overview.facts]
    yield from _section(overview.purpose, table(facts))
    yield from _section("Parameters", _portions(overview.components, overview.parameters))
    fell_back = [f"{each.type} in place of {each.wanted}: {some(each.tensors)}" for each in overview.fallbacks]
    said = _said(overview.quantization + fell_back)
    yield from _section("Types", said, _portions(overview.types, overview.parameters))
    yield from _section("Embedding", _said(overview.embedding))
    for stack in overview.stacks:
        groups = [
            f"Alike: {spans_text(group.layers)}, with {plural(group.tensors, 'tensor')}" for group in stack.groups
        ]
        said = _said(stack.differences + (groups if len(groups) > 1 else []))
        counts = table([[role, f"{count:,}"] for role, count in stack.roles.items()], right=[1])
        yield from _section(f"{stack.title} ({stack.prefix}, {plural(stack.layers, 'layer')})", said, counts)
    yield from _section("Outside the layers", _said([some(overview.outside, 12)] if overview.outside else []))
