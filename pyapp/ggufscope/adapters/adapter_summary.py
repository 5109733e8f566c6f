"""A LoRA adapter in a few sentences, with a row for each target."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ggufscope.adapters.adapter import Adapter, Target, short_name
from ggufscope.adapters.lora_scaling import is_rank_stabilized
from ggufscope.adapters.sentences import layers_text, with_missing_parts
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.model import Model
from ggufscope.text import listed, plural, printable, shape_text, shorten


@dataclass(frozen=True)
class TargetRow:
    name: str
    label: str
    rank: int
    alpha: float | None
    scale: float | None
    shape: str
    size: int | None  # None if it cannot be drawn


@dataclass(frozen=True)
class AdapterSummary:
    sentences: list[str]
    targets: list[TargetRow]


def _range_text(numbers: Iterable[float]) -> str:
    texts = list(dict.fromkeys(f"{number:.4g}" for number in sorted(numbers)))
    return texts[0] if len(texts) == 1 else f"{texts[0]} {'or' if len(texts) == 2 else 'to'} {texts[-1]}"


def _about_scales(model: Model, targets: list[Target]) -> Iterator[str]:
    def which(count: int) -> str:
        return "" if count == len(targets) else f" for {plural(count, 'target')}"

    scalings = [target.scaling for target in targets]
    yield f"Rank {_range_text(each.rank for each in scalings)}."
    if stated := [(each.alpha, each.scale) for each in scalings if each.alpha is not None and each.scale is not None]:
        alphas, scales = (_range_text(column) for column in zip(*stated, strict=True))
        how = " (rsLoRA: alpha / √rank)" * is_rank_stabilized(model)
        yield f"Alpha is {alphas}{which(len(stated))}, which scales B·A by {scales}{how}."
    if plain := sum(each.alpha is None and each.scale is not None for each in scalings):
        yield f"No alpha is stated{which(plain)}, so B·A is drawn as it is."
    for caveat, count in Counter(each.caveat for each in scalings if each.caveat and each.experts).items():
        yield f"The scale is not known{which(count)}. {caveat}"


def _about_adapter(model: Model, adapter: Adapter) -> Iterator[str]:
    if targets := list(adapter.targets.values()):
        yield " ".join(_about_scales(model, targets))
        names = (split_layer(short_name(name))[1].removesuffix(".weight") for name in adapter.targets)
        kinds = listed([shorten(kind, 60) for kind in dict.fromkeys(names)], most=10)
        layers = {number for name in adapter.targets if (number := layer_number(name)) is not None}
        yield f"{plural(len(targets), 'target')}: {kinds}{f', in {layers_text(layers)}' if layers else ''}."
    else:
        yield "No pair of LoRA matrices was found, such as NAME.lora_a and NAME.lora_b."
    if problems := [target.problem for target in targets if target.problem]:
        yield f"{len(problems):,} of {plural(len(targets), 'target')} cannot be drawn. {problems[0]}"
    yield from adapter.caveats


def _target_row(target: Target) -> TargetRow:
    name, scaling, matrix = target.pair.name, target.scaling, target.change.matrix
    shape, size = ("not drawn", None) if target.problem else (shape_text(matrix.shape), matrix.size)
    return TargetRow(name, printable(short_name(name)), scaling.rank, scaling.alpha, scaling.scale, shape, size)


def adapter_summary(model: Model, adapter: Adapter) -> AdapterSummary:
    return AdapterSummary(
        with_missing_parts(model, _about_adapter(model, adapter)), list(map(_target_row, adapter.targets.values()))
    )
