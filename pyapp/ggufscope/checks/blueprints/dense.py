"""Transformers with one feed-forward network in a layer, and those that may have experts in its place."""

from ggufscope.checks.blueprints import parts as p
from ggufscope.checks.blueprints.parts import Blueprint, attention, either, gated, optional, plan, when

_BIASED_END, _BIASED_UNTIED = f"{p.OUTPUT}, output_norm.bias E", f"{p.UNTIED}, output_norm.bias E"
_ANY_ROPE = f"{p.ROPED}, {p.LONG_ROPE}"
_PLAIN_FFN = f"{p.UNGATED}, {p.FFN_BIASES}"
_HEAD_NORMS = "attn_q_norm D H, attn_k_norm D HK"
_GPT2_BIASES = f"attn_norm.bias E, ffn_norm.bias E, attn_qkv.bias Q+K+V, attn_output.bias E, {p.FFN_BIASES}"
_UNBIASED_GPT2 = f"{p.NORMS}, attn_qkv E Q+K+V, attn_output E E, {p.UNGATED}"
_GPT2 = f"{_UNBIASED_GPT2}, {_GPT2_BIASES}"
_STARCODER2 = when("", p.BIASED_NORMS, p.NARROW, "attn_output.bias E", _PLAIN_FFN)
_GEMMA3 = when("", p.NORMS, p.POST_NORMS, attention(), p.QK_NORMS, p.DENSE)

