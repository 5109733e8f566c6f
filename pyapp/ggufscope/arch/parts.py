"""The notation for an architecture's tensors, and the parts that many share.

A part lists tensors, each as a name and its sizes in ggml's order. A name without a dot is a `.weight`, one that ends
in a dot has no suffix, and `?` makes it optional. A size is a formula of numbers and of the words in `shapes`; `_` is
any size. A part applies if each word of its condition holds: a word if it is not zero, `@name` if the layer has that
weight, and either after a `!` if it does not hold.
"""

from dataclasses import dataclass

Parts = list[tuple[str, str]]  # each with its condition first


@dataclass(frozen=True)
class Tensors:
    outside: Parts
    stacks: dict[str, Parts]  # what a layer holds, by the prefix of its names
    complete: bool = True  # whether any other tensor is one too many


def when(condition: str, *items: str | Parts) -> Parts:
    parts = (part for item in items for part in ([("", item)] if isinstance(item, str) else item))
    return [(f"{condition} {own}", part) for own, part in parts]


def joined(*items: str | Parts) -> Parts:
    return when("", *items)


def either(condition: str, then: str | Parts, otherwise: str | Parts) -> Parts:
    return when(condition, then) + when(f"!{condition}", otherwise)


def optional(part: str) -> str:
    return ", ".join(entry.strip().replace(" ", "? ", 1) for entry in part.split(","))


def each(names: str, sizes: str = "n_embd", prefix: str = "") -> str:
    return ", ".join(f"{prefix}{name} {sizes}" for name in names.split())


def biased(names: str) -> str:
    """Norms, each with its bias."""
    return each(" ".join(f"{name} {name}.bias" for name in names.split()))


def stack(outside: str | Parts, *layer: str | Parts) -> Tensors:
    """The usual form: a token embedding, what else lies outside the layers, and one stack of them."""
    return Tensors(joined("token_embd n_embd n_vocab", outside), {"blk": joined(*layer)})


def attention(q: str = "n_embd_q", out: str = "n_embd_q", k: str = "n_embd_k_gqa", v: str = "n_embd_v_gqa") -> Parts:
    """Where `out` is n_embd, the heads together must be as wide as the model."""
    sizes = {"q": q, "k": k, "v": v}
    split = ", ".join(f"attn_{name} n_embd {size}, attn_{name}.bias? {size}" for name, size in sizes.items())
    fused = f"attn_qkv n_embd {q}+{k}+{v}, attn_qkv.bias? {q}+{k}+{v}"
    return joined(either("fused_qkv", fused, split), f"attn_output {out} n_embd")


def gated(suffix: str, size: str, more: str = "") -> str:
    inputs = each(f"ffn_gate{suffix} ffn_up{suffix}", f"n_embd {size} {more}")
    return f"{inputs}, ffn_down{suffix} {size} n_embd {more}"


def experts(size: str) -> str:
    return f"ffn_gate_inp n_embd n_expert, {gated('_exps', size, 'n_expert')}"


def gate_optional(size: str) -> str:
    return experts(size).replace("ffn_gate_exps", "ffn_gate_exps?")


def after_dense(*routed: str | Parts) -> Parts:
    return either("leading_dense", DENSE, joined(*routed))


TIED = "output_norm n_embd"
OUTPUT, UNTIED = f"{TIED}, output? n_embd n_vocab", f"{TIED}, output n_embd n_vocab"
BIASED_OUTPUT, BIASED_UNTIED = f"{OUTPUT}, output_norm.bias n_embd", f"{UNTIED}, output_norm.bias n_embd"
ROPED, LONG_ROPE = f"{OUTPUT}, rope_freqs? n_rot/2", each("rope_factors_long? rope_factors_short?", "n_rot/2")
ANY_ROPE = f"{ROPED}, {LONG_ROPE}"
CLASSIFIER = "cls.output.weight? n_embd _"

NORM, NORMS, BIASED_NORMS = each("attn_norm"), each("attn_norm ffn_norm"), biased("attn_norm ffn_norm")
POST_NORMS, ATTENTION_NORMS = each("post_attention_norm post_ffw_norm"), each("attn_norm post_attention_norm")
QK_NORMS = each("attn_q_norm attn_k_norm", "n_embd_head_k")
HEAD_NORMS = "attn_q_norm n_embd_head_k n_head, attn_k_norm n_embd_head_k n_head_kv"

