"""The tensors that llama.cpp loads for each architecture. As of build 9222.

A part lists tensors, each as a name and its sizes in ggml's order. A name without a dot is a `.weight`, one that ends
in a dot has no suffix, and `?` makes it optional. A size is a product of numbers and of the symbols in `expected`;
`_` is any size. A part applies if each symbol of its condition is non-zero, or zero after a `!`.
"""

from dataclasses import dataclass

Parts = list[tuple[str, str]]  # each with its condition first


@dataclass(frozen=True)
class Blueprint:
    outside: Parts
    layer: Parts
    complete: bool = True  # whether any other tensor is one too many


def _when(condition: str, *items: str | Parts) -> Parts:
    parts = (part for item in items for part in ([("", item)] if isinstance(item, str) else item))
    return [(f"{condition} {own}", part) for own, part in parts]


def _plan(outside: str | Parts, *layer: str | Parts) -> Blueprint:
    return Blueprint(_when("", "token_embd E _", outside), _when("", *layer))


def _attention(q: str = "Q", out: str = "Q") -> Parts:
    """Where `out` is E, the heads together must be as wide as the model."""
    split = f"attn_q E {q}, attn_k E K, attn_v E V, attn_q.bias? {q}, attn_k.bias? K, attn_v.bias? V"
    fused = f"attn_qkv E {q}+K+V, attn_qkv.bias? {q}+K+V"
    return [("!fused_qkv", split), ("fused_qkv", fused), ("", f"attn_output {out} E")]


def _gated(suffix: str, size: str, more: str = "") -> str:
    return f"ffn_gate{suffix} E {size} {more}, ffn_up{suffix} E {size} {more}, ffn_down{suffix} {size} E {more}"


_TIED, _OUTPUT, _UNTIED = "output_norm E", "output_norm E, output? E _", "output_norm E, output E _"
_NORMS, _POST_NORMS = "attn_norm E, ffn_norm E", "post_attention_norm E, post_ffw_norm E"
_BIASED_NORMS = f"{_NORMS}, attn_norm.bias E, ffn_norm.bias E"
_QK_NORMS, _DENSE = "attn_q_norm D, attn_k_norm D", _gated("", "F")
_PLAIN_FFN = "ffn_up E F, ffn_up.bias F, ffn_down F E, ffn_down.bias E"
_FUSED_FFN = "ffn_up E 2*F, ffn_down F E"
_EXPERTS = f"ffn_gate_inp E X, {_gated('_exps', 'FX', 'X')}"
_WIDE_EXPERTS = f"ffn_gate_inp E X, {_gated('_exps', 'F', 'X')}"
_FUSABLE_EXPERTS = [
    ("!fused_experts", _EXPERTS),
    ("fused_experts", "ffn_gate_inp E X, ffn_gate_up_exps E 2*FX X, ffn_down_exps FX E X"),
]
_GATED_SHARED = f"ffn_gate_inp_shexp E, {_gated('_shexp', 'FS')}"
_LONG_ROPE = "rope_factors_long? HALF_R, rope_factors_short? HALF_R"
_CLASSIFIER = "cls.output.weight? E _"
_ROPED = f"{_OUTPUT}, rope_freqs? HALF_R"
_GPT2_LAYER = _when(
    "", _BIASED_NORMS, "attn_qkv E Q+K+V, attn_qkv.bias Q+K+V, attn_output E E, attn_output.bias E", _PLAIN_FFN
)
_LLAMA = _plan(
    f"{_ROPED}, {_LONG_ROPE}",
    f"{_NORMS}, attn_output.bias? E",
    _attention(),
    _when("!X", f"{_DENSE}, ffn_gate.bias? F, ffn_up.bias? F, ffn_down.bias? E"),
    _when("X", "ffn_gate_inp E X, ffn_gate_exps? E F X, ffn_up_exps E F X, ffn_down_exps F E X"),
    _when("X states_shared", _gated("_shexp", "FS")),
)
_QWEN35 = (
    "attn_norm E, post_attention_norm E",
    _when("full_attention", _attention("2*Q"), _QK_NORMS),
    _when(
        "!full_attention",
        "attn_qkv E 2*S*G+S*T, attn_gate E S*T, ssm_conv1d W 2*S*G+S*T, ssm_dt.bias T, ssm_a. T",
        "ssm_beta E T, ssm_alpha E T, ssm_norm S, ssm_out S*T E",
    ),
)
_LFM2 = (
    _NORMS,
    _when("HK", _attention(out="E"), _QK_NORMS),
    _when("!HK", "shortconv.conv.weight L_CACHE E, shortconv.in_proj.weight E 3*E, shortconv.out_proj.weight E E"),
)
_LFM2_ENDS = "token_embd_norm E, output? E _, dense_2? E _, dense_2.bias? _"

