"""Where a model's parameters and bytes are: by type, and by part of the network."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.arch import keys as k
from ggufscope.arch.layers import Layout, Stack
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.tensor_names import DELTA_RATES, Tower, component_of
from ggufscope.model import Model, Tensor

_TENSORS_PER_YIELD = 2048
_MOST_NAMED_LOOSE = 2000  # past this many tensors outside the layers, looking each up would take too long


@dataclass(frozen=True)
class Portion:
    label: str
    tensors: int
    parameters: int
    bytes: int


def components_of(stack: Stack, names: Iterable[str], tower: Tower = "text") -> dict[str, str]:
    """Linear attention keeps its projections under attention's names, beside layers whose Q stands alone."""
    gguf_names = set(stack.gguf_names.values())
    is_mixed = "attn_q" in gguf_names and not gguf_names.isdisjoint(DELTA_RATES)
    linear = ("attn_qkv", "attn_gate", "attn_qkv_gate") if is_mixed else ()
    return {
        role: "state space" if stack.gguf_names[role] in linear else component_of(role, stack.gguf_names[role], tower)
        for role in names
    }


async def _portions(labelled: Iterable[tuple[str, Tensor]]) -> list[Portion]:
    sums: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for count, (label, tensor) in enumerate(labelled):
        found = sums[label]
        found[0] += 1
        found[1] += tensor.size
        found[2] += tensor.bytes
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Counting parameters")
    return sorted((Portion(label, *found) for label, found in sums.items()), key=lambda portion: -portion.parameters)


async def by_type(model: Model) -> list[Portion]:
    return await _portions((tensor.type, tensor) for tensor in model.tensors.values())


async def by_component(layout: Layout) -> list[Portion]:
    def labelled() -> Iterable[tuple[str, Tensor]]:
        for stack in layout.stacks:
            labels: dict[str, str] = {}
            for layer in stack.layers.values():
                if unseen := layer.keys() - labels.keys():
                    labels |= components_of(stack, unseen, stack.tower)
                for role, slot in layer.items():
                    yield from ((labels[role], tensor) for tensor in slot.tensors)
        few = len(layout.loose) <= _MOST_NAMED_LOOSE
        yield from ((component_of(i.key, i.gguf_name if few else None, i.tower), i.tensor) for i in layout.loose)

    return await _portions(labelled())


def active_parameters(model: Model, layout: Layout, parameters: int) -> int | None:
    """All of them, less the routed experts that a token does not use. The embedding counts in full."""
    experts, used = hparams_of(model).count(k.N_EXPERT), hparams_of(model).count(k.N_EXPERT_USED)
    if not isinstance(experts, int) or not isinstance(used, int) or not 0 < used < experts:
        return None
    routed = sum(
        slot.tensors[0].size * len(slot.tensors)
        for stack in layout.stacks
        for layer in stack.layers.values()
        for role, slot in layer.items()
        if component_of(role, stack.gguf_names[role]) == "experts" and "shared" not in role
    )
    return parameters - routed + routed * used // experts if routed else None
