"""What a tensor's name says: its layer, and its role there. Names from either ecosystem are understood."""

import re
from collections.abc import Iterable

_LAYER = re.compile(r"(?:^|\.)\d{1,9}(?=\.|$)", re.ASCII)
_EMBEDDINGS = tuple(
    f".{module}.weight"
    for module in (
        *("token_embd", "embed_tokens", "wte", "word_embeddings", "tok_embeddings", "embed_in", "token_embedding"),
        *(
            "shared",
            "backbone.embedding",
            "backbone.embeddings",
            "rwkv.embeddings",
            "model.embedding",
            "model.embeddings",
        ),
    )
)
_OUTPUT = re.compile(r"^(?:output|head)\.weight$|(?:^|\.)(?:lm_head|embed_out|output_layer)\.weight$")
# The first that matches decides.
_COMPONENTS = [
    (label, re.compile(pattern, re.IGNORECASE))
    for label, pattern in {
        "norm": r"norm|(^|[._])ln([._0-9]|$)",
        "embedding": r"emb(d|ed)|(^|\.)(wte|wpe|shared)\.",
        "router": r"gate_inp|router|(mlp|moe)\.gate\.|exp_probs",
        "experts": r"_exps|_shexp|expert",
        "state space": r"ssm|mamba|mixer|time_mix|linear_attn|shortconv",
        "attention": r"attn|attention",
        "feed-forward": r"ffn|mlp|feed_forward|dense|channel_mix|(^|\.)fc[0-9]",
    }.items()
]


def split_layer(name: str) -> tuple[str, str]:
    """`blk.4.attn_q.weight` gives ("blk.4", "attn_q.weight"). Outside any layer, the first is empty."""
    match = _LAYER.search(name)
    if not match or match.end() == len(name):
        return "", name
    return name[: match.end()], name[match.end() + 1 :]


def is_token_embedding(name: str) -> bool:
    return f".{name}".endswith(_EMBEDDINGS)


def is_output(name: str) -> bool:
    return name.endswith(("output.weight", "head.weight", "out.weight", "layer.weight")) and bool(_OUTPUT.search(name))


def layer_number(name: str) -> int | None:
    layer = split_layer(name)[0]
    return int(layer.rpartition(".")[2]) if layer else None


def role(name: str) -> str:
    """What tensors in different layers, and of different experts, have in common."""
    return _LAYER.sub(lambda match: ".*" if match[0].startswith(".") else "*", name)


def in_other_layers(name: str, names: Iterable[str]) -> list[str]:
    """The tensors that differ from this one in their layer alone, itself included, in order of layer."""
    layer, rest = split_layer(name)
    stack = layer.rstrip("0123456789")
    alike = (other for other in names if other.endswith(rest) and split_layer(other)[1] == rest)
    peers = [other for other in alike if layer and (own := split_layer(other)[0]) and own.rstrip("0123456789") == stack]
    return sorted(peers, key=lambda other: layer_number(other) or 0)


def component(name: str) -> str:
    """The broad part of a network that a tensor belongs to."""
    if is_output(name):
        return "output"
    return next((label for label, pattern in _COMPONENTS if pattern.search(name)), "other")
