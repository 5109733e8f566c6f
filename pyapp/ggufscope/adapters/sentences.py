"""Wording that the summaries share."""

from collections.abc import Iterable

from ggufscope.model import Model
from ggufscope.text import printable, spans_text


def with_missing_parts(model: Model, sentences: Iterable[str]) -> list[str]:
    cut = "Part of the header or a shard is missing, so the file may hold more than is listed here."
    return [*map(printable, sentences), *[cut] * (not model.is_whole)]


def layers_text(layers: Iterable[int]) -> str:
    numbers = sorted(layers)
    return f"layer{'s' * (len(numbers) > 1)} {spans_text(numbers)}"
