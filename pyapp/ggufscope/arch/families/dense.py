"""Families of dense transformers, with their forms that have experts."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import each_layer, positive
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.parts import biased, each, either, joined, optional, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Rope

PHI2 = Architecture(
    "phi2",
    stack(f"{p.BIASED_UNTIED}, output.bias n_vocab", biased("attn_norm"), p.NARROW, p.OUTPUT_BIAS, p.BIASED_FFN),
    keys=[k.NORM_EPSILON],
    conversion=[],
    rope=Rope(partial=True),
    model_types=[
        ModelType(
            "phi",
            usual(51200, 2048, 8192, 24, 32, None, qk_layernorm=False),
            names=[
                n.HEAD_NORMS,
                "output_norm final_layernorm, attn_output self_attn.dense, ffn_up mlp.fc1, ffn_down mlp.fc2",
            ],
            layer=when("qk_layernorm", each("q_norm q_norm.bias k_norm k_norm.bias", "n_embd/n_head", "attn_")),
            biases={"1": f"{m.QKV} output"},
        )
    ],
)
PHI3 = Architecture(
    "phi3",
    stack(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.NARROW, p.FUSED_FFN),
    conversion=[],
    rope=Rope(context=4096),
    untied_from=5120,
    model_types=[
        ModelType("phi3", usual(32064, 3072, 8192, 32, 32, None), names=[n.FUSED_FFN, "attn_qkv self_attn.qkv_proj"])
    ],
)
_PHIMOE_OUTPUT = f"{p.BIASED_UNTIED}, output.bias n_vocab, {p.LONG_ROPE.replace('n_rot', 'n_embd_head_k')}"
PHIMOE = Architecture(
    "phimoe",
    stack(_PHIMOE_OUTPUT, p.BIASED_NORMS, p.NARROW, p.OUTPUT_BIAS, p.WIDE_EXPERTS),
    conversion=[],
    rope=Rope(context=4096),
    model_types=[
        ModelType(
            "phimoe",
            usual(32064, 4096, 6400, 32, 32, 8, num_local_experts=16, attention_bias=False, lm_head_bias=False),
            names=[n.SPARSE_BLOCK, "ffn_gate_inp block_sparse_moe.gate|mlp.router"],
            biases={"lm_head_bias": "output"},
        )
    ],
)

_OLMO_FIELDS = usual(50304, 4096, 11008, 32, 32, None, attention_bias=False)
OLMO = Architecture(
    "olmo",
    stack("output? n_embd n_vocab", p.NARROW, p.DENSE),
    keys=[k.NORM_EPSILON],
    full_rope=True,
    conversion=[PERMUTE_QK],
    untied_from=4096,
    model_types=[ModelType("olmo", _OLMO_FIELDS)],
)
OLMO2 = Architecture(
    "olmo2",
    stack(p.UNTIED, p.POST_NORMS, p.NARROW, "attn_q_norm n_embd, attn_k_norm n_embd_k_gqa", p.DENSE),
    cache=Cache(window=Window(every=4)),
    full_rope=True,
    conversion=[],
    rope=Rope(500_000, context=8192),
    model_types=[ModelType(name, _OLMO_FIELDS, layer="attn_q_norm n_embd_q") for name in ("olmo2", "olmo3")],
)
OLMOE = Architecture(
    "olmoe",
    stack(p.UNTIED, p.NORMS, p.NARROW, each("attn_q_norm attn_k_norm"), p.WIDE_EXPERTS),
    full_rope=True,
    conversion=[],
    model_types=[
        ModelType(
            "olmoe",
            usual(50304, 2048, 2048, 16, 16, None, attention_bias=False, num_experts=64),
            layer="attn_k_norm n_embd*n_head_kv/n_head",
        )
    ],
)

_COHERE_FIELDS = usual(256000, 8192, 22528, 40, 64, None, tie_word_embeddings=True, attention_bias=False)
COMMAND_R = Architecture(
    "command-r",
    stack(p.TIED, p.NORM, p.NARROW, when("n_layer/64", p.HEAD_NORMS), p.DENSE),  # Command R+ is told by its depth
    keys=[k.NORM_EPSILON],
    conversion=[],
    rope=Rope(8_000_000),
    model_types=[
        ModelType(
            "cohere",
            _COHERE_FIELDS | {"use_qk_norm": False},
            layer=either("use_qk_norm", p.HEAD_NORMS, m.without("attn_q_norm attn_k_norm")),
        )
    ],
)
COHERE2 = Architecture(
    "cohere2",
    stack(p.TIED, p.NORM, p.NARROW, p.DENSE),
    keys=[k.NORM_EPSILON, k.N_SWA, k.LOGIT_SCALE],
    cache=Cache(window=Window(every=4)),
    conversion=[],
    rope=Rope(50_000),
    model_types=[ModelType("cohere2", _COHERE_FIELDS, wrappers={"aya_vision": True, "cohere2_vision": True})],
)
COHERE2MOE = Architecture(
    "cohere2moe",
    stack(
        p.OUTPUT,
        joined(p.NORM, p.ATTENTION),
        p.after_dense(p.FUSABLE_EXPERTS, when("n_expert_shared", p.SIZED_OR_COUNTED_SHARED)),
        p.NEXTN,
        n_ff_exp=lambda w: w["has_n_ff_exp"] or w["n_ff"],
    ),
    keys=[k.N_SWA, k.LOGIT_SCALE, k.N_LAYER_DENSE, k.N_FF_EXP],
    more_keys=lambda hparams: [] if hparams.has(k.RMS_EPSILON) else [k.NORM_EPSILON],
    cache=Cache(window=Window(every=4, full_first=True)),
    nextn="optional",
    full_rope=True,
    gating="by default",
    recent=NEW,
    model_types=[
        ModelType(
            "cohere2_moe",
            _COHERE_FIELDS
            | {"head_dim": 128, "num_experts": 8, "num_shared_experts": 0, "prefix_dense_intermediate_size": None}
            | {"mlp_layer_types": None},
            words={
                "n_ff_exp": "intermediate_size",
                "n_ff": lambda w: w["prefix_dense_intermediate_size"] or w["intermediate_size"],
                "n_layer_dense": lambda w: w.stated("first_k_dense_replace"),
            },
        )
    ],
)

EXAONE = Architecture(
    "exaone",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.DENSE),
    full_rope=True,
    conversion=[],
    rope=Rope(1_000_000, context=8192),
    untied_from=4096,
    model_types=[
        ModelType(
            "exaone",
            usual(102400, 4096, 14336, 32, 32, 8, **m.UNBIASED),
            n.EXAONE,
            other_naming=n.LLAMA,
            class_prefix="Llama",
        )
    ],
)
_EXAONE_FIELDS = usual(102400, 4096, 16384, 32, 32, 32)
EXAONE4 = Architecture(
    "exaone4",
    stack(p.ROPED, p.POST_NORMS, p.NARROW, p.QK_NORMS, p.DENSE, when("nextn", p.NEXTN_INPUT, optional(p.NEXTN_NORM))),
    cache=Cache(window=Window(every=4, size=4096, only_with_layers=64)),
    nextn="required",
    full_rope=True,
    conversion=[],
    rope=Rope(1_000_000, context=8192),
    untied_from=4096,
    model_types=[ModelType("exaone4", _EXAONE_FIELDS, wrappers={"exaone4_5": False})],
)
_EXAONE_FFN = p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, either("has_n_ff_shexp", p.SHARED, p.ONE_SHARED))
EXAONE_MOE = Architecture(
    "exaone-moe",
    stack(
        f"{p.UNTIED}, rope_freqs? n_rot/2",
        p.NORMS,
        p.ATTENTION,
        p.QK_NORMS,
        either("nextn", p.DENSE, _EXAONE_FFN),
        p.NEXTN,
    ),
    keys=[k.RMS_EPSILON, k.N_SWA, k.N_FF_EXP, k.GATING],
    cache=Cache(window=Window(every=4, size=128)),
    nextn="required",
    full_rope=True,
    gating="by key",
    rope=Rope(1_000_000),
    model_types=[
        ModelType(
            "exaone_moe",
            _EXAONE_FIELDS | m.counted_experts(64, 1024, 1) | {"first_k_dense_replace": 1, "mlp_layer_types": None},
            names=[n.under("mlp|mlp.gate", "exp_probs_b.bias e_score_correction_bias")],
            layer=when("router", p.ROUTER_BIAS, p.COUNTED_SHARED),
        )
    ],
)

_ERNIE = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.DENSE)
_ERNIE_FFN = p.after_dense(p.gate_optional("n_ff_exp"), p.ANY_ROUTER_BIAS, when("has_n_ff_shexp", p.SHARED))
ERNIE4_5 = Architecture(
    "ernie4_5",
    _ERNIE,
    full_rope=True,
    conversion=[],
    rope=Rope(500_000),
    model_types=[
        ModelType(
            "ernie4_5",
            usual(103424, 1024, 3072, 18, 16, 2, head_dim=128, tie_word_embeddings=True, use_bias=False),
            biases={"use_bias": f"{m.ATTENTION} {m.FFN}"},
        )
    ],
)
PADDLEOCR = Architecture(
    "paddleocr",
    _ERNIE,
    full_rope=True,
    rope=Rope(500_000, sections="required"),
    model_types=[
        ModelType(
            "paddleocr_vl_text",
            usual(103424, 1024, 3072, 18, 16, 2, head_dim=128, tie_word_embeddings=True, use_bias=False),
            biases={"use_bias": f"{m.ATTENTION} {m.FFN}"},
            wrappers={"paddleocr_vl": True},
        )
    ],
)


def _ernie_is_dense(w: ConfigWords) -> int:
    last = w["moe_layer_end_index"] % (w["n_layer"] or 1) if w["moe_layer_end_index"] < 0 else w["moe_layer_end_index"]
    return not w["moe_layer_start_index"] <= w.layer <= last or (w.layer + 1) % (w["moe_layer_interval"] or 1)


ERNIE4_5_MOE = Architecture(
    "ernie4_5-moe",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, _ERNIE_FFN),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, k.MOE_STEP],
    full_rope=True,
    constraints=[positive(k.MOE_STEP)],
    rope=Rope(500_000),
    model_types=[
        ModelType(
            "ernie4_5_moe",
            usual(103424, 2560, 12288, 28, 20, 4, tie_word_embeddings=True, use_bias=False)
            | {"moe_num_experts": 64, "moe_intermediate_size": 1536, "moe_num_shared_experts": 2}
            | {"moe_layer_start_index": 1, "moe_layer_end_index": -1, "moe_layer_interval": 1},
            names=[n.under("mlp|mlp.gate", "exp_probs_b.bias moe_statics.e_score_correction_bias")],
            layer=when("router", p.EXPERTS, "exp_probs_b.bias n_expert 1", when("n_expert_shared", p.COUNTED_SHARED)),
            words={"leading_dense": _ernie_is_dense},
            biases={"use_bias": f"{m.ATTENTION} {m.BIASES['mlp_bias']} output"},
        )
    ],
)

_MUSE_ATTENTION = joined(p.NORMS, p.ATTENTION, p.QK_NORMS, p.GATE)
MUSE_GLIMMER = Architecture(
    "muse-glimmer",
    stack(p.UNTIED, _MUSE_ATTENTION, p.POST_NORMS, p.DENSE),
    keys=[k.RMS_EPSILON, k.N_SWA, k.LOGIT_SCALE],
    cache=Cache(window=Window(every=4)),
    recent=NEW,
    model_types=[
        ModelType(
            "muse_glimmer_text",
            usual(202048, 6656, 19968, 52, 32, 2, head_dim=128, attention_bias=False),
            names=[n.PRE_FFN_NORM, "attn_gate self_attn.gate_proj"],
            layer=m.without("attn_q_norm attn_k_norm"),
            wrappers={"muse_glimmer": False},
        )
    ],
)
MUSE_SPARK = Architecture(
    "muse-spark",
    stack(
        p.UNTIED,
        joined(_MUSE_ATTENTION, each("post_ffw_norm attn_resid_alpha attn_resid_beta ffn_resid_alpha ffn_resid_beta")),
        joined(p.LATENT_EXPERTS, p.ROUTER_BIAS, each("ffn_pre_exp_norm ffn_post_exp_norm", "moe_n_embd")),
    ),
    keys=[
        *(k.RMS_EPSILON, "post_norm_epsilon", *k.WINDOW, k.ROPE_BASE_SWA, "final_logit_softcapping", k.LOGIT_SCALE),
        *(k.MOE_LATENT, k.WEIGHTS_SCALE, k.WEIGHTS_NORM, k.GATING),
    ],
    cache=Cache(window=Window(every=None)),
    gating="by key",
    recent=NEW,
    model_types=[
        ModelType(
            "muse_spark_text",
            usual(202048, 8192, 16384, 62, 128, 16, head_dim=64, attention_bias=False)
            | {"num_local_experts": 256, "moe_intermediate_size": 4096, "moe_hidden_size": 4096},
            names=[
                n.PRE_FFN_NORM,
                "attn_gate self_attn.gate_proj, ffn_latent_down mlp.pre_expert_proj",
                "ffn_latent_up mlp.post_expert_proj",
                "ffn_pre_exp_norm mlp.pre_expert_norm, ffn_post_exp_norm mlp.experts.post_expert_norm",
                "attn_resid_alpha post_attention_residual_gate.gate.",
                "ffn_resid_alpha post_feedforward_residual_gate.gate.",
            ],
            layer=m.without("attn_q_norm attn_k_norm attn_resid_beta ffn_resid_beta"),
            words={"moe_n_embd": "moe_hidden_size"},
            wrappers={"muse_spark": False},
        )
    ],
)

LLADA = Architecture(
    "llada",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_DENSE),
    task="diffuse",
    full_rope=True,
    conversion=[PERMUTE_QK],
    rope=Rope(500_000),
    untied_from=4096,
)
LLADA_MOE = Architecture(
    "llada-moe", stack(p.UNTIED, p.NORMS, p.NARROW, p.QK_NORMS, p.EXPERTS), task="diffuse", full_rope=True
)

MAINCODER = Architecture("maincoder", stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE), full_rope=True)
REFACT = Architecture("refact", p.LLAMA)
OPENELM = Architecture("openelm", stack(p.TIED, p.NORMS, p.FUSED_ATTENTION, p.QK_NORMS, p.DENSE))
PANGU = Architecture("pangu-embedded", stack(p.ANY_ROPE, p.NORMS, p.ATTENTION, p.OUTPUT_BIAS, p.DENSE), full_rope=True)
SEED_OSS = Architecture(
    "seed_oss",
    stack(p.OUTPUT, p.ATTENTION_NORMS, p.ATTENTION, p.DENSE),
    full_rope=True,
    conversion=[],
    rope=Rope(10_000_000),
    untied_from=4096,
    model_types=[
        ModelType(
            "seed_oss",
            usual(155136, 4096, 27648, 64, 80, 8, head_dim=128, attention_bias=True, mlp_bias=False)
            | {"attention_out_bias": False},
            biases={"attention_bias": m.QKV, "attention_out_bias": "attn_output"},
        )
    ],
)
APERTUS = Architecture(
    "apertus",
    stack(
        joined(p.UNTIED, p.ROPE_FACTORS),
        joined(p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.QK_NORMS, p.UNGATED),
        each("attn_q_norm.bias? attn_k_norm.bias?", "n_embd_head_k"),
    ),
    keys=[k.RMS_EPSILON, *k.XIELU],
    full_rope=True,
    conversion=[],
    rope=Rope(12_000_000, context=8192),
    model_types=[
        ModelType(
            "apertus",
            usual(131072, 4096, 14336, 32, 32, None, attention_bias=False),
            names=["attn_norm attention_layernorm, ffn_norm feedforward_layernorm"],
            layer=f"{each('alpha_p alpha_n', '1', 'mlp.act_fn.')}, mlp.act_fn.beta, mlp.act_fn.eps",
        )
    ],
)
_TERNARY = "attn_q n_embd n_embd, attn_k n_embd n_embd_k_gqa, attn_v n_embd n_embd_v_gqa, attn_output n_embd n_embd"
BITNET = Architecture(
    "bitnet",
    stack(p.TIED, p.NORMS, "attn_sub_norm n_embd, ffn_sub_norm n_ff", _TERNARY, p.DENSE),
    model_types=[
        ModelType(
            "bitnet",
            usual(128256, 2560, 6912, 30, 20, 5, attention_bias=False),
            names=["attn_sub_norm self_attn.attn_sub_norm, ffn_sub_norm mlp.ffn_sub_norm"],
            layer="attn_q n_embd n_embd_q",
        )
    ],
)
_HEAD_NORM_BIASES = p.HEAD_NORMS.replace("_norm", "_norm.bias?")
CHAMELEON = Architecture(
    "chameleon",
    stack(p.OUTPUT, p.NORMS, p.NARROW, p.HEAD_NORMS, _HEAD_NORM_BIASES, p.DENSE),
    full_rope=True,
    untied_from=4096,
    model_types=[
        ModelType(
            "chameleon",
            usual(65536, 4096, 11008, 32, 32, 32, **m.UNBIASED),
            layer=f"{p.HEAD_NORMS}, {_HEAD_NORM_BIASES.replace('?', '')}",
        )
    ],
)
COGVLM = Architecture(
    "cogvlm",
    stack(
        p.ROPED,
        joined(p.NORMS, p.DENSE, "vis_gate n_embd n_ff, vis_up n_embd n_ff, vis_down n_ff n_embd"),
        each("attn_qkv vis_attn_qkv", "n_embd 3*n_embd_q"),
        each("attn_output vis_attn_output", "n_embd_q n_embd"),
    ),
    full_rope=True,
    constraints=[positive(k.N_HEAD_KV)],
)
DOMYNEDGE = Architecture(
    "domynedge",
    stack(p.OUTPUT, p.NORMS, p.POST_NORMS, p.ATTENTION, "attn_k_norm n_embd_head_k", p.DENSE),
    keys=[k.RMS_EPSILON, *k.WINDOW, k.ROPE_PATTERN, "rope.dimension_count_swa"],
    cache=Cache(window=Window(every=None)),
    recent=NEW,
)
LIMITE = Architecture(
    "limite",
    stack(
        "value_embd n_embd_v_gqa n_vocab, output? n_embd n_vocab",
        joined(p.ATTENTION, p.DENSE, each("attn_resid_scale ffn_resid_scale", "1")),
        optional(f"{p.HEAD_GATE}, attn_ve_gate n_embd n_head_kv, attn_xsa_alpha n_head"),
        when("taps", "mudd_down n_embd n_mudd_ff", with_biases("mudd_up n_mudd_ff 2*n_mudd_taps")),
        taps=lambda w: w["n_mudd_taps"] and w.hparams.number("mudd.tap_indices", w.layer * w["n_mudd_taps"], -1) >= 0,
    ),
    keys=[k.RMS_EPSILON, k.N_SWA, "attention.scale"],
    more_keys=lambda hparams: ["mudd.feed_forward_length", "mudd.tap_indices"] if hparams.get("mudd.tap_count") else [],
    cache=Cache(window=Window(every=4)),
    recent=NEW,
)
RICURSIVE = Architecture(
    "ricursive",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.POST_NORMS, p.SPLIT_ATTENTION, p.QK_NORMS, p.DENSE),
        # Each layer has these, or none does.
        when("@blk.0.attn_gate+@blk.1.attn_gate", p.GATE),
        when("@blk.0.attn_vres_lambda+@blk.1.attn_vres_lambda", "attn_vres_lambda 1"),
    ),
    keys=[k.RMS_EPSILON, k.N_SWA],
    cache=Cache(window=Window(every=5)),
    constraints=[positive(k.N_SWA), each_layer(k.SWA_PATTERN)],
    recent=NEW,
)
SPARK2_5 = Architecture(
    "spark2_5",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.HEAD_GATE, p.DENSE),
    keys=[k.RMS_EPSILON, *k.WINDOW],
    cache=Cache(window=Window(every=None)),
    recent=NEW,
    rope=Rope(partial=True, swa_keys=[k.ROPE_BASE_SWA, k.N_ROT_SWA]),
)
TALKIE = Architecture(
    "talkie",
    stack("output n_embd n_vocab", p.ATTENTION, "attn_q_norm 1 n_head, layer_output_scale 1", p.DENSE),
    keys=[k.RMS_EPSILON, k.LOGIT_SCALE],
    full_rope=True,
    recent=NEW,
)
