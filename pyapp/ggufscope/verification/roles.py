"""For a conversion without a record: what was done to each role, and what llama.cpp needs of Q and K."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ggufscope.arch.tensor_names import layer_number, role_of
from ggufscope.arch.transforms import REORDER
from ggufscope.model import Finding
from ggufscope.text import spans_text
from ggufscope.verification.tensor import Judged

COPIED, UNEXPLAINED = "copied as it is", "no known transform makes it match"


@dataclass(frozen=True)
class Role:
    """The tensors of one role that were converted alike."""

    role: str
    source: str  # the role of its source
    layers: list[int]
    transform: str


def _transform(tensor: Judged) -> str:
    if tensor.cause:
        return UNEXPLAINED
    return ", ".join(tensor.aligned.said) or COPIED


def roles_of(tensors: list[Judged]) -> list[Role]:
    """Of those that were guessed at and have been read."""
    layers: defaultdict[tuple[str, str, str], list[int | None]] = defaultdict(list)
    for each in (each for each in tensors if each.pair.guessing and (each.tally or each.cause)):
        layers[role_of(each.name), role_of(each.pair.other.key), _transform(each)].append(layer_number(each.name))
    return [
        Role(role, source, sorted(number for number in numbers if number is not None), transform)
        for (role, source, transform), numbers in layers.items()
    ]


def _uneven(roles: list[Role]) -> Iterator[Finding]:
    by_name = defaultdict(list)
    for role in (role for role in roles if role.layers and role.transform != UNEXPLAINED):
        by_name[role.role, role.source].append(role)
    for (name, _), ways in by_name.items():
        if len(ways) > 1:
            how = "; ".join(f"{way.transform} in {spans_text(way.layers)}" for way in ways)
            yield Finding("warning", "uneven-transform", f"{name} was not converted alike in all layers: {how}.")


def _rope(roles: list[Role]) -> Iterator[Finding]:
    def reordered(*endings: str) -> set[bool]:
        known = (role for role in roles if role.role.endswith(endings) and role.transform != UNEXPLAINED)
        return {REORDER.name in role.transform for role in known}

    query, key = (reordered(f".attn_{part}.weight", ".attn_qkv.weight") for part in "qk")
    biases, norms = reordered(".attn_q.bias", ".attn_k.bias"), reordered(".attn_q_norm.weight", ".attn_k_norm.weight")
    if len(query) == len(key) == 1 and len(query | key | biases) > 1:
        message = (
            "Of attn_q, attn_k and their biases, only some had their rows reordered. Under any RoPE variant the "
            "dimensions of Q and K then no longer go together. Reorder all of them or none."
        )
        yield Finding("error", "transform", message)
    elif query == key == {True}:
        message = (
            "attn_q and attn_k had their rows reordered, so the architecture needs LLAMA_ROPE_TYPE_NORM, which rotates "
            "neighbouring dimensions. With NEOX or M-RoPE, which pair the two halves of a head as transformers' "
            "rotate_half does, they must be copied as they are."
        )
        more = " attn_q_norm and attn_k_norm were not reordered with them, which they must be." * (False in norms)
        yield Finding("warning", "rope-variant", message + more)
    elif query == key == {False}:
        message = (
            "attn_q and attn_k keep the source's order of rows. If the source pairs the two halves of a head, as "
            "transformers' rotate_half does, the architecture needs LLAMA_ROPE_TYPE_NEOX or M-RoPE. With "
            "LLAMA_ROPE_TYPE_NORM the converter must reorder the rows as it does for Llama, unless the source rotates "
            "neighbouring dimensions too."
        )
        yield Finding("warning", "rope-variant", message)


def role_findings(roles: list[Role]) -> list[Finding]:
    return [*_rope(roles), *_uneven(roles)]