ROWS = {
    "llama llama-embed mistral3 granite granitemoe minicpm refact": plan(
        _ANY_ROPE, p.NORMS, "attn_output.bias? E", attention(), p.LLAMA_FFN
    ),
    "deci": plan(
        _ANY_ROPE,
        when("HK", "attn_norm E", attention()),
        when("H !HK", "attn_norm E, attn_output E E"),
        when("F", "ffn_norm E", p.BIASABLE_DENSE),
        when("!F", "ffn_down.bias? E"),
        "attn_output.bias? E",
    ),
    "llada": plan(p.ROPED, p.NORMS, attention(), "attn_output.bias? E", p.BIASABLE_DENSE),
    "pangu-embedded": plan(_ANY_ROPE, p.NORMS, attention(), "attn_output.bias E", p.DENSE),
    "qwen": plan(p.UNTIED, p.NORMS, "attn_qkv E 3*E, attn_qkv.bias 3*E, attn_output E E", gated("", "F/2")),
    "qwen2 qwen2vl dream": plan(f"{p.OUTPUT}, output.bias? _", p.NORMS, p.NARROW, p.DENSE),
    "qwen3 qwen3vl": plan(f"{p.OUTPUT}, {p.CLASSIFIER}", p.NORMS, attention(), p.QK_NORMS, p.DENSE),
    "smollm3": plan(p.OUTPUT, p.NORMS, attention(), p.DENSE),
    "gemma": plan(p.TIED, p.NORMS, attention(), p.DENSE),
    "gemma2": plan(p.TIED, p.NORMS, p.POST_NORMS, attention(), p.DENSE),
    "gemma3": plan(p.OUTPUT, _GEMMA3),
    "gemma-embedding": plan(f"{p.OUTPUT}, dense_2? E _, dense_3? _ E", _GEMMA3),
    # llama.cpp fixes these sizes, whatever the keys say: 4 streams, 256 inputs for a layer, and a rank of 64.
    "gemma3n": plan(
        f"{p.OUTPUT}, altup_proj E E 3, altup_unembd_proj E E 3, "
        "per_layer_token_embd 256*L _, per_layer_model_proj E 256*L, per_layer_proj_norm 256",
        _GEMMA3,
        "inp_gate E 256, proj 256 E, post_norm E, laurel_l E 64, laurel_r 64 E, laurel_post_norm E",
        "altup_correct_coef 4 4, altup_correct_scale E, altup_predict_coef 4 16, altup_router E 4, altup_router_norm E",
    ),
    "gemma4": plan(
        [
            ("", f"{p.OUTPUT}, rope_freqs _"),
            ("P", "per_layer_token_embd P*L _, per_layer_model_proj E P*L, per_layer_proj_norm P"),
        ],
        f"{p.NORMS}, {p.POST_NORMS}, {p.DENSE}, layer_output_scale? 1",
        "attn_q E Q, attn_q_norm D, attn_v? E V, attn_output Q E",
        either("own_kv", "attn_k E K, attn_k_norm D", "attn_k? E K, attn_k_norm? D"),
        when("router", p.FUSABLE_EXPERTS, "ffn_gate_inp.scale E"),
        when("router", "pre_ffw_norm_2 E, post_ffw_norm_1 E, post_ffw_norm_2 E"),
        when("P", "inp_gate E P, proj P E, post_norm E"),
    ),
    "phi2": plan(
        f"{_BIASED_UNTIED}, output.bias _", "attn_norm E, attn_norm.bias E, attn_output.bias E", p.NARROW, _PLAIN_FFN
    ),
    "phi3": plan(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.NARROW, p.FUSED_FFN),
    "chatglm": plan(p.OUTPUT, p.NORMS, p.NARROW, p.FUSED_FFN),
    "glm4": plan(p.OUTPUT, p.NORMS, p.POST_NORMS, attention(), p.FUSED_FFN),
    "gpt2 starcoder": plan(f"{_BIASED_END}, position_embd E C", _GPT2),
    "gptneox": plan(_BIASED_UNTIED, _GPT2),
    "bloom": plan(f"{_BIASED_END}, {p.EMBEDDING_NORM}", _GPT2),
    "jais": plan(_BIASED_UNTIED, _GPT2, "ffn_gate E F, ffn_gate.bias F"),
    "jais2": plan(
        _BIASED_END,
        f"{p.BIASED_NORMS}, {_PLAIN_FFN}, attn_output Q E, attn_output.bias E",
        either(
            "fused_qkv",
            "attn_qkv E Q+K+V, attn_qkv.bias? Q+K+V",
            "attn_q E Q, attn_k E K, attn_v E V, attn_q.bias Q, attn_k.bias K, attn_v.bias V",
        ),
    ),
    "mpt": plan(
        f"{p.OUTPUT}, output_norm.bias? E, position_embd? E C",
        _UNBIASED_GPT2,
        optional(f"{_GPT2_BIASES}, ffn.act.scales F"),
        optional("attn_q_norm E, attn_q_norm.bias E, attn_k_norm E, attn_k_norm.bias E"),
    ),
    "falcon": plan(
        _BIASED_END,
        "attn_norm E, attn_norm.bias E, attn_norm_2? E, attn_norm_2.bias? E",
        f"attn_qkv E Q+K+V, attn_output E E, {p.UNGATED}",
    ),
    "starcoder2": plan(_BIASED_END, _STARCODER2),
    "codeshell": Blueprint(when("", "token_embd? E _", _BIASED_UNTIED), {"blk": _STARCODER2}),
    "nemotron": plan(
        _BIASED_UNTIED, p.BIASED_NORMS, attention(), p.UNGATED, optional(f"attn_output.bias E, {p.FFN_BIASES}")
    ),
    "stablelm": plan(
        _BIASED_UNTIED,
        "attn_norm E, attn_norm.bias E, ffn_norm? E, ffn_norm.bias? E",
        p.NARROW,
        optional(_HEAD_NORMS),
        p.DENSE,
    ),
    "orion": plan(_BIASED_UNTIED, p.BIASED_NORMS, p.NARROW, p.DENSE),
    "internlm2 baichuan xverse": plan(p.UNTIED, p.NORMS, p.NARROW, p.DENSE),
    "exaone": plan(p.ROPED, p.NORMS, attention(), p.DENSE),
    "exaone4": plan(p.ROPED, p.POST_NORMS, p.NARROW, p.QK_NORMS, p.DENSE),
    "arcee": plan(p.ROPED, p.NORMS, attention(), p.UNGATED),
    "apertus": plan(
        f"{p.UNTIED}, rope_freqs? R/2, {p.LONG_ROPE}",
        f"{p.NORMS}, {p.QK_NORMS}, attn_q_norm.bias? D, attn_k_norm.bias? D, attn_output.bias? E",
        attention(),
        p.UNGATED,
    ),
    "seed_oss": plan(p.OUTPUT, "attn_norm E, post_attention_norm E", attention(), p.DENSE),
    "ernie4_5 paddleocr": plan(p.OUTPUT, p.NORMS, attention(), "attn_output.bias? E", p.DENSE),
    "hunyuan-dense hunyuan_vl maincoder": plan(p.OUTPUT, p.NORMS, attention(), p.QK_NORMS, p.DENSE),
    "olmo": plan("output? E _", p.NARROW, p.DENSE),
    "olmo2": plan(p.UNTIED, p.POST_NORMS, p.NARROW, "attn_q_norm E, attn_k_norm K", p.DENSE),
    "command-r": plan(p.TIED, "attn_norm E", p.NARROW, when("deep", _HEAD_NORMS), p.DENSE),
    "cohere2": plan(p.TIED, "attn_norm E", p.NARROW, p.DENSE),
    "openelm": plan(p.TIED, p.NORMS, p.FUSED_ATTENTION, p.QK_NORMS, p.DENSE),
    "minicpm3": plan(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.UNABSORBED, p.DENSE),
    "plm": plan(p.TIED, p.NORMS, p.LATENT, "attn_q E Q", p.UNABSORBED, p.UNGATED),
    "plamo": plan(p.UNTIED, "attn_norm E", p.NARROW, p.DENSE),
    "plamo3": plan(
        p.OUTPUT, p.NORMS, "post_attention_norm. E, post_ffw_norm. E", p.FUSED_ATTENTION, p.QK_NORMS, p.FUSED_FFN
    ),
    "bitnet": plan(
        p.TIED,
        p.NORMS,
        "attn_sub_norm E, ffn_sub_norm F",
        "attn_q E E, attn_k E K, attn_v E V, attn_output E E",
        p.DENSE,
    ),
    "chameleon": plan(
        p.OUTPUT, p.NORMS, p.NARROW, _HEAD_NORMS, "attn_q_norm.bias? D H, attn_k_norm.bias? D HK", p.DENSE
    ),
    "cogvlm": plan(
        p.ROPED,
        f"{p.NORMS}, attn_qkv E 3*Q, attn_output Q E, {p.DENSE}",
        "vis_attn_qkv E 3*Q, vis_attn_output Q E, vis_gate E F, vis_up E F, vis_down F E",
    ),
}
