"""Phi, dense and with experts."""

from typing import Any

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import biased, each, stack, when
from ggufscope.arch.record import Architecture, Rope
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import ANY, NORMALIZED, TANH_GELU, Settings
from ggufscope.arch.settings.usual import unknown

PHI2 = Architecture(
    "phi2",
    stack(f"{p.BIASED_UNTIED}, output.bias n_vocab", biased("attn_norm"), p.NARROW, p.OUTPUT_BIAS, p.BIASED_FFN),
    keys=[k.NORM_EPSILON],
    classes="Phi*",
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
    settings=Settings(activation=TANH_GELU, fixed={"qk_layernorm": False}),
    forward=Decoder("neox", "parallel"),
)
PHI3 = Architecture(
    "phi3",
    stack(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.NARROW, p.FUSED_FFN),
    classes="Phi3* Phi4ForCausalLMV",
    conversion=[],
    rope=Rope(context=4096),
    untied_from=5120,
    model_types=[
        ModelType("phi3", usual(32064, 3072, 8192, 32, 32, None), names=[n.FUSED_FFN, "attn_qkv self_attn.qkv_proj"])
    ],
    settings=Settings(meant={k.ROPE_SCALING: rope.unnamed_scaling}),
    forward=Decoder("neox", honours=k.WINDOW, partial_rope=True),
)
_MSCALES = [rope.fields("short_mscale"), rope.fields("long_mscale")]


def _phimoe_magnitude(c: Reading) -> Any:
    if rope.kind(c) == "default":
        return 1
    short, long = (c[fields] for fields in _MSCALES)
    return short if short == long else unknown(c)


_PHIMOE_OUTPUT = f"{p.BIASED_UNTIED}, output.bias n_vocab, {p.LONG_ROPE.replace('n_rot', 'n_embd_head_k')}"
PHIMOE = Architecture(
    "phimoe",
    stack(_PHIMOE_OUTPUT, p.BIASED_NORMS, p.NARROW, p.OUTPUT_BIAS, p.WIDE_EXPERTS),
    classes="PhiMoE*",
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
    settings=Settings(
        meant={k.ROPE_SCALING: rope.unnamed_scaling},
        nearly=dict.fromkeys(_MSCALES, rope.magnitude),
    ),
    forward=Decoder(
        "neox",
        norm=lambda s: "RMSNorm" if s.is_gguf else "LayerNorm",
        sparse_mixer=lambda s: s.field("router_jitter_noise", None if s.is_gguf else 0.01),
        honours=[*k.WINDOW, k.NORM_EPSILON],
        # transformers takes the short factors at any length.
        checkpoint={k.ROPE_ATTENTION: _phimoe_magnitude, k.N_CTX_ORIGINAL: 2**30},
        gguf=NORMALIZED,
        follows=_MSCALES,
        needs={"num_experts_per_tok": 2, rope.KIND_FIELDS: lambda c: ANY if rope.kind(c) == "longrope" else "default"},
    ),
)
