"""Models that read a whole text at once: BERT's family, and T5 with its decoder."""

from ggufscope.checks.blueprints import parts as p
from ggufscope.checks.blueprints.parts import Blueprint, either, optional, plan, when


def _t5_attention(prefix: str) -> str:
    return ", ".join(f"{prefix}_{entry}" for entry in ("norm E", "q E K", "k E K", "v E V", "o V E"))


_BERT_ENDS = f"token_types? E TOKEN_TYPES, {p.EMBEDDING_NORM}"
_HEAD = f"cls? E E, {p.CLASSIFIER}, cls.output.bias? _"
_BERT_NORMS = "attn_output_norm E, attn_output_norm.bias E, layer_output_norm E, layer_output_norm.bias E"
_BERT = when("", p.NARROW, "attn_output.bias? E", _BERT_NORMS)
_BERT_FFN = f"{p.UNGATED}, {optional(p.FFN_BIASES)}"
_POSITIONS = "attn_rel_b H BUCKETS"  # a layer without its own takes the first layer's
_T5_ENDS = "token_embd E _, enc.output_norm.weight E, output? E _"
_T5 = when(
    "", _t5_attention("attn"), either("first", _POSITIONS, optional(_POSITIONS)), "ffn_norm E, ffn_gate? E F", p.UNGATED
)

ROWS = {
    "bert": plan(f"{_BERT_ENDS}, position_embd E C, {_HEAD}, cls.bias? E", _BERT, _BERT_FFN),
    "jina-bert-v3": plan(_BERT_ENDS, _BERT, _BERT_FFN),
    "nomic-bert": plan(_BERT_ENDS, _BERT, _BERT_FFN, "ffn_gate E F"),
    "nomic-bert-moe": plan(
        _BERT_ENDS, _BERT, either("second", "ffn_gate_inp E X, ffn_up_exps E F X, ffn_down_exps F E X", _BERT_FFN)
    ),
    "jina-bert-v2": plan(
        f"token_types E TOKEN_TYPES, {p.EMBEDDING_NORM}, cls? E 1, cls.bias? 1",
        p.NARROW,
        f"{_BERT_NORMS}, attn_output.bias E, attn_norm_2? E, attn_norm_2.bias? E, ffn_down F E, ffn_down.bias E",
        optional("attn_q_norm E, attn_q_norm.bias E, attn_k_norm E, attn_k_norm.bias E"),
        # Without a gate of its own, ffn_up may hold one.
        either("@ffn_gate", "ffn_gate E F, ffn_up E F, ffn_up.bias? F", "ffn_up E _, ffn_up.bias? _"),
    ),
    "modern-bert": plan(
        f"token_embd_norm E, output_norm E, {_HEAD}, cls.norm.weight? E",
        either("first", "attn_norm? E", "attn_norm E"),
        f"attn_qkv E 3*E, attn_output E E, ffn_norm E, {p.FUSED_FFN}",
    ),
    "neo-bert": plan(f"enc.output_norm.weight E, {_HEAD}, cls.bias? E", p.NORMS, p.FUSED_ATTENTION, p.FUSED_FFN),
    "eurobert": plan(p.TIED, p.NORMS, p.NARROW, p.DENSE),
    "t5encoder": Blueprint(when("", _T5_ENDS), {"enc.blk": _T5}),
    "t5": Blueprint(
        when("", _T5_ENDS, "dec.output_norm.weight E"),
        {"enc.blk": _T5, "dec.blk": when("", _T5, _t5_attention("cross_attn"), "cross_attn_rel_b? H BUCKETS")},
    ),
}
