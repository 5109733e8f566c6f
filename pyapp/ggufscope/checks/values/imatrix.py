"""Parts of an importance matrix that calibration never reached."""

from collections.abc import Iterator

import numpy as np

from ggufscope.checks.rule import Subject
from ggufscope.checks.values.reading import Reading
from ggufscope.model import Finding
from ggufscope.text import shorten, spans_text


def _empty(reading: Reading) -> list[int]:
    rows: list[int] = [] if reading.row_norms is None else np.flatnonzero(reading.row_norms == 0).tolist()
    return rows


def findings(subject: Subject, readings: list[Reading]) -> Iterator[Finding]:
    if subject.kind != "imatrix":
        return
    by_key = {reading.key: reading for reading in readings}
    for name in dict.fromkeys(key.rpartition(".")[0] for key in by_key):
        # Both have a row for each expert, and one row for a plain matrix.
        pair = [each for ending in ("counts", "in_sum2") if (each := by_key.get(f"{name}.{ending}")) and _empty(each)]
        if not pair:
            continue
        empty, total = sorted({row for each in pair for row in _empty(each)}), pair[0].tensor.rows
        which = f"expert{'s' * (len(empty) > 1)} {spans_text(empty)} ({len(empty)} of {total}) of " if total > 1 else ""
        message = (
            f"The imatrix has no data for {which}{shorten(name, 120)}: the counts or sums are zero. llama-quantize "
            "has nothing to guide it there, which costs most at low bit rates. Run llama-imatrix on more, and more "
            "varied, text."
        )
        yield Finding("warning", "imatrix-no-data", message, pair[0].key, at=[_empty(pair[0])[0], 0])
