"""Where the attention heads lie along a matrix."""

import re
from dataclasses import dataclass
from typing import Literal

from ggufscope.arch import keys as k
from ggufscope.arch.conversion import transforms_for
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.tensor_names import layer_number
from ggufscope.arch.transforms import TRANSPOSE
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
    layer = layer_number(tensor.name)
    if layout is None or layer is None or len(tensor.shape) != 2 or _ANOTHER_TOWER.search(tensor.name):
        return []

    hparams = hparams_of(model)
    query = hparams.number(k.N_HEAD, layer)
    shared = hparams.number(k.N_HEAD_KV, layer) or query
    counts = [(label, query if label in "QO" else shared) for label in layout]
    name = "blk.0.attn_output.weight" if layout == "O" else f"blk.0.attn_{layout.lower()}.weight"
    transposed = model.format == "safetensors" and TRANSPOSE in transforms_for(hparams.architecture, name)
    axis: Literal["rows", "cols"] = "cols" if (layout == "O") != transposed else "rows"
    size, remainder = divmod(getattr(tensor, axis), sum(count for _, count in counts) or 1)
    usual = hparams.number(k.N_EMBD_HEAD_K, layer) or hparams.number(k.N_EMBD) // (query or 1)
    if not query or not size or remainder or (layout == "QKV" and size != usual):
        return []
    heads, start = [], 0
    for label, count in counts:
        heads.append(Heads(axis, label if layout == "QKV" else "head", start, size, count))
        start += size * count
    return heads
