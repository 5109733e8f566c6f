"""The notation of blueprints, and the parts that many of them share.

A part lists tensors, each as a name and its sizes in ggml's order. A name without a dot is a `.weight`, one that ends
in a dot has no suffix, and `?` makes it optional. A size is a formula of numbers and of the symbols in `symbols`; `_`
is any size. A part applies if each word of its condition holds: a symbol if it is not zero, `@name` if the layer has
that weight, and either after a `!` if it does not hold.
"""

from dataclasses import dataclass

Parts = list[tuple[str, str]]  # each with its condition first


@dataclass(frozen=True)
class Blueprint:
    outside: Parts
    stacks: dict[str, Parts]  # what a layer holds, by the prefix of its names
    complete: bool = True  # whether any other tensor is one too many


def when(condition: str, *items: str | Parts) -> Parts:
    parts = (part for item in items for part in ([("", item)] if isinstance(item, str) else item))
    return [(f"{condition} {own}", part) for own, part in parts]


def either(condition: str, then: str | Parts, otherwise: str | Parts) -> Parts:
    return when(condition, then) + when(f"!{condition}", otherwise)


def optional(part: str) -> str:
    return ", ".join(entry.strip().replace(" ", "? ", 1) for entry in part.split(","))


def plan(outside: str | Parts, *layer: str | Parts) -> Blueprint:
    return Blueprint(when("", "token_embd E _", outside), {"blk": when("", *layer)})


def attention(q: str = "Q", out: str = "Q", k: str = "K", v: str = "V") -> Parts:
    """Where `out` is E, the heads together must be as wide as the model."""
    split = f"attn_q E {q}, attn_k E {k}, attn_v E {v}, attn_q.bias? {q}, attn_k.bias? {k}, attn_v.bias? {v}"
    fused = f"attn_qkv E {q}+{k}+{v}, attn_qkv.bias? {q}+{k}+{v}"
    return when("", either("fused_qkv", fused, split), f"attn_output {out} E")


def gated(suffix: str, size: str, more: str = "") -> str:
    return f"ffn_gate{suffix} E {size} {more}, ffn_up{suffix} E {size} {more}, ffn_down{suffix} {size} E {more}"


def gate_optional(size: str) -> str:
    return f"ffn_gate_inp E X, ffn_gate_exps? E {size} X, ffn_up_exps E {size} X, ffn_down_exps {size} E X"


TIED, OUTPUT, UNTIED = "output_norm E", "output_norm E, output? E _", "output_norm E, output E _"
ROPED, LONG_ROPE = f"{OUTPUT}, rope_freqs? R/2", "rope_factors_long? R/2, rope_factors_short? R/2"
EMBEDDING_NORM = "token_embd_norm E, token_embd_norm.bias E"
CLASSIFIER = "cls.output.weight? E _"

NORMS, POST_NORMS = "attn_norm E, ffn_norm E", "post_attention_norm E, post_ffw_norm E"
BIASED_NORMS = f"{NORMS}, attn_norm.bias E, ffn_norm.bias E"
QK_NORMS = "attn_q_norm D, attn_k_norm D"
NARROW = attention(out="E")
FUSED_ATTENTION = "attn_qkv E Q+K+V, attn_output Q E"
LATENT = "attn_kv_a_norm RANK_KV, attn_kv_a_mqa E RANK_KV+R, attn_output H*MLA_V E"
LOW_RANK_QUERY = "attn_q_a_norm RANK_Q, attn_q_a E RANK_Q, attn_q_b RANK_Q H*MLA_K"
ABSORBED = "attn_k_b UNROTATED RANK_KV H, attn_v_b RANK_KV MLA_V H"
UNABSORBED = "attn_kv_b RANK_KV H*UNROTATED+H*MLA_V"

DENSE, UNGATED, FUSED_FFN = gated("", "F"), "ffn_up E F, ffn_down F E", "ffn_up E 2*F, ffn_down F E"
FFN_BIASES = "ffn_up.bias F, ffn_down.bias E"
BIASABLE_DENSE = f"{DENSE}, ffn_gate.bias? F, {optional(FFN_BIASES)}"
EXPERTS = f"ffn_gate_inp E X, {gated('_exps', 'FX', 'X')}"
WIDE_EXPERTS = f"ffn_gate_inp E X, {gated('_exps', 'F', 'X')}"
FUSABLE_EXPERTS = either(
    "@ffn_gate_up_exps", "ffn_gate_inp E X, ffn_gate_up_exps E 2*FX X, ffn_down_exps FX E X", EXPERTS
)
SHARED, COUNTED_SHARED = gated("_shexp", "FS"), gated("_shexp", "FX*XS")
GATED_SHARED = f"ffn_gate_inp_shexp E, {SHARED}"
LLAMA_FFN = either("X", when("", gate_optional("F"), when("states_shared", SHARED)), BIASABLE_DENSE)
