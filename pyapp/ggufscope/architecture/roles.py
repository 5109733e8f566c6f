"""What a tensor's name says: its layer, and its role there. Names from either ecosystem are understood."""

import re

_LAYER = re.compile(r"(?:^|\.)\d{1,9}(?=\.|$)", re.ASCII)
_EMBEDDING = re.compile(
    r"(?:^|\.)(?:token_embd|embed_tokens|wte|word_embeddings|tok_embeddings|embed_in|token_embedding|shared)\.weight$"
)
_OUTPUT = re.compile(r"^output\.weight$|(?:^|\.)(?:lm_head|embed_out)\.weight$")


def split_layer(name: str) -> tuple[str, str]:
    """`blk.4.attn_q.weight` gives ("blk.4", "attn_q.weight"). Outside any layer, the first is empty."""
    match = _LAYER.search(name)
    if not match or match.end() == len(name):
        return "", name
    return name[: match.end()], name[match.end() + 1 :]


def is_token_embedding(name: str) -> bool:
    return name.endswith(".weight") and bool(_EMBEDDING.search(name))


def is_output(name: str) -> bool:
    return name.endswith(("output.weight", "head.weight", "out.weight")) and bool(_OUTPUT.search(name))
