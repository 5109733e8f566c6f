"""Muse, dense and with experts."""

import numpy as np

from ggufscope.arch import folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import PERMUTE_QK, Derived, Entry, Step, add_one
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import each, joined, stack
from ggufscope.arch.record import NEW, Architecture
from ggufscope.arch.settings import layers, rope
from ggufscope.arch.settings.record import (
    BY_SIGMOID,
    Settings,
)
from ggufscope.arch.transforms import Context
from ggufscope.quants.block import Array

_MUSE_ATTENTION = joined(p.NORMS, p.ATTENTION, p.QK_NORMS, p.GATE)
_QK_SCALE = folds.constant("filled with qk_scale_factor", lambda context: folds.factor(context, "qk_scale_factor"))
_ATTENTION: list[Entry] = [
    PERMUTE_QK,
    Derived("attn_q_norm", "attn_q", _QK_SCALE),
    Derived("attn_k_norm", "attn_k", folds.constant("filled with ones", lambda _: 1)),
]
MUSE_GLIMMER = Architecture(
    "muse-glimmer",
    stack(p.UNTIED, _MUSE_ATTENTION, p.POST_NORMS, p.DENSE),
    keys=[k.RMS_EPSILON, k.N_SWA, k.LOGIT_SCALE],
    cache=Cache(window=Window(every=4)),
    recent=NEW,
    classes="MuseGlimmer+",
    conversion=[add_one(r"\.(attn|ffn|post_attention|post_ffw)_norm\."), *_ATTENTION],
    model_types=[
        ModelType(
            "muse_glimmer_text",
            usual(202048, 6656, 19968, 52, 32, 2, head_dim=128, attention_bias=False),
            names=[n.PRE_FFN_NORM, "attn_gate self_attn.gate_proj"],
            layer=m.without("attn_q_norm attn_k_norm"),
            wrappers={"muse_glimmer": False},
        )
    ],
    settings=Settings(
        reads=[k.FINAL_CAP, k.ROPE_BASE_SWA, k.SWA_PATTERN],
        assumes={k.FINAL_CAP: 30, k.ROPE_PATTERN: layers.done_sliding},
        fixed={rope.KIND_FIELDS: "default", "layer_rope_theta": rope.one_base, "post_norm_eps": 1e-8},
        scales_sliding=False,
    ),
    forward=Decoder(
        "norm",
        norms="sandwich",
        post_norm_epsilon=lambda s: s.field("post_norm_eps"),
        norms_embedding=True,
        query_gain=lambda s: s.field("qk_scale_factor", 3.87),
        nonzero_keys=[k.LOGIT_SCALE],
        stated=["layer_types", "layer_rope_theta"],
        whole_head_in=["muse_glimmer"],
    ),
)


def _temperature(context: Context) -> float:
    return folds.factor(context, "residual_gate_temperature")


def _added(temperature: float, gate: Array) -> Array:
    sigmoid: Array = 1 / (1 + np.exp(-(gate / np.float32(temperature)).astype(np.float64)))
    return sigmoid.astype(np.float32)


def _kept(temperature: float, gate: Array) -> Array:
    """The squares of the two shares add up to 1."""
    kept: Array = np.sqrt(np.maximum(_added(temperature, -gate) * (1 + _added(temperature, gate)), np.float32(1e-3)))
    return kept


_KEPT = folds.of_small("the residual's share computed", _kept, _temperature, rounds=True)
_ADDED = folds.of_small("the block's share computed", _added, _temperature, rounds=True)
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
    classes="MuseSpark+",
    conversion=[
        add_one(r"\.(attn|ffn|post_ffw|ffn_(pre|post)_exp)_norm\."),
        *_ATTENTION,
        Step(r"\.ffn_gate_inp\.", folds.scaled_by("output_multiplier"), widens=True),
        Step(r"_resid_alpha\.", _KEPT),
        *(Derived(f"{block}_resid_beta", f"{block}_resid_alpha", _ADDED) for block in ("attn", "ffn")),
    ],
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
    settings=Settings(
        defaults=BY_SIGMOID | {"norm_topk_prob": True},
        reads=[k.N_FF_EXP],
        assumes={k.ROPE_PATTERN: layers.done_sliding},
        fixed={rope.KIND_FIELDS: "default", "layer_rope_theta": rope.one_base},
        scales_sliding=False,
    ),
)