_ROWS = {
    "llama llama-embed mistral3 granite granitemoe minicpm": _LLAMA,
    "qwen2 qwen2vl": _plan(f"{_OUTPUT}, output.bias? _", _NORMS, _attention(out="E"), _DENSE),
    "qwen2moe": _plan(_UNTIED, _NORMS, _attention(out="E"), _EXPERTS, _GATED_SHARED),
    "qwen3 qwen3vl": _plan(f"{_OUTPUT}, {_CLASSIFIER}", _NORMS, _attention(), _QK_NORMS, _DENSE),
    "qwen3moe qwen3vlmoe": _plan(_OUTPUT, _NORMS, _attention(), _QK_NORMS, _EXPERTS),
    "qwen35": _plan(_OUTPUT, *_QWEN35, _DENSE),
    "qwen35moe": _plan(_OUTPUT, *_QWEN35, _FUSABLE_EXPERTS, _GATED_SHARED),
    "smollm3": _plan(_OUTPUT, _NORMS, _attention(), _DENSE),
    "gemma": _plan(_TIED, _NORMS, _attention(), _DENSE),
    "gemma2": _plan(_TIED, _NORMS, _POST_NORMS, _attention(), _DENSE),
    "gemma3": _plan(f"{_OUTPUT}, dense_2? E _, dense_3? _ E", _NORMS, _POST_NORMS, _attention(), _QK_NORMS, _DENSE),
    "gemma4": _plan(
        [
            ("", f"{_OUTPUT}, rope_freqs _"),
            ("P", "per_layer_token_embd P*L _, per_layer_model_proj E P*L, per_layer_proj_norm P"),
        ],
        f"{_NORMS}, {_POST_NORMS}, {_DENSE}, layer_output_scale? 1",
        "attn_q E Q, attn_q_norm D, attn_v? E V, attn_output Q E",
        _when("own_kv", "attn_k E K, attn_k_norm D"),
        _when("!own_kv", "attn_k? E K, attn_k_norm? D"),
        _when("router", _FUSABLE_EXPERTS, "ffn_gate_inp.scale E"),
        _when("router", "pre_ffw_norm_2 E, post_ffw_norm_1 E, post_ffw_norm_2 E"),
        _when("P", "inp_gate E P, proj P E, post_norm E"),
    ),
    "phi2": _plan(
        f"{_UNTIED}, output_norm.bias E, output.bias _",
        "attn_norm E, attn_norm.bias E, attn_output.bias E",
        _attention(out="E"),
        _PLAIN_FFN,
    ),
    "phi3": _plan(f"{_OUTPUT}, {_LONG_ROPE}", _NORMS, _attention(out="E"), _FUSED_FFN),
    "deepseek2 mistral4": _plan(
        _OUTPUT,
        f"{_NORMS}, attn_kv_a_norm RANK_KV, attn_kv_a_mqa E RANK_KV+R, attn_output H*MLA_V E",
        _when("RANK_Q", "attn_q_a_norm RANK_Q, attn_q_a E RANK_Q, attn_q_b RANK_Q H*MLA_K"),
        _when("!RANK_Q", "attn_q E H*MLA_K"),
        _when("absorbed", "attn_k_b UNROTATED RANK_KV H, attn_v_b RANK_KV MLA_V H"),
        _when("!absorbed", "attn_kv_b RANK_KV H*UNROTATED+H*MLA_V"),
        _when("leading", _DENSE),
        _when("!leading", _FUSABLE_EXPERTS, "exp_probs_b.bias? X", _gated("_shexp", "FX*XS")),
    ),
    "glm4": _plan(_OUTPUT, _NORMS, _POST_NORMS, _attention(), _FUSED_FFN),
    "glm4moe": _plan(
        _OUTPUT,
        "attn_norm E, post_attention_norm E, attn_q_norm? D, attn_k_norm? D",
        _attention(),
        _when("leading", _DENSE),
        _when("!leading", _EXPERTS, "exp_probs_b.bias X", _when("XS", _gated("_shexp", "FX*XS"))),
    ),
    "gpt-oss": _plan(
        _UNTIED,
        "attn_norm E, post_attention_norm E, attn_sinks H, attn_output.bias E",
        _attention(),
        _EXPERTS,
        "ffn_gate_inp.bias X, ffn_gate_exps.bias FX X, ffn_up_exps.bias FX X, ffn_down_exps.bias E X",
    ),
    "gpt2 starcoder": _plan(f"{_OUTPUT}, output_norm.bias E, position_embd E C", _GPT2_LAYER),
    "gptneox": _plan(f"{_UNTIED}, output_norm.bias E", _GPT2_LAYER),
    "bloom": _plan(f"{_OUTPUT}, output_norm.bias E, token_embd_norm E, token_embd_norm.bias E", _GPT2_LAYER),
    "falcon": _plan(
        f"{_OUTPUT}, output_norm.bias E",
        "attn_norm E, attn_norm.bias E, attn_norm_2? E, attn_norm_2.bias? E",
        "attn_qkv E Q+K+V, attn_output E E, ffn_up E F, ffn_down F E",
    ),
    "llama4": _plan(
        _ROPED,
        _NORMS,
        _attention(),
        _when("interleaved", _EXPERTS, _gated("_shexp", "FX")),
        _when("!interleaved", _DENSE),
    ),
    "internlm2": _plan(_UNTIED, _NORMS, _attention(out="E"), _DENSE),
    "exaone": _plan(_ROPED, _NORMS, _attention(), _DENSE),
    "arcee": _plan(_ROPED, _NORMS, _attention(), "ffn_up E F, ffn_down F E"),
    "seed_oss": _plan(_OUTPUT, "attn_norm E, post_attention_norm E", _attention(), _DENSE),
    "ernie4_5": _plan(_OUTPUT, _NORMS, _attention(), "attn_output.bias? E", _DENSE),
    "hunyuan-dense hunyuan_vl": _plan(_OUTPUT, _NORMS, _attention(), _QK_NORMS, _DENSE),
    "olmo": _plan("output? E _", _attention(out="E"), _DENSE),
    "olmoe": _plan(_UNTIED, _NORMS, _attention(out="E"), "attn_q_norm E, attn_k_norm E", _WIDE_EXPERTS),
    "minimax-m2": _plan(
        _UNTIED, _NORMS, _attention(), "attn_q_norm Q, attn_k_norm K, exp_probs_b.bias X", _WIDE_EXPERTS
    ),
    "starcoder2": _plan(
        f"{_OUTPUT}, output_norm.bias E", _BIASED_NORMS, _attention(out="E"), "attn_output.bias E", _PLAIN_FFN
    ),
    "bert": _plan(
        "token_types? E TOKEN_TYPES, position_embd E C, token_embd_norm E, token_embd_norm.bias E, "
        f"cls? E E, cls.bias? E, {_CLASSIFIER}, cls.output.bias? _",
        _attention(out="E"),
        "attn_output.bias? E, attn_output_norm E, attn_output_norm.bias E",
        "ffn_up E F, ffn_up.bias? F, ffn_down F E, ffn_down.bias? E, layer_output_norm E, layer_output_norm.bias E",
    ),
    "olmo2": _plan(_UNTIED, _POST_NORMS, _attention(out="E"), "attn_q_norm E, attn_k_norm K", _DENSE),
    "cohere2": _plan(_TIED, "attn_norm E", _attention(out="E"), _DENSE),
    "mamba": _plan(
        _OUTPUT,
        "attn_norm E, ssm_in E 2*I, ssm_conv1d W I, ssm_conv1d.bias I, ssm_x I T+2*S",
        "ssm_dt T I, ssm_dt.bias I, ssm_a. S I, ssm_d. I, ssm_out I E",
    ),
    "mamba2": _plan(
        _OUTPUT,
        "attn_norm E, ssm_in E 2*I+2*G*S+T, ssm_conv1d W I+2*G*S, ssm_conv1d.bias I+2*G*S",
        "ssm_dt.bias T, ssm_a. 1 T, ssm_d. 1 T, ssm_norm _ G, ssm_out I E",
    ),
    "lfm2": _plan(_LFM2_ENDS, *_LFM2, _DENSE),
    "lfm2moe": _plan(_LFM2_ENDS, *_LFM2, _when("leading", _DENSE), _when("!leading", _EXPERTS, "exp_probs_b.bias X")),
    "wavtokenizer-dec": Blueprint([], [], complete=False),
}
BLUEPRINTS = {name: blueprint for names, blueprint in _ROWS.items() for name in names.split()}
ANY_OTHER = Blueprint([("", "token_embd E _, output_norm? E, output? E _")], [("", "attn_norm? E")], complete=False)
