"""A stack's layers, grouped by structure."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from ggufscope import jobs
from ggufscope.arch.layers import Stack
from ggufscope.arch.tensor_names import DELTA_RATES, module_of
from ggufscope.text import some

MOST_LAYER_GROUPS = 16  # of one stack

# The first that a layer has, in each table, goes into its title.
_MIXERS = {
    **dict.fromkeys(DELTA_RATES, "linear attention"),
    "ssm_in": "state space",
    "time_mix_key": "RWKV",
    "shortconv.conv": "convolution",
    "attn_kv_a_mqa": "latent attention",
    "attn_qkv": "attention",
    "attn_kv": "attention",
    "attn_k": "attention",
    "attn_v": "attention",
    "attn_q": "attention without K, V",
}
_CROSS = {"cross_attn_q": "cross-attention"}
_FEEDERS = {"ffn_down_exps": "experts", "ffn_down": "feed-forward"}


@dataclass(frozen=True, eq=False)
class LayerGroup:
    stack: Stack
    numbers: list[int]
    difference: str = ""  # from the largest layer group that has the same blocks

    @cached_property
    def gguf_names(self) -> set[str | None]:
        return {self.stack.gguf_names[role] for role in self.stack.layers[self.numbers[0]]}

    @property
    def blocks(self) -> str:
        has = self.gguf_names
        found = (next((table[sign] for sign in table if sign in has), None) for table in (_MIXERS, _CROSS, _FEEDERS))
        return " + ".join(filter(None, found))


def _difference(layer_group: LayerGroup, usual: LayerGroup) -> str:
    own, other = (each.stack.layers[each.numbers[0]] for each in (layer_group, usual))
    kinds = {
        "with": [role for role in own if role not in other],
        "without": [role for role in other if role not in own],
        "resized": [role for role in own if role in other and own[role].form != other[role].form],
    }
    for word, roles in kinds.items():
        if roles:
            return f"{word} {some(list(dict.fromkeys(module_of(role).rpartition('.')[2] for role in roles)), 2)}"
    return ""


async def layer_groups_of(stack: Stack) -> tuple[list[LayerGroup], list[int]]:
    """The layer groups in order, and the layers that did not fit in any. Past the limit, shapes stop counting."""
    groups = stack.alike
    if len(groups) > MOST_LAYER_GROUPS:
        by_roles = defaultdict(list)
        for number, layer in stack.layers.items():
            by_roles[frozenset(layer)].append(number)
            await jobs.progress("Folding layers")
        groups = sorted(by_roles.values(), key=len, reverse=True)
    rest = sorted(number for group in groups[MOST_LAYER_GROUPS:] for number in group)
    usual: dict[str, LayerGroup] = {}
    layer_groups = []
    for numbers in groups[:MOST_LAYER_GROUPS]:
        layer_group = LayerGroup(stack, numbers)
        layer_groups.append(
            replace(layer_group, difference=_difference(layer_group, usual.setdefault(layer_group.blocks, layer_group)))
        )
    return sorted(layer_groups, key=lambda layer_group: layer_group.numbers[0]), rest


def in_turns(layer_groups: list[LayerGroup]) -> list[list[LayerGroup]]:
    """Stretches that follow one another. The layer groups within one interleave."""
    stretches: list[list[LayerGroup]] = []
    for layer_group in layer_groups:
        if stretches and layer_group.numbers[0] < max(other.numbers[-1] for other in stretches[-1]):
            stretches[-1].append(layer_group)
        else:
            stretches.append([layer_group])
    return stretches
