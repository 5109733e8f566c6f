"""The Overview view."""

from dataclasses import dataclass

from ggufscope.arch import layers
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.formats.ollama import companion_paths
from ggufscope.model import Model
from ggufscope.overview import Overview, ollama
from ggufscope.overview.facts import Fact
from ggufscope.overview.fallbacks import Fallback
from ggufscope.overview.shares import Portion
from ggufscope.text import count_text, listed, printable, shape_text, shorten, spans_text

_MOST_OUTSIDE, _MOST_ROWS, _MOST_SETTINGS, _LONGEST_TEMPLATE = 24, 16, 100, 50_000


@dataclass(frozen=True)
class Slice:
    label: str
    colour: str
    tensors: int
    parameters: str
    share: float  # of all parameters
    bytes: int


@dataclass(frozen=True)
class FallbackRow:
    type: str
    colour: str
    wanted: str
    count: int
    which: str


@dataclass(frozen=True)
class GroupRow:
    letter: str
    layers: str
    count: int
    tensors: int


@dataclass(frozen=True)
class StackInfo:
    title: str
    prefix: str
    layers: int
    groups: list[GroupRow]
    differences: list[str]


@dataclass(frozen=True)
class OutsideRow:
    tensor: str
    label: str
    shape: str
    type: str
    colour: str
    bytes: int


@dataclass(frozen=True)
class CompanionRow:
    name: str
    role: str
    bytes: int
    path: str | None  # None if it is missing
    link: str | None


@dataclass(frozen=True)
class OllamaInfo:
    prompting: str
    settings: list[Fact]
    template: str | None
    companions: list[CompanionRow]


@dataclass(frozen=True)
class OverviewInfo:
    title: str
    kind: str
    purpose: str
    facts: list[Fact]
    components: list[Slice]
    quantization: list[str]
    types: list[Slice]
    fallbacks: list[FallbackRow]
    embedding: list[str]
    stacks: list[StackInfo]
    more_stacks: int
    outside: list[OutsideRow]
    outside_count: int
    ollama: OllamaInfo | None


async def layout(engine: Engine, model: int) -> layers.Layout:
    return await hosted(engine, model).layout()


async def described(engine: Engine, model: int) -> Overview:
    return await hosted(engine, model).overview()


def group_letter(index: int) -> str:
    return chr(ord("A") + index) if index < 26 else "…"


def _fallback_row(fallback: Fallback) -> FallbackRow:
    names = dict.fromkeys(printable(split_layer(key)[1]).removesuffix(".weight") for key in fallback.tensors)
    numbers = sorted({number for key in fallback.tensors if (number := layer_number(key)) is not None})
    where = f" in layer{'s' * (len(numbers) > 1)} {spans_text(numbers, 16)}" if numbers else ""
    which = listed(list(names)) + where
    return FallbackRow(fallback.type, colours.of_type(fallback.type), fallback.wanted, len(fallback.tensors), which)


def _ollama(model: Model) -> OllamaInfo | None:
    if not (modelfile := model.ollama):
        return None
    paths, companions = companion_paths(model), []
    for each in modelfile.companions[:_MOST_ROWS]:
        path = paths.get(each.name)
        companions.append(
            CompanionRow(each.name, each.role, each.bytes, path, path and model.location.folder.link(path))
        )
    settings = [
        Fact(printable(shorten(name, 60)), printable(shorten(value, 2000)))
        for name, value in ollama.settings(modelfile)[:_MOST_SETTINGS]
    ]
    lines = shorten(modelfile.template or "", _LONGEST_TEMPLATE).expandtabs(4).splitlines()
    return OllamaInfo(ollama.prompting(model).sentence, settings, "\n".join(map(printable, lines)) or None, companions)


async def overview(engine: Engine, model: int) -> OverviewInfo:
    opened, found = engine.model(model).unpacked, await described(engine, model)

    def sliced(portion: Portion, colour: str) -> Slice:
        share = portion.parameters / (found.parameters or 1)
        return Slice(
            printable(portion.label), colour, portion.tensors, count_text(portion.parameters), share, portion.bytes
        )

    def outside(key: str) -> OutsideRow:
        tensor = opened.tensors[key]
        return OutsideRow(
            key, printable(key), shape_text(tensor.shape), tensor.type, colours.of_type(tensor.type), tensor.bytes
        )

    name = opened.get("general.name")
    return OverviewInfo(
        title=printable(shorten(name if isinstance(name, str) and name.strip() else opened.name, 200)),
        kind=found.kind,
        purpose=found.purpose,
        facts=found.facts,
        components=[sliced(portion, colours.COMPONENTS[portion.label]) for portion in found.components],
        quantization=found.quantization,
        types=[sliced(portion, colours.of_type(portion.label)) for portion in found.types[:_MOST_ROWS]],
        fallbacks=list(map(_fallback_row, found.fallbacks[:_MOST_ROWS])),
        embedding=found.embedding,
        stacks=[
            StackInfo(
                stack.title,
                printable(shorten(stack.prefix, 120)),
                stack.layers,
                [
                    GroupRow(group_letter(i), spans_text(group.layers, 24), len(group.layers), group.tensors)
                    for i, group in enumerate(stack.groups)
                ],
                stack.differences,
            )
            for stack in found.stacks
        ],
        more_stacks=found.more_stacks,
        outside=list(map(outside, found.outside[:_MOST_OUTSIDE])),
        outside_count=len(found.outside),
        ollama=_ollama(opened),
    )
