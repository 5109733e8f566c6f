"""Derivations of the keys that size the tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ggufscope.arch import keys as k
from ggufscope.arch.settings import layers, rope
from ggufscope.arch.settings.record import UnknownError, alike

if TYPE_CHECKING:
    from ggufscope.arch.settings.reading import Reading

_CONTEXT = f"{k.KEYS[k.N_CTX_TRAIN].fields} max_sequence_length model_max_length max_context_length max_seqlen"


def first(value: Any) -> Any:
    """Of a value that may be given for each layer."""
    return value[0] if isinstance(value, list) else value


def rounded_up(size: float, step: int) -> int:
    return -(-int(size) // step) * step


def context(c: Reading) -> Any:
    return c[_CONTEXT]


def context_or(*others: int) -> Callable[[Reading], Any]:
    """Where the converter writes a length of its own."""
    return lambda c: alike(*filter(None, [c.get(_CONTEXT)]), *others)


def feed_forward(c: Reading) -> Any:
    dense = "prefix_dense_intermediate_size dense_intermediate_size intermediate_size_mlp mlp_hidden_size"
    return c.each(f"{dense} {k.KEYS[k.N_FF].fields} ffn_config.ffn_hidden_size n_ff")


def needs_feed_forward(c: Reading) -> bool:
    """Where all layers have experts of a stated size, only a list may still tell what kind each layer is."""
    return c.has_tensor("ffn_down.") or k.N_FF_EXP not in c.stated or isinstance(c.meant(k.N_FF), list)


def fourfold(c: Reading) -> Any:
    return c.get("n_inner ffn_hidden_size intermediate_size") or 4 * c.meant(k.N_EMBD)


def projected(c: Reading) -> Any:
    """The width of an embedding, which a last matrix may change."""
    matrix = c.tensors.get("dense_2.weight")
    return matrix.rows if matrix else c.meant(k.N_EMBD)


def heads(c: Reading) -> Any:
    return c.each(f"num_attention_heads_per_layer num_query_heads {k.KEYS[k.N_HEAD].fields}")


def is_absorbed(c: Reading) -> bool:
    """Whether latent attention runs on the latent itself, as one wide head. Older files expand it into all heads."""
    return c.has_tensor("attn_k_b") or any(key in c.stated for key in k.MLA_HEAD_SIZES)


def kv_heads(c: Reading) -> Any:
    older = "num_key_value_heads_per_layer num_query_groups num_attention_groups"
    fields = f"{older} {k.KEYS[k.N_HEAD_KV].fields}"
    if is_absorbed(c) or (c.find("multi_query") and not c.find("new_decoder_architecture")):
        count = 1
    else:
        count = c.each(fields) if c.find(fields) else c.meant(k.N_HEAD)
    if not layers.state_is(c, "without KV heads"):
        return count
    return [0 if has_state else count for has_state in c.meant(k.RECURRENT_LAYERS)]


def key_size(c: Reading) -> Any:
    if is_absorbed(c):
        return c["kv_lora_rank"] + c["qk_rope_head_dim"]
    return c["qk_nope_head_dim"] + c["qk_rope_head_dim"] if c.get("qk_nope_head_dim") else rope.head_size(c)


def value_size(c: Reading) -> Any:
    return c["kv_lora_rank"] if is_absorbed(c) else c.get("v_head_dim") or rope.head_size(c)


def assumed_head_size(c: Reading) -> Any:
    count = first(c.does(k.N_HEAD))
    return c.does(k.N_EMBD) // count if count else 0


def experts(c: Reading) -> Any:
    count = c.get(f"{k.KEYS[k.N_EXPERT].fields} moe_num_primary_experts moe_n_experts", 0)
    return count if count > 1 else alike(count, 0)


def experts_used(c: Reading) -> Any:
    fields = f"moe_top_k {k.KEYS[k.N_EXPERT_USED].fields} moe_num_active_primary_experts moe_router_topk"
    count = c.each(fields) if c.find(fields) else 0
    return count if c.meant(k.N_EXPERT) > 1 else alike(count, 0)


def shared_experts(c: Reading) -> Any:
    fields = f"{k.KEYS[k.N_EXPERT_SHARED].fields} num_shared_expert"
    return c.each(fields) if c.find(fields) else 0


def shared_size(c: Reading) -> Any:
    named = c.get(f"{k.KEYS[k.N_FF_SHEXP].fields} share_expert_dim shared_experts_intermediate_size")
    return first(c.meant(k.N_FF_EXP)) * c.meant(k.N_EXPERT_SHARED) if named is None else named


def all_shared_experts(c: Reading) -> Any:
    """What some loaders take for the shared experts' size."""
    return first(c.does(k.N_FF_EXP)) * max(c.stated.get(k.N_EXPERT_SHARED, 1), 1)


def no_gating(c: Reading) -> Any:
    return c.assumed(k.GATING)


def clamps(fields: str) -> Callable[[Reading], Any]:
    return lambda c: c.each(fields) if c.find(fields) else 0


def inner_size(c: Reading) -> Any:
    if size := c.get("linear_value_head_dim"):
        return size * c["linear_num_value_heads"]
    if count := c.get("mamba_num_heads"):
        return count * c["mamba_head_dim hidden_size_per_head"]
    return c.get("mamba_d_ssm") or int(c.get("mamba_expand expand", 2) * c.meant(k.N_EMBD))


def time_step_rank(c: Reading) -> Any:
    """The number of heads, where the layer has heads."""
    if count := c.get("linear_num_value_heads mamba_n_heads mamba_num_heads"):
        return count
    if c.requires(k.N_GROUP):
        return c.meant(k.D_INNER) // c.get("mamba_d_head mamba_head_dim head_dim", 64)
    if not c.requires(k.DT_RANK):
        raise UnknownError
    fields = "time_step_rank mamba_dt_rank dt_rank"
    return -(-c.meant(k.N_EMBD) // 16) if c.find(fields) in (None, "auto") else c[fields]
