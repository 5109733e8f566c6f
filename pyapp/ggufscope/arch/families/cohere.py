"""Cohere's Command models."""

from typing import TYPE_CHECKING, Literal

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
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import SIGMOID, SOFTMAX, Settings

if TYPE_CHECKING:
    from ggufscope.arch.settings.running import Running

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
    forward=Decoder("norm", "parallel", whole_head_in=["aya_vision"]),
)


def _norm(s: "Running") -> Literal["RMSNorm", "LayerNorm"]:
    return "RMSNorm" if (s.number(k.RMS_EPSILON) if s.is_gguf else s.field("rms_norm_eps")) else "LayerNorm"


def _sliding(c: Reading) -> list[bool]:
    """The dense layers have a period of their own, after which the count starts anew."""
    if layers.kinds(c):
        return layers.sliding(c)
    n_dense, first = c.get("first_k_dense_replace", 0), c.get("prefix_dense_sliding_window_pattern", 1)
    period = c["sliding_window_pattern"]
    return [bool((n + 1) % first if n < n_dense else (n + 1 - n_dense) % period) for n in c.layers]


def _rotated(c: Reading) -> list[bool]:
    """The dense layers have RoPE too, if none of them has a window."""
    n_dense = c.meant(k.N_LAYER_DENSE) if c.get("prefix_dense_sliding_window_pattern", 1) == 1 else 0
    return [slides or layer < n_dense for layer, slides in enumerate(_sliding(c))]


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
    forward=Decoder(
        "norm",
        "parallel",
        norm=_norm,
        averages_shared=lambda s: s.field("shared_expert_combination_strategy", "average") == "average",
        checkpoint={
            k.SWA_PATTERN: _sliding,
            k.ROPE_PATTERN: _rotated,
            k.WEIGHTS_NORM: lambda c: c.meant(k.GATING) == SOFTMAX or c.meant(k.WEIGHTS_NORM),
        },
        needs={"rope_scaling.factor": 1},  # which its class overlooks
        gguf={
            k.RMS_EPSILON: lambda c: c.stated.get(k.RMS_EPSILON, 0),
            k.NORM_EPSILON: lambda c: c.stated.get(k.NORM_EPSILON, 0),
            k.ROPE_PATTERN: lambda c: [
                slides or n < c.does(k.N_LAYER_DENSE) for n, slides in enumerate(c.does(k.SWA_PATTERN))
            ],
        },
    ),
)
