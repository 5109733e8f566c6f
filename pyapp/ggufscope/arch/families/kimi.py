"""Kimi: layers of delta attention between those of latent attention."""

from dataclasses import replace

from ggufscope.arch import constraints
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture

_LATENT = joined(p.LATENT, either("@attn_kv_b", p.UNABSORBED, p.ABSORBED))
_SHARED = either("n_expert_shared", optional(p.COUNTED_SHARED), optional(p.ONE_SHARED))
KIMI_LINEAR = Architecture(
    "kimi-linear",
    stack(
        p.UNTIED,
        p.NORMS,
        either(
            "n_head_kv", joined(_LATENT, p.LATENT_QUERY), joined(p.KDA, p.KDA_FORGET, p.KDA_GATE, "ssm_a. 1 n_head_kda")
        ),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, _SHARED),
    ),
    keys=[*k.KDA, *k.EXPERTS, k.GATING],
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent_in_some_layers],
    rewrites=[k.N_HEAD_KV, k.N_EMBD_HEAD_K],
)

_K3_OUTPUT = joined(p.UNTIED, when("attn_res_block_size", "output_res_score n_embd"))
_K3_LAYER = joined(
    p.NORMS,
    when("attn_res_block_size", each("attn_res_score ffn_res_score")),
    when("n_head_kv", _LATENT, either("@attn_q_a_norm", p.LOW_RANK_QUERY, p.LATENT_QUERY)),
    when("n_head_kv", "attn_gate? n_embd n_head*n_embd_head_v_mla"),
    when("!n_head_kv", p.KDA, p.KDA_FORGET, "ssm_g n_embd kda_dim, ssm_a. n_head_kda"),
    p.after_dense(
        when("n_expert_latent", p.experts("n_ff_exp", "n_expert_latent"), "ffn_routed_norm? n_expert_latent"),
        when("n_expert_latent", "ffn_routed_down n_embd n_expert_latent, ffn_routed_up n_expert_latent n_embd"),
        when("!n_expert_latent", p.EXPERTS),
        p.ROUTER_BIAS,
        _SHARED,
    ),
)
KIMI_K3 = Architecture(
    "kimi-k3",
    stack(_K3_OUTPUT, _K3_LAYER),
    keys=[*KIMI_LINEAR.keys, k.RESIDUAL_BLOCK, *k.SITU],
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent_in_some_layers],
    recent=NEW,
)
KIMI_K31 = replace(
    KIMI_K3,
    name="kimi-k31",
    tensors=stack(_K3_OUTPUT, _K3_LAYER, when("n_head_kv indexer_top_k indexed", p.INDEXER)),
    keys=[*KIMI_K3.keys, *k.INDEXER],
    cache=Cache("without KV heads", indexer=Indexer(), from_config=False),
    model_types=[],
)
