"""The notation for a projector's tensors: that of `arch.parts`, with prefixes that nest.

A part lists tensors, each as a name and its sizes in ggml's order; without sizes, any shape will do. A name gets
`.weight` unless it ends in a dot or in `.bias`. After it, `?` makes it optional, and `!` marks one that the design has
though the loader does not ask for it. A size is a formula of numbers and words, or `_` for any. A word that no key
gives is the file's choice: the first tensor that has it as a whole size sets it, within that layer or outside all.

A condition holds if each of its terms does: a formula that is not zero, two formulas around `=` or `<`, or `@name` if
the file has a tensor under that name; or any of these after a `!` if it does not hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from ggufscope.arch.parts import each

Need = Literal["required", "wanted", "optional"]
_NEEDS: dict[str, Need] = {"?": "optional", "!": "wanted"}
# Counts of layers that no key gives: from the first to the last that the file has; only those that it has.
AS_STORED, WHERE_STORED = "as stored", "where stored"


@dataclass(frozen=True)
class Group:
    items: Sequence[Item]
    prefix: str = ""
    condition: str = ""
    count: str = ""  # of its layers
    first: int = 0  # the first layer's number


Item = str | Group


class Entry(NamedTuple):
    name: str
    need: Need
    sizes: list[str]


@cache
def entries(part: str) -> list[Entry]:
    found = []
    for written, *sizes in (entry.split() for entry in part.split(",")):
        name = written.rstrip("?!")
        name = name.rstrip(".") if name.endswith((".", ".bias")) else f"{name}.weight"
        found.append(Entry(name, _NEEDS.get(written[-1], "required"), sizes))
    return found


def conditions(items: Sequence[Item]) -> set[str]:
    groups = [item for item in items if isinstance(item, Group)]
    return {group.condition for group in groups}.union(*(conditions(group.items) for group in groups))


def joined(*items: Item) -> Group:
    return Group(items)


def under(prefix: str, *items: Item) -> Group:
    return Group(items, f"{prefix}.")


def when(condition: str, *items: Item) -> Group:
    return Group(items, condition=condition)


def either(condition: str, then: Item, otherwise: Item) -> Group:
    return joined(when(condition, then), when(f"!{condition}", otherwise))


def layers(prefix: str, count: str, *items: Item, first: int = 0) -> Group:
    """The layer's number follows the prefix at once, and is the word `index` inside."""
    return Group(items, prefix, count=count, first=first)


def unsized(names: str) -> str:
    return each(names, "")


def _with_biases(part: str, is_optional: bool) -> str:
    biases = []
    for written, *sizes in (entry.split() for entry in part.split(",")):
        bias = f"{written.rstrip('?!')}.bias{'?' * is_optional}"
        biases.append(f"{written} {' '.join(sizes)}, {bias} {''.join(sizes[-1:])}")
    return ", ".join(biases)


def biased(part: str) -> str:
    """Each with a bias as long as its last size."""
    return _with_biases(part, is_optional=False)


def biasable(part: str) -> str:
    return _with_biases(part, is_optional=True)


def with_biases(names: str) -> str:
    return biased(unsized(names))


def mlp(up: str, down: str, inputs: str, outputs: str = "n_out", hidden: str = "n_hidden") -> str:
    return f"{up} {inputs} {hidden}, {down} {hidden} {outputs}"


# The parts of a transformer's layer
QKV = "attn_q n_embd n_embd_q, attn_k n_embd n_embd_kv, attn_v n_embd n_embd_kv"
FUSED_QKV = "attn_qkv n_embd n_embd_q+2*n_embd_kv"
ATTN_OUT = "attn_out n_embd_q n_embd"
ANY_QKV = either("@attn_qkv", biasable(FUSED_QKV), biasable(QKV))
UNGATED = mlp("ffn_up", "ffn_down", "n_embd", "n_embd", "n_inner")
FFN, GATED = biasable(f"{UNGATED}, ffn_gate? n_embd n_inner"), biasable(f"{UNGATED}, ffn_gate! n_embd n_inner")
NORMS = biasable(each("ln1! ln2!"))
EXTRAS = unsized("ls1? ls2? attn_q_norm? attn_k_norm? attn_post_norm? ffn_post_norm?")


def transformer(prefix: str, qkv: Item = ANY_QKV, ffn: Item = FFN, *more: Item) -> Group:
    stack = layers("blk.", "n_layer", NORMS, qkv, biasable(ATTN_OUT), ffn, EXTRAS, *more)
    return under(prefix, biasable(each("pre_ln? post_ln?")), stack)


def names_of_layers(prefix: str, *more: Item) -> Group:
    """The layers that the loader looks for in most types, where their shapes are not known."""
    qkv = either("@attn_qkv", "attn_qkv!", unsized("attn_q! attn_k! attn_v!"))
    return layers(f"{prefix}.blk.", "n_layer", unsized("attn_out ffn_up ffn_down ffn_gate? ln1? ln2?"), qkv, *more)


def query_former(inputs: str) -> str:
    """One layer, whose queries attend to each other and then to the encoder's output."""
    square = each("self_attn_q self_attn_k self_attn_v self_attn_out cross_attn_q cross_attn_out", "n_embd n_embd")
    crossing = each("cross_attn_k cross_attn_v", f"{inputs} n_embd")
    return biased(f"{square}, {crossing}, {each('self_attn_norm cross_attn_norm ffn_norm')}, {UNGATED}")
