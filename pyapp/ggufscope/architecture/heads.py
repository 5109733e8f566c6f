"""Where the attention heads lie along a matrix."""

import re
from dataclasses import dataclass
from typing import Literal

from ggufscope.architecture import roles
from ggufscope.architecture.summary import architecture, hyperparameter
from ggufscope.model import Model, Tensor

# The end of a name: what its heads are, in order. Fused matrices that interleave their heads are left out.
_LAYOUTS = {
    r"(attn_q|attn_q_b|q_proj|q_b_proj|wq|self\.query|q_lin|Attention\.q)": "Q",
    r"(attn_k|k_proj|wk|self\.key|k_lin|Attention\.k)": "K",
    r"(attn_v|v_proj|wv|self\.value|v_lin|Attention\.v)": "V",
    r"(attn_qkv|qkv_proj|attn\.c_attn)": "QKV",
    r"(attn_output|o_proj|attention\.wo|attn\.(out|c)_proj|attention\.output\.dense|out_lin|Attention\.o)": "O",
}
_ANOTHER_TOWER = re.compile(r"vision|visual|audio|linear_attn|^[va]\.")  # has head counts of its own


@dataclass(frozen=True)
class Heads:
    """`count` heads of `size` rows or columns each."""

    axis: Literal["rows", "cols"]
    label: str
    start: int
    size: int
    count: int


def heads_of(model: Model, tensor: Tensor) -> list[Heads]:
    layout = next((kind for end, kind in _LAYOUTS.items() if re.search(rf"{end}\.weight$", tensor.name)), None)
    layer = roles.layer_number(tensor.name)
    if layout is None or layer is None or len(tensor.shape) != 2 or _ANOTHER_TOWER.search(tensor.name):
        return []

    def number(field: str) -> int:
        value = hyperparameter(model, field)
        if isinstance(value, list):
            value = value[layer] if layer < len(value) else None
        return max(value or 0, 0)

    query = number("heads")
    shared = number("kv_heads") or query
    counts = [(label, query if label in "QO" else shared) for label in layout]
    transposed = model.format == "safetensors" and architecture(model) == "gpt2"  # its Conv1D matrices
    axis: Literal["rows", "cols"] = "cols" if (layout == "O") != transposed else "rows"
    size, remainder = divmod(getattr(tensor, axis), sum(count for _, count in counts) or 1)
    if (
        not query
        or not size
        or remainder
        or (layout == "QKV" and size != (number("key_length") or number("hidden") // query))
    ):
        return []
    heads, start = [], 0
    for label, count in counts:
        heads.append(Heads(axis, label if layout == "QKV" else "head", start, size, count))
        start += size * count
    return heads
