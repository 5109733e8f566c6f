"""What is known of one `model_type` of config.json: only how it differs from its architecture's record."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint.names import LLAMA, Naming

if TYPE_CHECKING:
    from ggufscope.arch.checkpoint.config import ConfigWords

Default = float | str | None  # None where transformers derives it, or does without
OwnWord = Callable[["ConfigWords"], int]
OwnWords = Mapping[str, str | OwnWord]  # a formula will do

QKV = "attn_q attn_k attn_v attn_qkv"
ATTENTION, FFN = f"{QKV} attn_output", "ffn_gate ffn_up ffn_down"
# By the field that switches them on: the modules that then have a bias.
BIASES = {
    "attention_bias": ATTENTION,
    "mlp_bias": f"{FFN} ffn_gate_shexp ffn_up_shexp ffn_down_shexp",
    **dict.fromkeys(("qkv_bias", "use_qkv_bias"), QKV),
    **dict.fromkeys(("use_conv_bias", "mamba_conv_bias"), "ssm_conv1d"),
    "mamba_proj_bias": "ssm_in ssm_out",
}


@dataclass(frozen=True)
class ModelType:
    """Its checkpoints have the tensors that the record requires, and not the optional ones."""

    name: str
    # transformers' own, for each field that shapes a tensor; each is then a word. Without any, no shape is checked.
    defaults: Mapping[str, Default] = field(default_factory=dict)
    naming: Naming = LLAMA
    names: Sequence[str] = ()  # tables, over those of the naming
    other_naming: Naming | None = None  # that loads too, and has its layers elsewhere
    class_prefix: str = ""  # where it borrows the classes of another type
    layer: str | p.Parts = ""  # beside or in place of the record's tensors; an optional one is then allowed
    outside: str | p.Parts = ""
    words: OwnWords = field(default_factory=dict)
    biases: Mapping[str, str] = field(default_factory=dict)  # over BIASES; those under "1" are always there
    # The multimodal types whose text model this is unless they name another, and whether they tie their embedding.
    wrappers: Mapping[str, bool] = field(default_factory=dict)
    loads_wrapped: bool = False  # its class also takes the names that a wrapper has saved
    converts_without_mtp: bool = False  # llama.cpp's converter never counts its prediction layers
    never_tied: bool = False  # whatever tie_word_embeddings says
    lists_prediction_layers: bool = False  # its per-layer lists may go on for them
    either_way: bool = False  # fused experts load transposed as well


def usual(
    vocab: int, hidden: int, ffn: int | None, layers: int | None, heads: int, kv_heads: int | None, **others: Default
) -> dict[str, Default]:
    sizes = {"vocab_size": vocab, "hidden_size": hidden, "intermediate_size": ffn, "num_hidden_layers": layers}
    sizes |= {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": None}
    return {**sizes, "tie_word_embeddings": False, **others}


def latent(
    query: int | None, rank: int, nope: int = 128, rope: int = 64, value: int | None = 128
) -> dict[str, Default]:
    ranks = {"q_lora_rank": query, "kv_lora_rank": rank, "attention_bias": False}
    return {**ranks, "qk_nope_head_dim": nope, "qk_rope_head_dim": rope, "v_head_dim": value}


def shared_experts(count: int | None, size: int, shared: int | None, dense: int | None = None) -> dict[str, Default]:
    fields = {"n_routed_experts": count, "moe_intermediate_size": size, "n_shared_experts": shared}
    return {**fields} if dense is None else {**fields, "first_k_dense_replace": dense}


def counted_experts(count: int, size: int, shared: int) -> dict[str, Default]:
    return {"num_experts": count, "moe_intermediate_size": size, "num_shared_experts": shared}


def stepped_experts(count: int, size: int) -> dict[str, Default]:
    return {"num_experts": count, "moe_intermediate_size": size, "decoder_sparse_step": 1}


def mamba(state: int, heads: int | None = None) -> dict[str, Default]:
    fields = {"mamba_d_state": state, "mamba_d_conv": 4, "mamba_expand": 2}
    fields |= {"mamba_n_heads": heads, "mamba_n_groups": 1} if heads else {}
    return {**fields, "mamba_conv_bias": True, "mamba_proj_bias": False}


def time_step_rank(w: ConfigWords) -> int:
    return w.number(k.DT_RANK) or -(-w["n_embd"] // 16)


def recurrent(otherwise: OwnWord) -> OwnWord:
    """By layer_types, where there is one."""
    return lambda w: kind in _RECURRENT if (kind := w.item("layer_types")) else otherwise(w)


def overridden(name: str, older: str) -> OwnWord:
    """A field, unless the configuration has an older one for it."""
    return lambda w: w.stated(older) or w.stated(name)


def indexed(otherwise: OwnWord) -> OwnWord:
    """Whether the layer has an indexer of its own."""

    def has_one(w: ConfigWords) -> int:
        kinds = w.config.field("indexer_types") or w.config.field("index_topk_pattern")
        if isinstance(kinds, list | str):
            return w.layer < len(kinds) and kinds[w.layer] in ("full", "F")
        return otherwise(w)

    return has_one


def at_index_frequency(w: ConfigWords) -> int:
    return max(w.layer - w.stated("index_skip_topk_offset", 2) + 1, 0) % max(w.stated("index_topk_freq"), 1) == 0


def delta_attention(heads: int) -> dict[str, Default]:
    return {"linear_num_heads": heads, "linear_head_dim": 128, "linear_conv_kernel_dim": 4}


def without(names: str) -> str:
    return p.each(names, NONE)


NONE = "none"  # as its size: the checkpoint has no such tensor
_RECURRENT = ("linear_attention", "mamba", "conv")
UNBIASED = {"attention_bias": False, "mlp_bias": False}
LATENT_BIASES = {"attention_bias": "attn_q_a attn_kv_a_mqa attn_output"}
ROUTER_BIAS = p.when("router", p.ROUTER_BIAS)
DENSE_UNLESS_ROUTED = p.when("!router", p.DENSE)
KDA_WORDS: OwnWords = {
    "n_head_kda": overridden("linear_num_heads", "linear_attn_config.num_heads"),
    "n_embd_head_kda": overridden("linear_head_dim", "linear_attn_config.head_dim"),
    "d_conv": overridden("linear_conv_kernel_dim", "linear_attn_config.short_conv_kernel_size"),
}
LATENT_OUTPUT_BIAS = p.when("attention_bias n_head_kv", p.OUTPUT_BIAS)
