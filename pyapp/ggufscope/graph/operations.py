"""What the module of each GGUF name does to its input."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

# How the width of the result follows from the weight:
#   matrix: its rows   exit: likewise, back into the residual stream   table: its last axis   same: as the input
Rule = Literal["matrix", "exit", "table", "same", "unknown"]


@dataclass(frozen=True)
class Operation:
    title: str
    rule: Rule


# The first that matches a whole GGUF name decides.
_OPERATIONS: list[tuple[str, str, Rule]] = [
    (r"attn_(q|kv)_a_norm", "Norm", "table"),
    (r".*norm(_\d|_exps)?|time_mix_ln", "Norm", "same"),
    (r"token_embd", "Embedding", "table"),
    (r"per_layer_token_embd", "Per-layer embedding", "table"),
    (r"position_embd", "Positions", "table"),
    (r"token_types", "Token types", "table"),
    (r"class_embd", "Class token", "unknown"),
    (r"(cross_)?attn_q", "Query", "matrix"),
    (r"(cross_)?attn_k|(time|channel)_mix_key", "Key", "matrix"),
    (r"(cross_)?attn_v|time_mix_value", "Value", "matrix"),
    (r"attn_qkv", "Fused Q, K, V", "matrix"),
    (r"attn_qkv_gate", "Fused Q, K, V, gate", "matrix"),
    (r"attn_kv", "Key and value", "matrix"),
    (r"attn_output_a", "Compress by group", "unknown"),
    (r"attn_q_a", "Compress Q", "matrix"),
    (r"attn_q_b", "Expand Q", "matrix"),
    (r"attn_kv_a_mqa", "Compress K, V", "matrix"),
    (r"attn_kv_b", "Expand K, V", "matrix"),
    (r"attn_k_b", "Absorb K", "unknown"),
    (r"attn_v_b", "Expand V", "unknown"),
    (r"(cross_)?attn_output(_b)?|ssm_out|time_mix_output|shortconv.out_proj|proj", "Project", "exit"),
    (r"ffn_gate_inp", "Router", "matrix"),
    (r"ffn_gate_up_exps", "Expert gate, up", "matrix"),
    (r"ffn_gate_exps", "Expert gate", "matrix"),
    (r"ffn_up_exps", "Expert up", "matrix"),
    (r"ffn_down_exps", "Expert down", "exit"),
    (r"ffn_gate_shexp", "Shared gate", "matrix"),
    (r"ffn_up_shexp", "Shared up", "matrix"),
    (r"ffn_down_shexp", "Shared down", "exit"),
    (r"ffn_up(_1)?", "Up", "matrix"),
    (r"ffn_down(_1)?|channel_mix_value", "Down", "exit"),
    (r".*_gate(_1|_inp_shexp)?", "Gate", "matrix"),
    (r".*_receptance", "Receptance", "matrix"),
    (r"ssm_conv1d.*|shortconv.conv|conv_dw", "Convolution", "unknown"),
    (r"ssm_dt", "Step size", "matrix"),
    (r"ls[12]|layer_output_scale", "Scale", "same"),
    (r"cls", "Pooler", "matrix"),
    (r"cls.output", "Classifier", "matrix"),
]


@cache
def operation_of(gguf_name: str) -> Operation:
    found = (Operation(title, rule) for pattern, title, rule in _OPERATIONS if re.fullmatch(pattern, gguf_name))
    return next(found, Operation("Linear", "matrix"))
