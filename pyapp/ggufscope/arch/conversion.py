"""What llama.cpp's converter does to tensors: the steps that records list, and what it does for any architecture."""

import re
from dataclasses import dataclass

from ggufscope.arch import keys as k
from ggufscope.arch import transforms as t
from ggufscope.arch.record import Architecture
from ggufscope.arch.transforms import Context, Transform


@dataclass(frozen=True)
class Step:
    pattern: str  # for the GGUF's name, or that of the fused tensor that it is split from
    transform: Transform


def add_one(pattern: str = r"norm\.weight$") -> Step:
    return Step(pattern, t.ADD_ONE)


def transpose(pattern: str) -> Step:
    return Step(pattern, t.TRANSPOSE)


PERMUTE_QK = Step(r"\.attn_[qk]\.(weight|bias)$", t.REORDER)
GATHER_QKV = Step(r"\.attn_qkv\.", t.GATHER_QKV)
NEGATIVE_EXP = Step(r"\.ssm_a$", t.NEGATIVE_EXP)
TILE_VALUE_HEADS = Step(r"\.(attn_qkv|attn_gate|ssm_(a$|alpha|beta|dt|conv1d|out))", t.TILE_VALUE_HEADS)
TRANSPOSE_EXPERTS = transpose(r"\.ffn_(gate_up|down)_exps\.weight$")
TRANSPOSE_K_B = Step(r"\.attn_k_b\.", t.TRANSPOSE_EACH_HEAD)
DROP_FIRST_POSITIONS = Step(r"^position_embd\.", t.DROP_FIRST_POSITIONS)

# A fused tensor, and its parts in order.
FUSED = {
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
    "attn_kv_b": ("attn_k_b", "attn_v_b"),
    "attn_qkvz": ("attn_qkv", "attn_gate"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    "ffn_gate_up": ("ffn_gate", "ffn_up"),
    "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
    "ffn_gate_up_shexp": ("ffn_gate_shexp", "ffn_up_shexp"),
}
_INTERLEAVED: dict[str, int | str] = {"attn_kv_b": k.N_HEAD, "attn_qkvz": k.N_GROUP}  # as in a record

# A pattern for a checkpoint's tensors that a GGUF does without: why.
DROPPED = {
    r"\.(inv_freq|masked_bias|position_ids|token_type_ids)$|\.(attn|attention)\.bias$": "a buffer that is not trained",
    r"(^|\.)(pooler|cls\.predictions|cls\.seq_relationship|vocab_\w+|lm_head\.(dense|layer_norm|bias|decoder))\b": (
        "a head for pretraining"
    ),
    r"(^|\.)(mtp|mtp_\w+)\.": "predicts further tokens",
    r"\.act_fn\.(alpha_[np]|beta|eps)$": "kept in the metadata",
}
MADE = re.compile(r"(^|\.)rope_(freqs|factors_long|factors_short)\.weight$")  # from the configuration


def transforms_for(architecture: Architecture | None, name: str, source: str = "") -> tuple[Transform, ...]:
    """`source` is the checkpoint's name. Meta's and Mistral's own files have wq and wk, in llama.cpp's order.

    Only experts that are a bare parameter are transposed: MLX and quantizers make linear layers of them.
    """
    steps = (step for step in (architecture and architecture.conversion) or () if re.search(step.pattern, name))
    needless = PERMUTE_QK if source.endswith((".wq.weight", ".wk.weight")) else None
    needless = TRANSPOSE_EXPERTS if source.endswith("_proj.weight") else needless
    return tuple(step.transform for step in steps if step is not needless)


def split_for(architecture: Architecture | None, fused: str, part: int, sizes: list[int]) -> Transform:
    runs = {**_INTERLEAVED, **(architecture.interleaved if architecture else {})}.get(fused, 1)

    def groups(context: Context) -> int:
        return runs if isinstance(runs, int) else context.number(runs)

    if fused == "attn_qkvz":  # Q and K are equally wide, and so are V and the gate
        query = (sizes[0] - sizes[1]) // 2
        return t.split(fused, [query, query, sizes[1], sizes[1]], slice(3, 4) if part else slice(3), groups)
    return t.split(fused, sizes, slice(part, part + 1), groups)
