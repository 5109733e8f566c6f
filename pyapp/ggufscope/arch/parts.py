"""The notation for an architecture's tensors, and the parts that many share.

A part lists tensors, each as a name and its sizes in ggml's order. A name without a dot is a `.weight`, one that ends
in a dot has no suffix, `?` makes it optional, and `~` takes any shape with as many values.

A size is a sum of products, each of which may end in one divisor. Its factors are numbers, the words of `words`, and
`name:1` for a size of another tensor. `a|b` is either size, and `_` any.

A part applies if each word of its condition holds: a word if it is not zero, `@name` if the layer or the model has that
weight, and either after a `!` if it does not hold.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ggufscope.arch.words import Word

Parts = list[tuple[str, str]]  # each with its condition first


@dataclass(frozen=True)
class Tensors:
    outside: Parts
    stacks: dict[str, Parts]  # what a layer holds, by the prefix of its names
    depths: Mapping[str, str] = field(default_factory=dict)  # of the stacks that block_count does not give
    words: Mapping[str, Word] = field(default_factory=dict)  # of its own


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


def with_biases(part: str) -> str:
    """Each weight, and a bias as long as its last size. A dot in a name is then no suffix."""
    entries = (entry.split() for entry in part.split(","))
    return ", ".join(f"{name}.weight {' '.join(sizes)}, {name}.bias {sizes[-1]}" for name, *sizes in entries)


def stack(outside: str | Parts, *layer: str | Parts, depth: str = "", **words: Word) -> Tensors:
    """The usual form: a token embedding, what else lies outside the layers, and one stack of them."""
    return Tensors(
        joined("token_embd n_embd n_vocab", outside), {"blk": joined(*layer)}, {"blk": depth} if depth else {}, words
    )


def attention(q: str = "n_embd_q", out: str = "n_embd_q", k: str = "n_embd_k_gqa", v: str = "n_embd_v_gqa") -> Parts:
    """Where `out` is n_embd, the heads together must be as wide as the model."""
    sizes = {"q": q, "k": k, "v": v}
    split = ", ".join(f"attn_{name} n_embd {size}" for name, size in sizes.items())
    biases = ", ".join(f"attn_{name}.bias? {size}" for name, size in sizes.items())
    fused = joined(f"attn_qkv n_embd {q}+{k}+{v}", either("@attn_qkv.bias", f"attn_qkv.bias {q}+{k}+{v}", biases))
    return joined(either("fused_qkv", fused, f"{split}, {biases}"), f"attn_output {out} n_embd")


def gated(suffix: str, size: str, more: str = "", width: str = "n_embd") -> str:
    inputs = each(f"ffn_gate{suffix} ffn_up{suffix}", f"{width} {size} {more}")
    return f"{inputs}, ffn_down{suffix} {size} {width} {more}"


def experts(size: str, width: str = "n_embd") -> str:
    return f"ffn_gate_inp n_embd n_expert, {gated('_exps', size, 'n_expert', width)}"


def fused_experts(size: str, width: str = "n_embd") -> str:
    return f"ffn_gate_up_exps {width} 2*{size} n_expert, ffn_down_exps {size} {width} n_expert"


def fusable_experts(size: str) -> Parts:
    return either("@ffn_gate_up_exps", f"ffn_gate_inp n_embd n_expert, {fused_experts(size)}", experts(size))


def gate_optional(size: str) -> str:
    return experts(size).replace("ffn_gate_exps", "ffn_gate_exps?")


def after_dense(*routed: str | Parts) -> Parts:
    return either("leading_dense", DENSE, joined(*routed))


TIED = "output_norm n_embd"
OUTPUT, UNTIED = f"{TIED}, output? n_embd n_vocab", f"{TIED}, output n_embd n_vocab"
BIASED_OUTPUT, BIASED_UNTIED = f"{OUTPUT}, output_norm.bias n_embd", f"{UNTIED}, output_norm.bias n_embd"
ROPED, LONG_ROPE = f"{OUTPUT}, rope_freqs? n_rot/2", each("rope_factors_long? rope_factors_short?", "n_rot/2")
ROPE_FACTORS = either("longrope", LONG_ROPE, "rope_freqs? n_rot/2")
ANY_ROPE = joined(OUTPUT, ROPE_FACTORS)
CLASSIFIER, PROJECTION = "cls.output.weight? n_embd n_cls_out", "dense_2? n_embd n_embd_out, dense_2.bias? n_embd_out"

NORM, NORMS, BIASED_NORMS = each("attn_norm"), each("attn_norm ffn_norm"), biased("attn_norm ffn_norm")
POST_NORMS, ATTENTION_NORMS = each("post_attention_norm post_ffw_norm"), each("attn_norm post_attention_norm")
QK_NORMS = each("attn_q_norm attn_k_norm", "n_embd_head_k")
HEAD_NORMS = "attn_q_norm n_embd_head_k n_head, attn_k_norm n_embd_head_k n_head_kv"

ATTENTION, NARROW = attention(), attention(out="n_embd")
OUTPUT_BIAS, ANY_OUTPUT_BIAS = "attn_output.bias n_embd", "attn_output.bias? n_embd"
SPLIT_ATTENTION = (
    "attn_q n_embd n_embd_q, attn_k n_embd n_embd_k_gqa, attn_v n_embd n_embd_v_gqa, attn_output n_embd_q n_embd"
)
GATE, HEAD_GATE, SINKS = "attn_gate n_embd n_embd_q", "attn_gate n_embd n_head", "attn_sinks n_head"
FUSED_ATTENTION = "attn_qkv n_embd n_embd_qkv, attn_output n_embd_q n_embd"
NARROW_FUSED = "attn_qkv n_embd n_embd_qkv, attn_output n_embd n_embd"
LATENT = "attn_kv_a_norm n_lora_kv, attn_kv_a_mqa n_embd n_lora_kv+n_rot, attn_output n_head*n_embd_head_v_mla n_embd"
LOW_RANK_QUERY = "attn_q_a_norm n_lora_q, attn_q_a n_embd n_lora_q, attn_q_b n_lora_q n_head*n_embd_head_k_mla"
LATENT_QUERY = "attn_q n_embd n_head*n_embd_head_k_mla"
ABSORBED = "attn_k_b n_embd_head_qk_nope n_lora_kv n_head, attn_v_b n_lora_kv n_embd_head_v_mla n_head"
UNABSORBED = "attn_kv_b n_lora_kv n_head*n_embd_head_qk_nope+n_head*n_embd_head_v_mla"
ANY_QUERY = either("n_lora_q", LOW_RANK_QUERY, LATENT_QUERY)
# An indexer picks the tokens that attention looks at.
INDEXER = (
    f"{with_biases('indexer.k_norm indexer_head_size')}, indexer.attn_k.weight n_embd indexer_head_size, "
    "indexer.proj.weight n_embd indexer_n_head, indexer.attn_q_b.weight n_lora_q indexer_n_head*indexer_head_size"
)
BLOCK_INDEXER = (
    "indexer.q_proj.weight n_embd indexer_n_head*indexer_head_size, indexer.k_proj.weight n_embd indexer_head_size, "
    f"{each('q_norm.weight k_norm.weight', 'indexer_head_size', 'indexer.')}"
)

DENSE, UNGATED = gated("", "n_ff"), "ffn_up n_embd n_ff, ffn_down n_ff n_embd"
FUSED_FFN, FFN_BIASES = "ffn_up n_embd 2*n_ff, ffn_down n_ff n_embd", "ffn_up.bias n_ff, ffn_down.bias n_embd"
BIASED_FFN, BIASABLE_FFN = f"{UNGATED}, {FFN_BIASES}", f"{UNGATED}, {optional(FFN_BIASES)}"
BIASABLE_DENSE = f"{DENSE}, ffn_gate.bias? n_ff, {optional(FFN_BIASES)}"
EXPERTS, WIDE_EXPERTS = experts("n_ff_exp"), experts("n_ff")
FUSABLE_EXPERTS = fusable_experts("n_ff_exp")
ROUTER_BIAS, ANY_ROUTER_BIAS = "exp_probs_b.bias n_expert", "exp_probs_b.bias? n_expert"
SHARED, COUNTED_SHARED = gated("_shexp", "n_ff_shexp"), gated("_shexp", "n_ff_exp*n_expert_shared")
ONE_SHARED = gated("_shexp", "n_ff_exp")
GATED_SHARED = f"ffn_gate_inp_shexp n_embd, {SHARED}"
SIZED_OR_COUNTED_SHARED = either("has_n_ff_shexp", SHARED, COUNTED_SHARED)
LATENT_PROJECTIONS = "ffn_latent_down n_embd moe_n_embd, ffn_latent_up moe_n_embd n_embd"
LATENT_EXPERTS = f"{experts('n_ff_exp', 'moe_n_embd')}, {LATENT_PROJECTIONS}"
LLAMA_LAYER = joined(NORMS, ANY_OUTPUT_BIAS, ATTENTION)
LLAMA_FFN = either("n_expert", gate_optional("n_ff"), BIASABLE_DENSE)
LLAMA = stack(ANY_ROPE, LLAMA_LAYER, LLAMA_FFN)

# What a layer that predicts a further token has beside the usual.
NEXTN_INPUT = f"nextn.eh_proj.weight 2*n_embd n_embd, {each('nextn.enorm.weight nextn.hnorm.weight')}"
NEXTN_NORM = "nextn.shared_head_norm.weight n_embd"
NEXTN = when(
    "nextn",
    NEXTN_INPUT,
    optional(NEXTN_NORM),
    each("embed_tokens.weight? shared_head_head.weight?", "n_embd n_vocab", "nextn."),
)

# A decision model ends in plain encoder layers, and a head that scores each option.
DECISION_LAYER = joined(BIASED_NORMS, with_biases("attn_qkv n_embd 3*n_embd, attn_output n_embd n_embd"), BIASED_FFN)
DECISION_HEAD = f"token_types n_embd 3, {with_biases('cls.norm n_embd, cls n_embd n_embd, cls.output n_embd 1')}"

# Hyper-connections mix several residual streams around each block.
STREAMS = ", ".join(f"hc_{b}_fn hc_dim 2*hc+hc*hc, hc_{b}_base 2*hc+hc*hc, hc_{b}_scale 3" for b in ("attn", "ffn"))
STREAMS_OUTPUT = "output_hc_fn hc_dim hc, output_hc_base hc, output_hc_scale 1"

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
# Kimi's delta attention, without its two gates and ssm_a.
KDA = joined(
    attention("kda_dim", "kda_dim", "kda_dim", "kda_dim"),
    each("q k v", "d_conv 1 kda_dim", "ssm_conv1d_"),
    "ssm_beta n_embd n_head_kda, ssm_dt.bias kda_dim, ssm_norm n_embd_head_kda",
)
KDA_FORGET, KDA_GATE = (f"ssm_{g}_a n_embd n_embd_head_kda, ssm_{g}_b n_embd_head_kda kda_dim" for g in "fg")
