"""MiniMax."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import positive
from ggufscope.arch.parts import either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope

MINIMAX_01 = Architecture(
    "minimax-01",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.gate_optional("n_ff")),
        either(
            "recurrent",
            f"attn_norm_2 n_embd_q, attn_qkv n_embd 3*n_embd_q, {p.GATE}, attn_output n_embd_q n_embd",
            p.ATTENTION,
        ),
    ),
    keys=[k.RMS_EPSILON, "residual_scale"],
    cache=Cache("interval", interval=8, state_of="linear attention", from_config=False),
    recent=NEW,
    rope=Rope(10_000_000, partial=True),
    untied_from=4096,
    model_types=[ModelType("minimax"), ModelType("minimax_m1"), ModelType("minimax_text_01")],
)
MINIMAX_M2 = Architecture(
    "minimax-m2",
    stack(
        p.UNTIED, p.NORMS, p.ATTENTION, "attn_q_norm n_embd_q, attn_k_norm n_embd_k_gqa", p.ROUTER_BIAS, p.WIDE_EXPERTS
    ),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    gating="by key",
    rope=Rope(5_000_000, partial=True),
    rewrites=[k.N_FF],
    model_types=[
        ModelType(
            "minimax_m2",
            usual(200064, 3072, 1536, 62, 48, 8, head_dim=128, num_local_experts=256),
            names=[n.SPARSE_BLOCK, n.under("block_sparse_moe|mlp", "exp_probs_b.bias e_score_correction_bias")],
        )
    ],
)
MINIMAX_M3 = Architecture(
    "minimax-m3",
    stack(
        p.UNTIED,
        joined(p.NORMS, p.ATTENTION, p.QK_NORMS, when("indexed", p.BLOCK_INDEXER)),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, p.COUNTED_SHARED),
    ),
    keys=[*k.EXPERTS, k.GATING, *k.INDEXER, "attention.indexer.block_size", "attention.indexer.local_blocks"],
    cache=Cache(
        indexer=Indexer(
            lambda hparams, layer: layer >= hparams.number(k.N_LAYER_DENSE), with_value=True, scores_by_head=True
        ),
        from_config=False,
    ),
    gating="by key",
    constraints=[positive("attention.indexer.block_size")],
    recent=NEW,
    rope=Rope(5_000_000, partial=True),
    model_types=[ModelType("minimax_m3_vl")],
)
