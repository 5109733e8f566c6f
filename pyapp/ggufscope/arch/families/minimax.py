"""MiniMax."""

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import positive
from ggufscope.arch.conversion import Drop, add_one
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import each, either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers, rope
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import BY_SIGMOID, NORMALIZED, SIGMOID, Derivations, Settings

_DECAYS = f"slopes 1 1 n_head, {each('q_decay k_decay', '1 block_size n_head')}, decay block_size block_size n_head 1"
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
    classes="MiniMaxM1* MiniMaxText01*",
    conversion=[Drop(r"\.(slope_rate|(query|key|diagonal)_decay)$", conversion.BUFFERS.why)],
    model_types=[
        ModelType("minimax_m1"),
        ModelType("minimax_text_01"),
        ModelType(
            "minimax",
            usual(32000, 4096, 14336, 32, 32, 8, num_local_experts=8, block_size=256),
            names=[
                n.SPARSE_BLOCK,
                n.under(
                    "self_attn",
                    "attn_norm_2 norm, attn_qkv qkv_proj, attn_gate output_gate, attn_output o_proj|out_proj",
                ),
                n.under(
                    "self_attn", "slopes slope_rate., q_decay query_decay., k_decay key_decay., decay diagonal_decay."
                ),
            ],
            layer=joined(p.WIDE_EXPERTS, when("recurrent", _DECAYS)),
            words={"recurrent": m.recurrent(lambda w: w.layer % 2)},
        ),
    ],
    settings=Settings(reads=[k.INTERVAL, k.RECURRENT_LAYERS], assumes=NORMALIZED),
)
MINIMAX_M2 = Architecture(
    "minimax-m2",
    stack(
        p.UNTIED, p.NORMS, p.ATTENTION, "attn_q_norm n_embd_q, attn_k_norm n_embd_k_gqa", p.ROUTER_BIAS, p.WIDE_EXPERTS
    ),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    gating="by key",
    rope=Rope(5_000_000, partial=True),
    classes="MiniMaxM2*",
    conversion=[],
    model_types=[
        ModelType(
            "minimax_m2",
            usual(200064, 3072, 1536, 62, 48, 8, head_dim=128, num_local_experts=256),
            names=[n.SPARSE_BLOCK, n.under("block_sparse_moe|mlp", "exp_probs_b.bias e_score_correction_bias")],
        )
    ],
    settings=Settings(defaults=BY_SIGMOID, reads=[k.GATING], assumes=NORMALIZED | {k.GATING: 0}),
    forward=Decoder("neox", qk_norm="all", checkpoint=NORMALIZED | {k.GATING: SIGMOID}),
)


def _is_dense(w: ConfigWords) -> int:
    return kind == "dense" if (kind := w.item("mlp_layer_types")) else not w.stated("moe_layer_freq", 1)


def _is_indexed(w: ConfigWords) -> int:
    kind = w.item("layer_types")
    return kind != "full_attention" if kind else w.stated("sparse_attention_config.sparse_attention_freq")


def _turned(c: Reading) -> int:
    """transformers does not read rotary_dim."""
    return int(c.meant(k.N_EMBD_HEAD_K) * (1 if rope.kind(c) == "proportional" else rope.share(c)))


_M3_MEANT: Derivations = {
    k.N_FF_EXP: "intermediate_size",
    **dict.fromkeys((k.SWIGLU_CLAMP, k.SHARED_CLAMP), 0),
    k.INDEXER[0]: "sparse_attention_config.sparse_num_index_heads index_n_heads",
    k.INDEXER[1]: "sparse_attention_config.sparse_index_dim index_head_dim",
    k.INDEXER[2]: "sparse_attention_config.sparse_topk_blocks index_topk_blocks",
    "attention.indexer.block_size": "sparse_attention_config.sparse_block_size index_block_size",
    "attention.indexer.local_blocks": "sparse_attention_config.sparse_local_block index_local_blocks",
    k.INDEXER_TYPES: lambda c: (
        [bool(flag) for flag in c.items("sparse_attention_config.sparse_attention_freq")]
        or [kind != "full_attention" for kind in layers.kinds(c)]
    ),
}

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
    classes="MiniMaxM3Sparse* MiniMaxM3Sparse+",
    conversion=[add_one(widens=True)],
    model_types=[
        ModelType(
            "minimax_m3_vl_text",
            usual(200064, 6144, 3072, 60, 64, 4, head_dim=128, num_local_experts=128, mlp_layer_types=None)
            | {"dense_intermediate_size": 12288, "shared_intermediate_size": 3072}
            | {"index_n_heads": 4, "index_head_dim": 128},
            names=[
                n.SPARSE_BLOCK,
                n.gated("block_sparse_moe.shared_experts|mlp.shared_experts", "_shexp"),
                n.under("block_sparse_moe|mlp.gate", "exp_probs_b.bias e_score_correction_bias"),
                "ffn_gate_up mlp.gate_up_proj, ffn_gate_up_shexp mlp.shared_experts.gate_up_proj",
                *(
                    f"indexer.{own} self_attn.index_{own}|self_attn.indexer.{own}"
                    for own in ("q_proj", "k_proj", "q_norm", "k_norm")
                ),
            ],
            layer=when("router", p.SHARED),
            words={
                "n_ff": "dense_intermediate_size",
                "n_ff_exp": "intermediate_size",
                "leading_dense": _is_dense,
                "indexed": _is_indexed,
                "indexer_n_head": m.overridden("index_n_heads", "sparse_attention_config.sparse_num_index_heads"),
                "indexer_head_size": m.overridden("index_head_dim", "sparse_attention_config.sparse_index_dim"),
            },
            wrappers={"minimax_m3_vl": False},
        )
    ],
    settings=Settings(
        meant=_M3_MEANT,
        defaults=BY_SIGMOID | {"norm_topk_prob": True, "n_shared_experts": 1},
        reads=[k.INDEXER_TYPES, k.N_LAYER_DENSE, k.WEIGHTS_NORM, k.WEIGHTS_SCALE],
        assumes={k.INDEXER_TYPES: lambda c: [layer >= c.does(k.N_LAYER_DENSE) for layer in c.layers]},
        activation=None,
        fixed={"swiglu_limit": 7, "swiglu_alpha": 1.702},
    ),
    forward=Decoder(
        "neox",
        swiglu_oai=lambda s: (s.field("swiglu_alpha"), s.field("swiglu_limit")),
        checkpoint=NORMALIZED | {k.GATING: SIGMOID, k.N_ROT: _turned},
        unused=r"\.indexer\.",
    ),
)
