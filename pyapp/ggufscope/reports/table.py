"""Columns of text for a terminal."""

from collections.abc import Iterator, Sequence

from ggufscope.text import printable

_WIDEST_PADDING = 64


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> Iterator[str]:
    """Indented lines with aligned columns; those in `right` align to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row))
        yield f"  {'  '.join(cells)}".rstrip()
