"""By architecture: what llama.cpp's converter does to which tensors, and which it drops or makes itself."""

import re
from collections.abc import Callable
from functools import cache

from ggufscope.compare import transforms as t
from ggufscope.compare.transforms import Context, Transform

_LLAMA = """
    arcee arctic baichuan bailingmoe deci deepseek granite granitehybrid granitemoe internlm2 llada llama llama-embed
    minicpm mistral3 olmo smollm3 xverse
"""
_DELTA = "qwen3next qwen35 qwen35moe"
# (architectures, a pattern for the GGUF's name or that of the fused tensor that it is split from, transform)
_STEPS = [
    (_LLAMA, r"\.attn_[qk]\.(weight|bias)$", t.REORDER),
    ("gemma gemma2 gemma3 gemma-embedding nemotron", r"norm\.weight$", t.ADD_ONE),
    (_DELTA, r"(?<!ssm_)norm\.weight$", t.ADD_ONE),
    ("qwen35 qwen35moe", r"\.(attn_qkv|attn_gate|ssm_(a$|alpha|beta|dt|conv1d|out))", t.TILE_VALUE_HEADS),
    (f"mamba mamba2 jamba granitehybrid {_DELTA}", r"\.ssm_a$", t.NEGATIVE_EXP),
    ("gpt2", r"\.(attn_qkv|attn_output|ffn_up|ffn_down)\.weight$", t.TRANSPOSE),
    ("llama4 gpt-oss", r"\.ffn_(gate_up|down)_exps\.weight$", t.TRANSPOSE),
    ("bloom falcon gptneox", r"\.attn_qkv\.", t.GATHER_QKV),
    ("deepseek2", r"\.attn_k_b\.", t.TRANSPOSE_EACH_HEAD),
    ("bert", r"^position_embd\.", t.DROP_FIRST_POSITIONS),
]
# These keep every value where it is, apart from stacking, splitting and fusing.
_AS_THEY_ARE = """
    apertus cohere2 command-r dots1 ernie4_5 exaone exaone4 gemma3n gemma4 glm4moe hunyuan-dense lfm2 lfm2moe olmo2
    olmoe phi2 phi3 phimoe qwen2 qwen2moe qwen2vl qwen3 qwen3moe qwen3vl seed_oss starcoder2
"""
COVERED = frozenset(" ".join([_AS_THEY_ARE, *(names for names, _, _ in _STEPS)]).split())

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
# How many runs of rows each hold a share of every part. Elsewhere there is one; 0 means that rows alternate.
_GROUPS: dict[tuple[str | None, str], Callable[[Context], int]] = {
    ("internlm2", "attn_qkv"): lambda context: context.kv_heads,
    ("gpt-oss", "ffn_gate_up_exps"): lambda _: 0,
    (None, "attn_kv_b"): lambda context: context.number("heads"),
    (None, "attn_qkvz"): lambda context: t.linear_heads(context)[0],
}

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


@cache
def _steps_of(architecture: str) -> list[tuple[re.Pattern[str], Transform]]:
    return [(re.compile(pattern), step) for names, pattern, step in _STEPS if architecture in names.split()]


def steps_for(architecture: str, name: str, source: str) -> tuple[Transform, ...]:
    """`source` is the checkpoint's name. Meta's and Mistral's own files have wq and wk, in llama.cpp's order."""
    steps = (step for pattern, step in _steps_of(architecture) if pattern.search(name))
    return tuple(step for step in steps if not (step is t.REORDER and source.endswith((".wq.weight", ".wk.weight"))))


def split_for(architecture: str, fused: str, part: int, sizes: list[int]) -> Transform:
    groups = _GROUPS.get((architecture, fused)) or _GROUPS.get((None, fused)) or (lambda _: 1)
    if fused == "attn_qkvz":  # Q and K are equally wide, and so are V and the gate
        query = (sizes[0] - sizes[1]) // 2
        return t.split(fused, [query, query, sizes[1], sizes[1]], slice(3, 4) if part else slice(3), groups)
    return t.split(fused, sizes, slice(part, part + 1), groups)