ATTENTION, NARROW = attention(), attention(out="n_embd")
OUTPUT_BIAS, ANY_OUTPUT_BIAS = "attn_output.bias n_embd", "attn_output.bias? n_embd"
FUSED_ATTENTION = "attn_qkv n_embd n_embd_qkv, attn_output n_embd_q n_embd"
LATENT = "attn_kv_a_norm n_lora_kv, attn_kv_a_mqa n_embd n_lora_kv+n_rot, attn_output n_head*n_embd_head_v_mla n_embd"
LOW_RANK_QUERY = "attn_q_a_norm n_lora_q, attn_q_a n_embd n_lora_q, attn_q_b n_lora_q n_head*n_embd_head_k_mla"
LATENT_QUERY = "attn_q n_embd n_head*n_embd_head_k_mla"
ABSORBED = "attn_k_b n_embd_head_qk_nope n_lora_kv n_head, attn_v_b n_lora_kv n_embd_head_v_mla n_head"
UNABSORBED = "attn_kv_b n_lora_kv n_head*n_embd_head_qk_nope+n_head*n_embd_head_v_mla"

DENSE, UNGATED = gated("", "n_ff"), "ffn_up n_embd n_ff, ffn_down n_ff n_embd"
FUSED_FFN, FFN_BIASES = "ffn_up n_embd 2*n_ff, ffn_down n_ff n_embd", "ffn_up.bias n_ff, ffn_down.bias n_embd"
BIASED_FFN, BIASABLE_FFN = f"{UNGATED}, {FFN_BIASES}", f"{UNGATED}, {optional(FFN_BIASES)}"
BIASABLE_DENSE = f"{DENSE}, ffn_gate.bias? n_ff, {optional(FFN_BIASES)}"
EXPERTS, WIDE_EXPERTS = experts("n_ff_exp"), experts("n_ff")
FUSABLE_EXPERTS = either(
    "@ffn_gate_up_exps",
    "ffn_gate_inp n_embd n_expert, ffn_gate_up_exps n_embd 2*n_ff_exp n_expert, ffn_down_exps n_ff_exp n_embd n_expert",
    EXPERTS,
)
ROUTER_BIAS, ANY_ROUTER_BIAS = "exp_probs_b.bias n_expert", "exp_probs_b.bias? n_expert"
SHARED, COUNTED_SHARED = gated("_shexp", "n_ff_shexp"), gated("_shexp", "n_ff_exp*n_expert_shared")
ONE_SHARED = gated("_shexp", "n_ff_exp")
LLAMA_FFN = either("n_expert", joined(gate_optional("n_ff"), when("has_n_ff_shexp", SHARED)), BIASABLE_DENSE)
LLAMA = stack(ANY_ROPE, NORMS, ANY_OUTPUT_BIAS, ATTENTION, LLAMA_FFN)

MAMBA = (
    "ssm_in n_embd 2*d_inner, ssm_conv1d d_conv d_inner, ssm_x d_inner dt_rank+2*d_state, ssm_dt dt_rank d_inner, "
    f"ssm_a. d_state d_inner, ssm_out d_inner n_embd, {each('ssm_conv1d.bias ssm_dt.bias ssm_d.', 'd_inner')}"
)
UNNORMED_MAMBA2 = (
    "ssm_in n_embd 2*d_inner+2*n_group*d_state+dt_rank, ssm_conv1d d_conv d_inner+2*n_group*d_state, "
    "ssm_conv1d.bias d_inner+2*n_group*d_state, ssm_dt.bias dt_rank, ssm_a. 1 dt_rank, ssm_d. 1 dt_rank, "
    "ssm_out d_inner n_embd"
)
MAMBA2 = f"{UNNORMED_MAMBA2}, ssm_norm d_inner/n_group n_group"
ATTENTION_OR_MAMBA2 = either("n_head_kv", joined(ATTENTION, ANY_OUTPUT_BIAS), MAMBA2)
