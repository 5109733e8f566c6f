"""A model at a glance, from its header: the first view of the page, and the head of a report."""

from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.arch import kinds, summary
from ggufscope.arch.layers import Layout
from ggufscope.model import Model
from ggufscope.overview import differences, embedding, facts, fallbacks, shares
from ggufscope.overview.differences import StackOverview
from ggufscope.overview.facts import Fact
from ggufscope.overview.fallbacks import Fallback
from ggufscope.overview.shares import Portion

MOST_STACKS = 12


@dataclass(frozen=True)
class Overview:
    kind: kinds.Kind
    purpose: str  # what this kind of file is for
    facts: list[Fact]
    parameters: int
    active_parameters: int | None  # for a mixture of experts
    components: list[Portion]
    label: str | None  # the quant that the file says it is
    quantization: list[str]  # sentences
    types: list[Portion]
    fallbacks: list[Fallback]
    embedding: list[str]  # sentences
    stacks: list[StackOverview]
    more_stacks: int
    outside: list[str]  # the tensors in no layer


async def overview_of(model: Model, layout: Layout) -> Overview:
    kind, stated = kinds.kind_of(model), summary.summarise(model)
    types, components = await shares.by_type(model), await shares.by_component(layout)
    parameters = sum(portion.parameters for portion in types)
    active = shares.active_parameters(model, layout, parameters) if kind == "model" else None
    fell_back = await fallbacks.find(model, types)
    stacks = []
    for stack in layout.stacks[:MOST_STACKS]:
        stacks.append(differences.describe(stack, whole=model.is_whole))
        await jobs.progress("Comparing layers")
    return Overview(
        kind=kind,
        purpose=facts.PURPOSES[kind],
        facts=facts.of(model, kind, layout, stated, parameters, active),
        parameters=parameters,
        active_parameters=active,
        components=components,
        label=fallbacks.label_of(model),
        quantization=fallbacks.sentences(model, types, fell_back),
        types=types,
        fallbacks=fell_back,
        embedding=embedding.sentences(model, layout, stated) if kind == "model" else [],
        stacks=stacks,
        more_stacks=len(layout.stacks) - len(stacks),
        outside=[item.key for item in layout.loose],
    )
