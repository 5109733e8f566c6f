"""Cohere's Command models."""

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers, sizes
from ggufscope.arch.settings.record import SIGMOID, Settings

_COHERE_FIELDS = usual(256000, 8192, 22528, 40, 64, None, tie_word_embeddings=True, attention_bias=False)
COMMAND_R = Architecture(
    "command-r",
    stack(p.TIED, p.NORM, p.NARROW, when("n_layer/64", p.HEAD_NORMS), p.DENSE),  # Command R+ is told by its depth
    keys=[k.NORM_EPSILON],
    classes="Cohere*",
    conversion=[],
    rope=Rope(8_000_000),
    model_types=[
        ModelType(
            "cohere",
            _COHERE_FIELDS | {"use_qk_norm": False},
            layer=either("use_qk_norm", p.HEAD_NORMS, m.without("attn_q_norm attn_k_norm")),
        )
    ],
    settings=Settings(meant={k.N_CTX_TRAIN: "model_max_length max_position_embeddings"}, reads=[k.LOGIT_SCALE]),
    forward=Decoder("norm", "parallel"),
)
COHERE2 = Architecture(
    "cohere2",
    stack(p.TIED, p.NORM, p.NARROW, p.DENSE),
    keys=[k.NORM_EPSILON, k.N_SWA, k.LOGIT_SCALE],
    cache=Cache(window=Window(every=4)),
    classes="Cohere2*",
    conversion=[conversion.ZERO_BIASES],
    rope=Rope(50_000),
    model_types=[ModelType("cohere2", _COHERE_FIELDS, wrappers={"aya_vision": True, "cohere2_vision": True})],
    settings=Settings(
        meant={k.ROPE_PATTERN: layers.meant_sliding},
        unwritten=[k.SWA_PATTERN],
        reads=[k.SWA_PATTERN],
        assumes={k.ROPE_PATTERN: layers.done_sliding},
    ),
    forward=Decoder("norm", "parallel"),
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
    classes="Cohere2Moe*",
    conversion=[conversion.ZERO_BIASES],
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
    settings=Settings(
        meant={k.N_FF_EXP: "intermediate_size"},
        defaults={"norm_topk_prob": False},
        reads=[
            k.GATING,
            k.NORM_EPSILON,
            k.N_EXPERT_SHARED,
            k.N_FF_SHEXP,
            k.RMS_EPSILON,
            k.SWA_PATTERN,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
        ],
        assumes={
            k.GATING: SIGMOID,
            k.N_FF_SHEXP: sizes.all_shared_experts,
            k.RMS_EPSILON: lambda c: 0 if c.find("rms_norm_eps") else c.meant(k.RMS_EPSILON),
            k.NORM_EPSILON: lambda c: c.meant(k.NORM_EPSILON) if k.RMS_EPSILON in c.stated else 0,
        },
    ),
)
