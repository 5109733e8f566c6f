"""A stack of layers as a picture: a row for each role, and a column for each layer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import exp, isfinite, log, log2
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ggufscope.arch.layers import Slot, Stack
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.overview import described, group_letter, layout
from ggufscope.model import is_left_packed
from ggufscope.overview import differences
from ggufscope.text import printable, shorten, size_text

LAYERS_PER_PAGE = 128
_SHAPES = {
    "usual shape": "#868e9666",
    "wider": "#e8590c",
    "narrower": "#1c7ed6",
    "more numerous": "#e8b004",
    "less numerous": "#0ca678",
    "differently shaped": "#d6336c",
}


@dataclass(frozen=True)
class Look:
    colour: str
    text: str
    dotted: bool = False
    marks: str = ""  # any of ring, cross, dot and corner, with spaces between


@dataclass(frozen=True)
class LegendEntry:
    label: str
    colour: str
    marks: str = ""


_OFF_THE_SCALE = LegendEntry("off the scale", "#f783ac")


@dataclass(frozen=True)
class GridRow:
    role: str
    label: str
    count: int


@dataclass(frozen=True)
class Grid:
    layers: list[int]
    letters: list[str]  # of each layer's group; empty if all are alike
    pages: list[str]
    rows: list[GridRow]
    more_rows: int
    cells: NDArray[np.int32]  # (rows, layers), flat: an index into `looks`, or -1 where there is no tensor
    looks: list[Look]
    legend: list[LegendEntry]


class Painter(Protocol):
    def look(self, role: str, slot: Slot) -> Look: ...

    def legend(self) -> list[LegendEntry]:
        """For the cells that have been looked at."""


def _bytes(slot: Slot) -> int:
    return sum(tensor.bytes for tensor in slot.tensors)


class _HeaderPainter:
    def __init__(self, colouring: str, stack: Stack, fell_back: set[str]) -> None:
        self._colouring, self._fell_back = colouring, fell_back
        self._usual = {
            role: next(iter(differences.forms_of(stack, role))) for role in differences.roles_in_order(stack)
        }
        sizes = [log2(_bytes(slot) or 1) for layer in stack.layers.values() for slot in layer.values()]
        self._least, self._range = min(sizes), max(sizes) - min(sizes)
        self._used: dict[str, str] = {}

    def look(self, role: str, slot: Slot) -> Look:
        types, size, dotted = sorted({t.type for t in slot.tensors}), _bytes(slot), slot.keys[0] in self._fell_back
        remark = " (not unpacked)" if any(map(is_left_packed, slot.tensors)) else " (fell back)" * dotted
        text = f"{' and '.join(types)}{remark} · {differences.form_text(slot.form)} · {size_text(size)}"
        if self._colouring == "size":
            return Look(colours.between(colours.RISING, (log2(size or 1) - self._least) / (self._range or 1)), text)
        if self._colouring == "shape":
            usual = self._usual[role]
            how = "usual shape" if slot.form == usual else differences.comparative(slot.form, usual)
            return Look(self._used.setdefault(how, _SHAPES[how]), text)
        name = types[0] if len(types) == 1 else "several types"
        return Look(self._used.setdefault(name, colours.of_type(name)), text, dotted)

    def legend(self) -> list[LegendEntry]:
        if self._colouring != "size":
            return [LegendEntry(printable(label), colour) for label, colour in self._used.items()]
        shares = np.linspace(0, 1, len(colours.RISING) if self._range else 1).tolist()
        return [
            LegendEntry(size_text(2 ** (self._least + at * self._range)), colours.between(colours.RISING, at))
            for at in shares
        ]


class Scale:
    """Colours for figures, from the least to the greatest. An entry of the legend may stand in place of one."""

    def __init__(
        self, figures: Iterable[float | LegendEntry], label: Callable[[float], str], *, logarithmic: bool = True
    ) -> None:
        self._label, self._logarithmic = label, logarithmic
        self._places = [
            at for each in figures if not isinstance(each, LegendEntry) and (at := self._place(each)) is not None
        ]
        self._least = min(self._places, default=0)
        self._range = max(self._places, default=0) - self._least
        self._special: dict[LegendEntry, None] = {}

    def _place(self, figure: float) -> float | None:
        if not isfinite(figure) or (self._logarithmic and figure <= 0):
            return None
        return log(figure) if self._logarithmic else figure

    def colour(self, figure: float | LegendEntry) -> str:
        if isinstance(figure, LegendEntry) or (place := self._place(figure)) is None:
            meant = figure if isinstance(figure, LegendEntry) else _OFF_THE_SCALE
            self._special[meant] = None
            return meant.colour
        return colours.between(colours.RISING, (place - self._least) / (self._range or 1))

    def legend(self) -> list[LegendEntry]:
        shares = np.linspace(0, 1, len(colours.RISING) if self._range else int(bool(self._places))).tolist()
        places = [self._least + share * self._range for share in shares]
        labels = [self._label(exp(place) if self._logarithmic else place) for place in places]
        scale = {label: colours.between(colours.RISING, share) for label, share in zip(labels, shares, strict=True)}
        return [*(LegendEntry(*each) for each in scale.items()), *self._special]


class ScalePainter(Scale):
    """`read` gives a slot's figure, or what it has in place of one, and the words for it."""

    def __init__(
        self,
        stack: Stack,
        read: Callable[[Slot], tuple[float | LegendEntry, str]],
        label: Callable[[float], str],
        *,
        logarithmic: bool = True,
    ) -> None:
        self._read = {id(slot): read(slot) for layer in stack.layers.values() for slot in layer.values()}
        super().__init__((figure for figure, _ in self._read.values()), label, logarithmic=logarithmic)

    def look(self, role: str, slot: Slot) -> Look:
        figure, text = self._read[id(slot)]
        return Look(self.colour(figure), text)


