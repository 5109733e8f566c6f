"""Transformers that route each token to some of their experts."""

from ggufscope.checks.blueprints import parts as p
from ggufscope.checks.blueprints.parts import Parts, attention, either, gated, optional, plan, when


def _after_dense(*routed: str | Parts) -> Parts:
    return either("leading", p.DENSE, when("", *routed))


_BIAS, _ANY_BIAS = "exp_probs_b.bias X", "exp_probs_b.bias? X"
_ANY_FFN = either("router", f"{p.gate_optional('FX')}, {optional(p.DENSE)}", f"{p.UNGATED}, ffn_gate? E F")
_INDEXER = (
    "indexer.k_norm.weight INDEX_D, indexer.k_norm.bias INDEX_D, indexer.proj.weight E INDEX_H, "
    "indexer.attn_k.weight E INDEX_D, indexer.attn_q_b.weight RANK_Q INDEX_H*INDEX_D"
)

ROWS = {
    "qwen2moe": plan(p.UNTIED, p.NORMS, p.NARROW, p.EXPERTS, p.GATED_SHARED),
    "qwen3moe qwen3vlmoe rnd1": plan(p.OUTPUT, p.NORMS, attention(), p.QK_NORMS, p.EXPERTS),
    "llada-moe": plan(p.UNTIED, p.NORMS, p.NARROW, p.QK_NORMS, p.EXPERTS),
    "grovemoe": plan(
        p.OUTPUT,
        p.NORMS,
        attention(),
        p.QK_NORMS,
        p.EXPERTS,
        either("FC", gated("_chexps", "FC", "X/XG"), gated("_chexps", "D", "X/XG")),
    ),
    "smallthinker": plan(p.OUTPUT, p.NORMS, attention(), p.EXPERTS),
    "deepseek": plan(p.OUTPUT, p.NORMS, p.NARROW, _after_dense(p.EXPERTS, p.COUNTED_SHARED)),
    "deepseek2 mistral4": plan(
        p.OUTPUT,
        p.NORMS,
        p.LATENT,
        either("RANK_Q", p.LOW_RANK_QUERY, "attn_q E H*MLA_K"),
        either("absorbed", p.ABSORBED, p.UNABSORBED),
        _after_dense(p.FUSABLE_EXPERTS, _ANY_BIAS, p.COUNTED_SHARED),
    ),
    "deepseek2-ocr": plan(
        p.OUTPUT, p.NORMS, attention("E", "E", "E", "E"), _after_dense(p.FUSABLE_EXPERTS, _ANY_BIAS, p.COUNTED_SHARED)
    ),
    "glm-dsa": plan(
        p.OUTPUT,
        f"{p.NORMS}, {p.LATENT}, {p.LOW_RANK_QUERY}, {p.ABSORBED}",
        # In later builds a layer may go by the indexer of an earlier one.
        either("@indexer.proj", _INDEXER, optional(_INDEXER)),
        _after_dense(p.EXPERTS, _ANY_BIAS, p.COUNTED_SHARED),
    ),
    "glm4moe": plan(
        p.OUTPUT,
        "attn_norm E, post_attention_norm E",
        attention(),
        optional(p.QK_NORMS),
        _after_dense(p.EXPERTS, _BIAS, when("XS", p.COUNTED_SHARED)),
    ),
    "gpt-oss": plan(
        p.UNTIED,
        "attn_norm E, post_attention_norm E, attn_sinks H, attn_output.bias E",
        attention(),
        p.EXPERTS,
        "ffn_gate_inp.bias X, ffn_gate_exps.bias FX X, ffn_up_exps.bias FX X, ffn_down_exps.bias E X",
    ),
    "llama4": plan(
        p.ROPED, p.NORMS, attention(), either("interleaved", f"{p.EXPERTS}, {gated('_shexp', 'FX')}", p.DENSE)
    ),
    "olmoe": plan(p.UNTIED, p.NORMS, p.NARROW, "attn_q_norm E, attn_k_norm E", p.WIDE_EXPERTS),
    "minimax-m2": plan(p.UNTIED, p.NORMS, attention(), "attn_q_norm Q, attn_k_norm K", _BIAS, p.WIDE_EXPERTS),
    "phimoe": plan(
        f"{p.UNTIED}, output_norm.bias E, output.bias _, rope_factors_long? D/2, rope_factors_short? D/2",
        p.BIASED_NORMS,
        p.NARROW,
        "attn_output.bias E",
        p.WIDE_EXPERTS,
    ),
    "dbrx": plan(p.UNTIED, "attn_norm E, attn_output_norm E", p.FUSED_ATTENTION, p.WIDE_EXPERTS),
    "arctic": plan(p.OUTPUT, p.NORMS, p.NARROW, gated("", "E"), "ffn_norm_exps E", p.WIDE_EXPERTS),
    "grok": plan(
        p.OUTPUT,
        f"{p.NORMS}, attn_output_norm E, {optional(p.DENSE)}",
        p.NARROW,
        either("@layer_output_norm", "layer_output_norm E", "post_ffw_norm E"),
        either("states_experts", p.gate_optional("FX"), p.gate_optional("F")),
    ),
    "hunyuan-moe": plan(p.OUTPUT, p.NORMS, attention(), p.QK_NORMS, p.WIDE_EXPERTS, p.SHARED),
    "ernie4_5-moe": plan(
        p.OUTPUT,
        p.NORMS,
        attention(),
        "attn_output.bias? E",
        _after_dense(p.gate_optional("FX"), _ANY_BIAS, when("states_shared", p.SHARED)),
    ),
    "bailingmoe": plan(p.UNTIED, p.NORMS, attention("H*R", "H*R", "HK*R", "HK*R"), p.EXPERTS, p.COUNTED_SHARED),
    "bailingmoe2": plan(
        p.UNTIED,
        f"{p.NORMS}, {p.FUSED_ATTENTION}, {p.QK_NORMS}",
        _after_dense(p.EXPERTS, _ANY_BIAS, either("states_shared", gated("_shexp", "FS*XS"), p.COUNTED_SHARED)),
    ),
    "dots1": plan(
        p.UNTIED, p.NORMS, attention(k="Q", v="Q"), p.QK_NORMS, _after_dense(p.EXPERTS, _ANY_BIAS, p.COUNTED_SHARED)
    ),
    "exaone-moe": plan(
        f"{p.UNTIED}, rope_freqs? R/2",
        p.NORMS,
        attention(),
        p.QK_NORMS,
        _after_dense(p.EXPERTS, _ANY_BIAS, either("states_shared", p.SHARED, gated("_shexp", "FX"))),
    ),
    "afmoe": plan(
        p.OUTPUT,
        f"{p.NORMS}, {p.POST_NORMS}, {p.QK_NORMS}, attn_gate E Q",
        attention(),
        _after_dense(p.EXPERTS, _BIAS, when("XS", p.COUNTED_SHARED)),
    ),
    "mimo2": plan(p.UNTIED, p.NORMS, attention(out="H*DV"), "attn_sinks? H", _ANY_FFN, _ANY_BIAS),
    "step35": plan(
        # A file with only the layers that predict further tokens needs no output.
        when(
            "", either("@attn_norm", p.UNTIED, p.OUTPUT), "rope_freqs? _, rope_factors_long? _, rope_factors_short? _"
        ),
        p.NORMS,
        attention(out="H*DV"),
        optional(f"{p.QK_NORMS}, attn_gate E H, {p.SHARED}, {_BIAS}"),
        _ANY_FFN,
    ),
}
