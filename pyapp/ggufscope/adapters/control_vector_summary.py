"""A control vector in a few sentences, with a row for each layer."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ggufscope.adapters.control_vector import ControlVector
from ggufscope.adapters.sentences import layers_text, with_missing_parts
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import plural, printable, some


@dataclass(frozen=True)
class DirectionRow:
    layer: int
    norm: float | None  # None if it was not read
    with_next: float | None
    with_others: list[float | None]


@dataclass(frozen=True)
class ControlVectorSummary:
    sentences: list[str]
    rows: list[DirectionRow]
    problems: list[str | None]  # for each of the others, why it has no cosines with this one


def _about_control_vector(vector: ControlVector) -> Iterator[str]:
    if vector.directions:
        yield f"Directions of {plural(vector.width, 'value')}, for {layers_text(vector.directions)}."
    if vector.unread:
        yield f"Not read: {layers_text(vector.unread)}. {next(iter(vector.unread.values()))}"
    if zeros := [layer for layer, norm in vector.norms().items() if norm == 0]:
        yield f"All zeros, and so without a cosine: {layers_text(zeros)}."
    if faulty := [layer for layer, norm in vector.norms().items() if not np.isfinite(norm)]:
        yield f"With a NaN or an infinity, and so without a cosine: {layers_text(faulty)}."
    if vector.strays:
        yield f"Not drawn, being no layer's direction: {some(vector.strays)}."


async def control_vector_summary(
    model: Model, vector: ControlVector, others: Iterable[Callable[[], Awaitable[ControlVector]]] = ()
) -> ControlVectorSummary:
    """Each of `others` reads a control vector to compare it with."""
    between: list[tuple[dict[int, float], str | None]] = []
    for read in others:
        try:
            between.append((vector.cosines_with(await read()), None))
        except Error as error:
            between.append(({}, printable(str(error))))
    layers, norms, (pointing, cosines) = sorted([*vector.directions, *vector.unread]), vector.norms(), vector.cosines()
    with_next = {layer: float(cosines[i, i + 1]) for i, layer in enumerate(pointing[:-1]) if layer + 1 in pointing}
    rows = [DirectionRow(n, norms.get(n), with_next.get(n), [each.get(n) for each, _ in between]) for n in layers]
    return ControlVectorSummary(
        with_missing_parts(model, _about_control_vector(vector)), rows, [problem for _, problem in between]
    )