def paged(layers: list[int], page: int) -> tuple[list[int], list[str]]:
    """The layers of one page, and the names of all pages."""
    spans = [layers[start : start + LAYERS_PER_PAGE] for start in range(0, len(layers), LAYERS_PER_PAGE)]
    return spans[min(page, len(spans) - 1)], [f"Layers {span[0]}–{span[-1]}" for span in spans]


def grid_of(stack: Stack, counts: dict[str, int], page: int, painter: Painter) -> Grid:
    numbers, pages = paged(list(stack.layers), page)
    letters = {number: group_letter(i) for i, group in enumerate(stack.alike) for number in group}
    looks: dict[Look, int] = {}
    cells = [
        looks.setdefault(painter.look(role, slot), len(looks)) if (slot := stack.layers[number].get(role)) else -1
        for role in counts
        for number in numbers
    ]
    return Grid(
        layers=numbers,
        letters=[letters[number] for number in numbers] if len(stack.alike) > 1 else [],
        pages=pages,
        rows=[GridRow(role, printable(shorten(role.removesuffix(".weight"), 80)), n) for role, n in counts.items()],
        more_rows=len(stack.gguf_names) - len(counts),
        cells=np.array(cells, np.int32),
        looks=list(looks),
        legend=painter.legend(),
    )


async def layer_grid(
    engine: Engine, model: int, stack: int, page: int, colouring: Literal["type", "shape", "size"]
) -> Grid:
    found, chosen = await described(engine, model), (await layout(engine, model)).stacks[stack]
    fell_back = {key for fallback in found.fallbacks for key in fallback.tensors}
    return grid_of(chosen, found.stacks[stack].roles, page, _HeaderPainter(colouring, chosen, fell_back))


async def grid_tensor(engine: Engine, model: int, stack: int, layer: int, role: str) -> str:
    """Of experts that are stored one by one, the first."""
    return (await layout(engine, model)).stacks[stack].layers[layer][role].keys[0]
