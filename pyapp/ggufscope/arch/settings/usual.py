"""The usual table: for each key, what config.json makes it, and what llama.cpp takes where it is absent."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ggufscope.arch import keys as k
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.record import ANY, MAIN_LAYERS, SIGMOID, SOFTMAX, SQRT_SOFTPLUS, Rule, UnknownError

if TYPE_CHECKING:
    from ggufscope.arch.settings.reading import Reading

_GATINGS = {"softmax": SOFTMAX, "sigmoid": SIGMOID, "sqrtsoftplus": SQRT_SOFTPLUS}
_GATING_FIELDS = """scoring_func score_function score_func moe_router_activation moe_router_activation_func
    expert_selection_fn router_score_func router_score_function"""
_ACTIVATION_FIELDS = """hidden_activation hidden_act activation_function mlp_hidden_act activation
    ffn_config.ffn_act_fn.name"""
_MEAN, _CLS = 1, 2  # values of pooling_type


def unknown(_: Reading) -> Any:
    raise UnknownError


def _never(_: Reading) -> bool:
    return False


def _field(fields: str, otherwise: Any) -> Callable[[Reading], Any]:
    return lambda c: c.get(fields, otherwise)


def _text(fields: str) -> Callable[[Reading], Any]:
    return lambda c: unknown(c) if (value := c.find(fields)) is None else value


def _like(key: str) -> Callable[[Reading], Any]:
    return lambda c: c.does(key)


def _fields(key: str, more: str = "") -> str:
    return f"{k.KEYS[key].fields} {more}"


def _attends(c: Reading) -> bool:
    return not layers.state_is(c, "all")


def _has_logits(c: Reading) -> bool:
    return not (c.record and c.record.task == "embed")


def _routes(c: Reading) -> bool:
    return bool(c.does(k.N_EXPERT) > 1)


def _has_tables(c: Reading) -> bool:
    return bool(c.does(k.PLE_LAYERS))


def _last_eos(c: Reading) -> Any:
    return ids[-1] if isinstance(ids := c.each("eos_token_id"), list) else ids


def _scale(fields: str, matters: Callable[[Reading], Any] = lambda _: True) -> Rule:
    return Rule(_field(fields, 1), 1, matters, "error", zero=1)


def _limit(fields: str) -> Rule:
    return Rule(_field(fields, 0), ignored="error")


def _yarn(name: str, usual: int) -> Rule:
    return Rule(lambda c: c.get(rope.fields(name)) or usual, usual, rope.is_yarn, "error")


def _attention_scale(c: Reading) -> Any:
    if scalar := c.get("query_pre_attn_scalar"):
        return float(scalar) ** -0.5
    return c.get("attention_multiplier attention_softmax_scale attn_config.softmax_scale") or _usual_scale(c)


def _usual_scale(c: Reading) -> float:
    return float(sizes.first(c.does(k.N_EMBD_HEAD_K)) ** -0.5)


def _activation(c: Reading) -> Any:
    return c.settings.activation or unknown(c)


def _classes(c: Reading) -> int:
    return head.rows if (head := c.tensors.get("cls.output.weight")) else 0


def _ranks(c: Reading) -> bool:
    """The converter tells a language model that ranks by its name, and makes a head of the rows for yes and no."""
    return _classes(c) == 2 and bool(c.record and c.record.task == "generate")


def _is_causal(c: Reading) -> bool:
    return c.find("is_causal") is not False and c.find("use_bidirectional_attention") not in (True, "all")


def _pooling(c: Reading) -> Any:
    if _ranks(c):
        return k.RANK_POOLING
    if k.POOLING in c.beside:
        c.used.append("modules.json")
        return c.beside[k.POOLING]
    return unknown(c) if c.stated.get(k.POOLING) else 0


def _labels(c: Reading) -> Any:
    if _ranks(c):
        return ["yes", "no"]
    named = sorted(c.names_under("id2label"), key=int)[:1024]  # as many as are read of the key
    return [c.find(f"id2label.{number}") for number in named] or unknown(c)


USUAL: dict[str, Rule] = {
    MAIN_LAYERS: Rule(_fields(k.N_LAYER, "num_transformer_layers")),
    k.N_LAYER: Rule(lambda c: c.meant(MAIN_LAYERS) + c.meant(k.N_NEXTN)),
    k.N_NEXTN: Rule(layers.predicting),
    k.N_EMBD: Rule(_fields(k.N_EMBD, "n_embed model_dim")),
    k.N_CTX_TRAIN: Rule(sizes.context),
    k.N_VOCAB: Rule("vocab_size", matters=_never),
    k.N_FF: Rule(sizes.feed_forward, matters=sizes.needs_feed_forward),
    k.N_EMBD_OUT: Rule(lambda c: c.meant(k.N_EMBD), _like(k.N_EMBD), zero=_like(k.N_EMBD)),
    k.ACTIVATION: Rule(lambda c: c.find(_ACTIVATION_FIELDS) or _activation(c), _activation, ignored="error"),
    k.PARALLEL_RESIDUAL: Rule(_field("use_parallel_residual", True), matters=_never),
    k.LOGIT_SCALE: _scale("logit_scale logits_scaling output_multiplier output_multiplier_scale"),
    k.EMBEDDING_SCALE: _scale(
        "embedding_multiplier embedding_scale embed_scale embedding_multiplier_scale scale_emb input_embedding_scale"
    ),
    k.RESIDUAL_SCALE: _scale("residual_multiplier layernorm_full_attention_alpha full_attn_alpha_factor"),
    k.ATTENTION_CAP: _limit("attn_logit_softcapping"),
    k.FINAL_CAP: Rule(_field("final_logit_softcapping softmax_tanh_gating", 0), 0, _has_logits, "error"),
    "router_logit_softcapping": _limit("router_logit_softcapping moe_router_logit_softcapping"),
    k.POOLING: Rule(_pooling, ignored="warning"),
    k.LABELS: Rule(_labels, matters=lambda c: _classes(c) > 1),
    "classifier.pooling_type": Rule(
        lambda c: {"mean": _MEAN, "cls": _CLS}.get(c.find("classifier_pooling")) or unknown(c),
        _MEAN,
        lambda c: c.has_tensor("cls."),
    ),
    "classifier.activation": Rule(_text("classifier_activation"), matters=_never),
    "classifier_free_guidance": Rule(False, False),
    "tensor_data_layout": Rule(ANY, matters=_never),
    # Norms. An architecture requires the epsilon that it uses
    k.RMS_EPSILON: Rule(_fields(k.RMS_EPSILON, "layernorm_epsilon layer_norm_eps norm_epsilon"), unknown),
    k.NORM_EPSILON: Rule(_fields(k.NORM_EPSILON, "norm_epsilon norm_eps rms_norm_eps"), unknown),
    # Attention
    k.N_HEAD: Rule(sizes.heads),
    k.N_HEAD_KV: Rule(sizes.kv_heads, _like(k.N_HEAD), _attends),
    k.N_EMBD_HEAD_K: Rule(sizes.key_size, sizes.assumed_head_size, _attends),
    k.N_EMBD_HEAD_V: Rule(sizes.value_size, sizes.assumed_head_size, _attends),
    k.SWA_HEAD_SIZES[0]: Rule(lambda c: c.meant(k.N_EMBD_HEAD_K), _like(k.N_EMBD_HEAD_K), layers.slides),
    k.SWA_HEAD_SIZES[1]: Rule(lambda c: c.meant(k.N_EMBD_HEAD_V), _like(k.N_EMBD_HEAD_V), layers.slides),
    k.MLA_HEAD_SIZES[0]: Rule(lambda c: c["qk_nope_head_dim"] + c["qk_rope_head_dim"], matters=sizes.is_absorbed),
    k.MLA_HEAD_SIZES[1]: Rule("v_head_dim", matters=sizes.is_absorbed),
    k.N_LORA_Q: Rule(_field("q_lora_rank", 0)),
    k.CAUSAL: Rule(_is_causal, True),
    k.ATTENTION_SCALE: Rule(_attention_scale, _usual_scale, _attends, "error", zero=_usual_scale),
    k.CLAMP_QKV: _limit("clip_qkv attn_config.clip_qkv"),
    "attention.value_scale": _scale("attention_value_scale dflash_config.attention_value_scale"),
    k.TEMPERATURE_SCALE: Rule(
        _field(rope.fields("llama_4_scaling_beta"), 0), ignored=lambda c: int(c.meant(k.N_CTX_ORIGINAL))
    ),
    k.N_SWA: Rule(
        layers.window_size,
        layers.assumed_window_size,
        lambda c: any(c.meant(k.SWA_PATTERN)) or layers.assumed_window_size(c),
        layers.same_up_to,
    ),
    k.SWA_PATTERN: Rule(layers.sliding, layers.assumed_sliding, _like(k.N_SWA), layers.same_up_to),
    k.ROPE_PATTERN: Rule(layers.rotated, True, rope.is_used, "error"),
    k.INDEXER_TYPES: Rule(layers.indexers, layers.assumed_indexers),
    k.SHARED_KV_LAYERS: Rule(_field("num_kv_shared_layers", 0), ignored="error"),
    # RoPE
    k.N_ROT: Rule(rope.dimensions, _like(k.N_EMBD_HEAD_K), rope.is_used),
    k.N_ROT_SWA: Rule(rope.sliding_dimensions, _like(k.N_ROT), lambda c: rope.is_used(c) and layers.slides(c)),
    k.ROPE_BASE: Rule(rope.base, 10_000, rope.is_used),
    k.ROPE_BASE_SWA: Rule(rope.sliding_base, _like(k.ROPE_BASE), layers.slides, "error"),
    k.ROPE_SCALING: Rule(rope.scaling, lambda _: "linear", rope.is_used),
    k.ROPE_FACTOR: Rule(rope.factor, lambda c: c.stated.get(k.OLD_ROPE_FACTOR, 1), rope.is_used, zero=1),
    k.OLD_ROPE_FACTOR: Rule(lambda c: ANY if k.ROPE_FACTOR in c.stated else rope.factor(c), matters=_never, zero=1),
    k.N_CTX_ORIGINAL: Rule(
        rope.original_context,
        lambda c: c.stated.get(k.N_CTX_TRAIN, 0),
        lambda c: rope.needs_original_context(c) if c.checkpoint else rope.is_yarn(c) or rope.LONG in c.tensors,
    ),
    k.ROPE_ATTENTION: Rule(rope.magnitude, 1, rope.is_used),
    k.YARN_MAGNITUDE: Rule(rope.yarn_magnitude, rope.done_yarn_magnitude, rope.is_yarn, "error"),
    k.YARN_BETAS[0]: _yarn("beta_fast", 32),
    k.YARN_BETAS[1]: _yarn("beta_slow", 1),
    "rope.scaling.yarn_ext_factor": Rule(_field(rope.fields("extrapolation_factor"), 1), 1, _never),
    "rope.scaling.yarn_truncate": Rule(_field(rope.fields("truncate"), True), True, rope.is_yarn, "warning"),
    k.YARN_LOG_MULTIPLIER: Rule(
        lambda c: 0.1 * c.get(rope.fields("mscale_all_dim"), 0),
        matters=lambda c: rope.is_yarn(c) and (c.reads(k.N_LORA_KV) or c.reads(k.YARN_LOG_MULTIPLIER)),
        ignored="error",
    ),
    k.ROPE_SWITCH: Rule(ANY, True),
    "rope.scaling.alpha": Rule(ANY),
    k.ROPE_SECTIONS: Rule(rope.sections, lambda _: [0, 0, 0, 0], lambda c: k.ROPE_SECTIONS in c.settings.reads),
    "rope.section_order": Rule(lambda _: "tyxz", lambda _: "tyxz"),
    # Experts
    k.N_EXPERT: Rule(sizes.experts),
    k.N_EXPERT_USED: Rule(sizes.experts_used, matters=_routes),
    k.N_EXPERT_SHARED: Rule(lambda c: sizes.first(sizes.shared_experts(c)), matters=_routes),
    k.N_FF_EXP: Rule(
        "moe_intermediate_size expert_intermediate_size moe_ffn_hidden_size intermediate_size",
        lambda c: sizes.first(c.does(k.N_FF)) // sizes.first(c.does(k.N_EXPERT_USED)),
        _routes,
    ),
    k.N_FF_SHEXP: Rule(sizes.shared_size, matters=lambda c: c.has_tensor("_shexp")),
    k.N_LAYER_DENSE: Rule(layers.leading_dense),
    k.WEIGHTS_NORM: Rule("norm_topk_prob route_norm moe_renormalize norm_expert_weight", False, _routes, "error"),
    k.WEIGHTS_SCALE: _scale(
        "routed_scaling_factor route_scale router_scaling_factor moe_routed_scaling_factor moe_router_scaling_factor",
        _routes,
    ),
    k.GATING: Rule(lambda c: _GATINGS[_text(_GATING_FIELDS)(c)], SOFTMAX, _routes, "error", zero=sizes.no_gating),
    k.N_EXPERT_GROUPS: Rule(_field("n_group num_expert_group", 1), 1, _routes, zero=1),
    k.N_GROUPS_USED: Rule(_field("topk_group", 1), 0, lambda c: _routes(c) and c.does(k.N_EXPERT_GROUPS) > 1),
    k.MOE_STEP: Rule("interleave_moe_layer_step moe_layer_interval"),
    "moe_every_n_layers": Rule(_field("moe_every_n_layers moe_every_n_layer decoder_sparse_step", 1), matters=_never),
    k.MOE_LATENT: Rule(_field("moe_latent_size moe_hidden_size latent_dim", 0), matters=_routes),
    "expert_latent_length": Rule(_field("routed_expert_hidden_size", 0)),
    k.SWIGLU_CLAMP: Rule(sizes.clamps("swiglu_limits expert_swiglu_limit_list swiglu_limit")),
    k.SHARED_CLAMP: Rule(sizes.clamps("swiglu_limits_shared share_expert_swiglu_limit_list swiglu_limit")),
    "swiglu_clamp": Rule(sizes.clamps("ffn_clamp_threshold")),
    # Layers that carry a state
    k.RECURRENT_LAYERS: Rule(
        layers.recurrent,
        lambda c: [(layer + 1) % c.stated.get(k.INTERVAL, layers.assumed_interval(c)) != 0 for layer in c.layers],
    ),
    k.INTERVAL: Rule(layers.interval, matters=_never),
    k.D_CONV: Rule(
        f"linear_attn_config.short_conv_kernel_size {_fields(k.D_CONV)} d_conv short_conv_kernel_size cca_time0"
    ),
    k.D_INNER: Rule(sizes.inner_size),
    k.D_STATE: Rule(_fields(k.D_STATE, "d_state mamba_state_dim")),
    k.DT_RANK: Rule(sizes.time_step_rank),
    k.N_GROUP: Rule(_fields(k.N_GROUP, "mamba_num_groups")),
    k.KDA_HEAD_SIZE: Rule("linear_attn_config.head_dim linear_head_dim head_dim"),
    "kda.gate_lower_bound": Rule("linear_attn_config.gate_lower_bound linear_lower_bound kda_lower_bound"),
    k.L_CACHE: Rule("conv_L_cache conv_kernel_size sconv_kernel_size"),
    "wkv.head_size": Rule("head_size head_dim"),
    # Tables of n-grams, and inputs for each layer
    k.N_EMBD_PER_LAYER: Rule(
        "hidden_size_per_layer_input engram_head_dim", matters=lambda c: not c.reads(k.PLE_LAYERS) or _has_tables(c)
    ),
    "ple.ngram_size": Rule("ngram_size engram_max_ngram_size", matters=_has_tables),
    "ple.heads_per_ngram": Rule("heads_per_ngram engram_n_heads", matters=_has_tables),
    "ple.conv_kernel": Rule("ple_conv_kernel_size", matters=_has_tables),
    "ple.eos_token_id": Rule(_last_eos, matters=_has_tables),
    "ple.image_token_id": Rule("image_token_id", matters=_has_tables),
    "engram.pad_token_id": Rule("engram_pad_token_id", matters=_has_tables),
    "mudd.feed_forward_length": Rule("mudd_inter", matters=_like("mudd.tap_count")),
    "mudd.tap_indices": Rule(unknown, matters=_like("mudd.tap_count")),
    # The encoder's and decoder's stacks
    k.N_LAYER_DECODER: Rule(lambda c: c.get("num_decoder_layers") or c.meant(MAIN_LAYERS), _like(k.N_LAYER)),
    "decoder_start_token_id": Rule("decoder_start_token_id", -1),
}
# Copied from a field.
_COPIED = {
    k.N_LORA_KV: "kv_lora_rank",
    k.N_VOCAB_UNPADDED: "unpadded_vocab_size",
    k.N_STREAM: "hc_mult hc_count n_streams",
    k.RESIDUAL_BLOCK: "attn_res_block_size n_layers_per_attn_res_block",
    k.SITU[0]: "activation_situ_beta mlp_gate_softcap",
    k.SITU[1]: "activation_situ_linear_beta mlp_up_softcap",
    k.INDEXER[0]: "index_n_heads indexer_n_heads dsa_config.index_num_heads dsa.n_heads",
    k.INDEXER[1]: "index_head_dim indexer_head_dim dsa_config.index_head_dim dsa.head_dim",
    k.INDEXER[2]: "index_topk indexer_budget dsa_config.index_topk dsa.topk",
    "attention.relative_buckets_count": "relative_attention_num_buckets",
    "attention.output_group_count": "o_groups",
    "attention.output_lora_rank": "o_lora_rank",
    "attention.compress_rope_freq_base": "compress_rope_theta",
    "hyper_connection.sinkhorn_iterations": "hc_sinkhorn_iters",
    "hyper_connection.epsilon": "hc_eps",
    "hyper_connection.magnitude": "hc_magnitude",
    "hyper_connection.low_rank": "hc_lowrank",
    "post_norm_epsilon": "post_norm_eps",
    "router_hidden_size": "router_hidden_size",
}
USUAL |= {key: Rule(fields) for key, fields in _COPIED.items()}
