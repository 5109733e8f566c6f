"""EXAONE, dense and with experts."""

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import either, optional, stack, when
from ggufscope.arch.record import Architecture, Rope
from ggufscope.arch.settings import layers
from ggufscope.arch.settings.record import BY_SIGMOID, Settings

_CONVERSION = [*conversion.MTP, conversion.Unknown(lambda source, _: source.config("mtp_share_layers"))]
EXAONE = Architecture(
    "exaone",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.DENSE),
    full_rope=True,
    classes="Exaone*",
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
    forward=Decoder("neox"),
)
_EXAONE_FIELDS = usual(102400, 4096, 16384, 32, 32, 32)
EXAONE4 = Architecture(
    "exaone4",
    stack(p.ROPED, p.POST_NORMS, p.NARROW, p.QK_NORMS, p.DENSE, when("nextn", p.NEXTN_INPUT, optional(p.NEXTN_NORM))),
    cache=Cache(window=Window(every=4, size=4096, only_with_layers=64)),
    nextn="required",
    full_rope=True,
    classes="Exaone4* Exaone4_5_+",
    conversion=_CONVERSION,
    rope=Rope(1_000_000, context=8192),
    untied_from=4096,
    model_types=[ModelType("exaone4", _EXAONE_FIELDS, wrappers={"exaone4_5": False})],
    settings=Settings(
        meant={k.ROPE_PATTERN: layers.rotated_if_sliding},
        reads=k.WINDOW,
        assumes={k.ROPE_PATTERN: lambda c: c.does(k.SWA_PATTERN) if layers.has_window(c) else True},
    ),
    forward=Decoder("neox", "post", honours=k.WINDOW),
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
    classes="ExaoneMoE* ExaoneMoe*",
    conversion=_CONVERSION,
    model_types=[
        ModelType(
            "exaone_moe",
            _EXAONE_FIELDS | m.counted_experts(64, 1024, 1) | {"first_k_dense_replace": 1, "mlp_layer_types": None},
            names=[n.under("mlp|mlp.gate", "exp_probs_b.bias e_score_correction_bias")],
            layer=when("router", p.ROUTER_BIAS, p.COUNTED_SHARED),
        )
    ],
    settings=Settings(
        meant={k.ROPE_PATTERN: layers.meant_sliding},
        defaults=BY_SIGMOID,
        reads=[k.N_EXPERT_SHARED, k.N_FF_SHEXP, k.N_LAYER_DENSE, k.SWA_PATTERN, k.WEIGHTS_NORM, k.WEIGHTS_SCALE],
        assumes={k.ROPE_PATTERN: layers.done_sliding, k.N_FF_SHEXP: lambda c: c.does(k.N_FF_EXP)},
    ),
    forward=Decoder("neox", checkpoint={k.ROPE_PATTERN: layers.rotated_if_sliding}),
)
