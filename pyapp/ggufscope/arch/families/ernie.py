"""ERNIE 4.5, and PaddleOCR, which is built on it."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import positive
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import stack, when
from ggufscope.arch.record import Architecture, Rope
from ggufscope.arch.settings.record import NORMALIZED, Settings

_ERNIE = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.DENSE)
_ERNIE_FFN = p.after_dense(p.gate_optional("n_ff_exp"), p.ANY_ROUTER_BIAS, when("has_n_ff_shexp", p.SHARED))
ERNIE4_5 = Architecture(
    "ernie4_5",
    _ERNIE,
    full_rope=True,
    classes="Ernie4_5* Ernie4_5_*",
    conversion=[],
    rope=Rope(500_000),
    model_types=[
        ModelType(
            "ernie4_5",
            usual(103424, 1024, 3072, 18, 16, 2, head_dim=128, tie_word_embeddings=True, use_bias=False),
            biases={"use_bias": f"{m.ATTENTION} {m.FFN}"},
        )
    ],
    settings=Settings(reads=[k.ROPE_SECTIONS]),
    forward=Decoder("norm", ignored=r"attn_output\.bias"),
)
PADDLEOCR = Architecture(
    "paddleocr",
    _ERNIE,
    full_rope=True,
    rope=Rope(500_000, sections="required"),
    classes="PaddleOCRVL+",
    conversion=[],
    model_types=[
        ModelType(
            "paddleocr_vl_text",
            usual(103424, 1024, 3072, 18, 16, 2, head_dim=128, tie_word_embeddings=True, use_bias=False),
            biases={"use_bias": f"{m.ATTENTION} {m.FFN}"},
            wrappers={"paddleocr_vl": True},
        )
    ],
    settings=Settings(defaults={"mrope_section": [16, 24, 24]}, reads=[k.ROPE_SECTIONS]),
    forward=Decoder("mrope"),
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
    classes="Ernie4_5_Moe*",
    conversion=[],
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
    settings=Settings(
        meant={k.N_FF_SHEXP: lambda c: c["moe_intermediate_size"] * c.meant(k.N_EXPERT_SHARED)},
        reads=[k.N_FF_SHEXP, k.N_LAYER_DENSE, k.ROPE_SECTIONS],
        assumes=NORMALIZED,
    ),
    forward=Decoder("norm", checkpoint=NORMALIZED, ignored=r"attn_output\.bias"),
)
