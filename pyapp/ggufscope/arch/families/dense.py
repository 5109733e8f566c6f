"""Dense transformers that have few relatives, with their forms that have experts."""

import numpy as np

from ggufscope.arch import conversion, folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import each_layer, positive
from ggufscope.arch.conversion import (
    PERMUTE_QK,
    Derived,
    Drop,
    Entry,
    Names,
    Step,
    is_unset,
)
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import each, joined, optional, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Quantized, Rope
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    ANY,
    TANH_GELU,
    Derivation,
    Derivations,
    Settings,
)
from ggufscope.quants.block import Array

_OLMO_FIELDS = usual(50304, 4096, 11008, 32, 32, None, attention_bias=False)
OLMO = Architecture(
    "olmo",
    stack("output? n_embd n_vocab", p.NARROW, p.DENSE),
    keys=[k.NORM_EPSILON],
    full_rope=True,
    classes="OLMo* Olmo*",
    conversion=[PERMUTE_QK],
    untied_from=4096,
    model_types=[ModelType("olmo", _OLMO_FIELDS)],
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(meant={k.NORM_EPSILON: 1e-5}, reads=[k.CLAMP_QKV]),
    forward=Decoder("norm", weightless_norms=True),
)
OLMO2 = Architecture(
    "olmo2",
    stack(p.UNTIED, p.POST_NORMS, p.NARROW, "attn_q_norm n_embd, attn_k_norm n_embd_k_gqa", p.DENSE),
    cache=Cache(window=Window(every=4)),
    full_rope=True,
    classes="Olmo2* Olmo3*",
    conversion=[],
    rope=Rope(500_000, context=8192),
    model_types=[ModelType(name, _OLMO_FIELDS, layer="attn_q_norm n_embd_q") for name in ("olmo2", "olmo3")],
    settings=Settings(scales_sliding=False, reads=k.WINDOW),
    forward=Decoder(
        "neox",
        "post",
        plain_sliding_rope=True,
        qk_norm="all",
        checkpoint={
            k.N_SWA: lambda c: c.get("sliding_window", 0) * (c.model_type == "olmo3"),
            k.SWA_PATTERN: layers.listed_or_usual,
            k.ROPE_BASE_SWA: lambda c: c.get("rope_parameters.sliding_attention.rope_theta", 500_000),
        },
        needs={"rope_scaling.type": lambda c: ANY if c.model_type == "olmo2" else c.find("rope_scaling.rope_type")},
    ),
)
OLMOE = Architecture(
    "olmoe",
    stack(p.UNTIED, p.NORMS, p.NARROW, each("attn_q_norm attn_k_norm"), p.WIDE_EXPERTS),
    full_rope=True,
    classes="Olmoe*",
    conversion=[],
    model_types=[
        ModelType(
            "olmoe",
            usual(50304, 2048, 2048, 16, 16, None, attention_bias=False, num_experts=64),
            layer="attn_k_norm n_embd*n_head_kv/n_head",
        )
    ],
    forward=Decoder("neox", qk_norm="all", honours=[k.WEIGHTS_NORM], needs={"clip_qkv": 0}),
)

LLADA = Architecture(
    "llada",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_DENSE),
    task="diffuse",
    full_rope=True,
    classes="LLaDAModelLM",
    conversion=[PERMUTE_QK],
    rope=Rope(500_000),
    untied_from=4096,
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(meant={k.CAUSAL: False}, assumes={k.CAUSAL: False}),
)
LLADA_MOE = Architecture(
    "llada-moe",
    stack(p.UNTIED, p.NORMS, p.NARROW, p.QK_NORMS, p.EXPERTS),
    task="diffuse",
    full_rope=True,
    classes="LLaDAMoEModel LLaDAMoEModelLM",
    conversion=[],
    settings=Settings(meant={k.CAUSAL: False}, reads=[k.N_FF_EXP], assumes={k.CAUSAL: False}),
)

MAINCODER = Architecture(
    "maincoder",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE),
    full_rope=True,
    classes="Maincoder*",
    conversion=[],
    forward=Decoder("norm", qk_norm="after RoPE"),
)
REFACT = Architecture(
    "refact",
    p.LLAMA,
    classes="GPTRefact*",
    conversion=[Names("attn_q attn.q, attn_k_v attn.kv")],
    settings=Settings(meant={k.N_FF: lambda c: sizes.rounded_up(8 * c["n_embd"] / 3, 256), k.N_HEAD_KV: 1}, rope=False),
    forward=Decoder(None, alibi=8, ignored=r"(attn_output|ffn_\w+)\.bias"),
)


def _by_multiplier(c: Reading) -> list[int]:
    """Rounded to the nearest step, but never down by more than a tenth."""
    step, wanted = c["ffn_dim_divisor"], [times * c["model_dim"] for times in c.numbers("ffn_multipliers")]
    nearest = [max(step, int(size + step / 2) // step * step) for size in wanted]
    return [near + step * (near < 0.9 * size) for near, size in zip(nearest, wanted, strict=True)]


OPENELM = Architecture(
    "openelm",
    stack(p.TIED, p.NORMS, p.FUSED_ATTENTION, p.QK_NORMS, p.DENSE),
    classes="OpenELM*",
    conversion=[Names("ffn_gate_up ffn.proj_1")],
    settings=Settings(meant={k.N_FF: _by_multiplier, k.RMS_EPSILON: 1e-6}),
    forward=Decoder("neox"),
)
PANGU = Architecture(
    "pangu-embedded",
    stack(p.ANY_ROPE, p.NORMS, p.ATTENTION, p.OUTPUT_BIAS, p.DENSE),
    full_rope=True,
    classes="PanguEmbedded*",
    conversion=[],
    forward=Decoder("neox", ignored="^rope_"),
)
SEED_OSS = Architecture(
    "seed_oss",
    stack(p.OUTPUT, p.ATTENTION_NORMS, p.ATTENTION, p.DENSE),
    full_rope=True,
    classes="SeedOss*",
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
    forward=Decoder("neox"),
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
    classes="Apertus*",
    conversion=[conversion.XIELU],
    rope=Rope(12_000_000, context=8192),
    model_types=[
        ModelType(
            "apertus",
            usual(131072, 4096, 14336, 32, 32, None, attention_bias=False),
            names=["attn_norm attention_layernorm, ffn_norm feedforward_layernorm"],
            layer=f"{each('alpha_p alpha_n', '1', 'mlp.act_fn.')}, mlp.act_fn.beta, mlp.act_fn.eps",
        )
    ],
    settings=Settings(tensors={key: rf"\.act_fn\.{key.partition('.')[2]}$" for key in k.XIELU}, activation="xielu"),
    forward=Decoder("neox", needs=rope.own_base(12e6), ignored=r"_norm\.bias"),
)
_TERNARY = "attn_q n_embd n_embd, attn_k n_embd n_embd_k_gqa, attn_v n_embd n_embd_v_gqa, attn_output n_embd n_embd"
BITNET = Architecture(
    "bitnet",
    stack(p.TIED, p.NORMS, "attn_sub_norm n_embd, ffn_sub_norm n_ff", _TERNARY, p.DENSE),
    classes="BitNet* Bitnet*",
    conversion=[
        Step(
            r"\.(attn_([qkv]|output)|ffn_(gate|up|down))\.weight$",
            folds.ROUND_TO_TERNARY,
            when=lambda context: not context.sources[0].packed,
        )
    ],
    model_types=[
        ModelType(
            "bitnet",
            usual(128256, 2560, 6912, 30, 20, 5, attention_bias=False),
            names=["attn_sub_norm self_attn.attn_sub_norm, ffn_sub_norm mlp.ffn_sub_norm"],
            layer="attn_q n_embd n_embd_q",
        )
    ],
    quantized=Quantized(makes_ternary=True),
    forward=Decoder(
        "neox",
        unconverted=r"\.(attn_([qkv]|output)|ffn_(gate|up|down))\.weight$",
        needs={"quantization_config.quant_method": None},  # BitLinear rounds its inputs too
        plain_products="^token_embd",
    ),
)
_HEAD_NORM_BIASES = p.HEAD_NORMS.replace("_norm", "_norm.bias?")


def _pair_halves(shape: tuple[int, ...], norms: Array) -> Array:
    """The converter repeats the first head's, which is right only if all are the same."""
    return np.broadcast_to(norms.reshape(-1, 2, shape[-1] // 2).swapaxes(1, 2).reshape(-1, shape[-1]), shape)


_PAIR_HALVES = folds.of_small("reordered in each head", _pair_halves, lambda context: context.shape)
CHAMELEON = Architecture(
    "chameleon",
    stack(p.OUTPUT, p.NORMS, p.NARROW, p.HEAD_NORMS, _HEAD_NORM_BIASES, p.DENSE),
    full_rope=True,
    untied_from=4096,
    classes="Chameleon* Chameleon+",
    conversion=[
        PERMUTE_QK,
        Step(r"\.attn_[qk]_norm\.", _PAIR_HALVES),
        Drop(r"^(model\.)?vqmodel", "the tokenizer for images"),
    ],
    model_types=[
        ModelType(
            "chameleon",
            usual(65536, 4096, 11008, 32, 32, 32, **m.UNBIASED),
            layer=f"{p.HEAD_NORMS}, {_HEAD_NORM_BIASES.replace('?', '')}",
        )
    ],
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(
        meant={"swin_norm": "swin_norm"},
        defaults={"swin_norm": False},
        reads=["swin_norm"],
        assumes={"swin_norm": False},
    ),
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
    classes="CogVLM*",
    conversion=[],
    forward=Decoder(
        "neox",
        gguf={k.ROPE_BASE: 10_000, k.ROPE_SCALING: lambda _: "none", k.ROPE_ATTENTION: 1},
        unused=r"\.vis_",
        ignored="rope_freqs",
    ),
)


def _rotated(c: Reading) -> list[bool]:
    return [kind == "rope" for kind in c.items("position_layers")]


def _head_size(*, rotated: bool) -> Derivation:
    return lambda c: c.numbers("head_sizes")[_rotated(c).index(rotated)]


_DOMYN_MEANT: Derivations = {
    **dict.fromkeys((k.ROPE_PATTERN, k.SWA_PATTERN), _rotated),
    **dict.fromkeys((k.N_EMBD_HEAD_K, k.N_EMBD_HEAD_V), _head_size(rotated=False)),
    **dict.fromkeys((*k.SWA_HEAD_SIZES, k.N_ROT_SWA), _head_size(rotated=True)),
    k.N_SWA: lambda c: c.get("sliding_window") or c.items("window_sizes")[_rotated(c).index(True)][0] + 1,
}

DOMYNEDGE = Architecture(
    "domynedge",
    stack(p.OUTPUT, p.NORMS, p.POST_NORMS, p.ATTENTION, "attn_k_norm n_embd_head_k", p.DENSE),
    keys=[k.RMS_EPSILON, *k.WINDOW, k.ROPE_PATTERN, "rope.dimension_count_swa"],
    cache=Cache(window=Window(every=None)),
    recent=NEW,
    classes="DomynEdge*",
    conversion=[
        Names(
            "attn_norm pre_attention_norm, post_attention_norm post_attention_norm|post_attention_layernorm",
            "ffn_norm pre_feedforward_norm|pre_feedforward_layernorm, post_ffw_norm post_feedforward_norm",
            "attn_k_norm attention.k_norm",
            n.attention("attention"),
            n.gated("feedforward"),
        )
    ],
    settings=Settings(meant=_DOMYN_MEANT),
    forward=Decoder("neox", "sandwich", query_gain=1),
)


def _taps(layer: int, shape: tuple[int, ...], attention: Array, ffn: Array) -> Array:
    return np.concatenate([attention[layer, : shape[0] // 2], ffn[layer, : shape[0] // 2]])


_TAPS = folds.of_small("this layer's taps taken", _taps, folds.layer_of, lambda context: context.shape)
_LIMITE_CONVERSION: list[Entry] = [
    Names(
        "value_embd value_embeds, attn_resid_scale resid_lambda_attn., ffn_resid_scale resid_lambda_mlp.",
        n.under("self_attn", "attn_gate attn_gate., attn_ve_gate ve_gate., attn_xsa_alpha xsa_alpha."),
        "qkv_scale self_attn.qkv_scale., o_scale self_attn.o_scale.",
        "attn_lambda post_lambda_attn., ffn_lambda post_lambda_mlp.",
        n.under("mudd", "dense1 dense1., dense2 dense2., dense2_mlp dense2_mlp., bias2 bias., bias2_mlp bias_mlp."),
    ),
    *(Derived(f"attn_{part}", f"attn_{part} qkv_scale", folds.SCALE_BY_OTHERS) for part in "qkv"),
    Step(r"\.attn_[qk]\.", transforms.SWAP_NEIGHBOURS),
    Derived("attn_output", "attn_output o_scale attn_lambda", folds.SCALE_BY_OTHERS),
    Step(r"\.attn_output\.", folds.scaled_by("attn_gate_scale")),
    Derived("ffn_down", "ffn_down ffn_lambda", folds.SCALE_BY_OTHERS),
    Step(r"\.attn_ve_gate\.", folds.FIRST_KV_HEADS),
    Step(r"\.attn_(ve_)?gate\.", folds.PAD_COLUMNS),
    Step(r"\.attn_xsa_alpha\.", folds.TANH),
    Step(r"^value_embd\.", folds.PAD_VALUE_HEADS),
    Step(r"^value_embd\.", folds.scaled_by("ve_gate_scale")),
    Derived("mudd_down", "/dense1"),
    Derived("mudd_up", "/dense2 /dense2_mlp", _TAPS),
    Derived("mudd_up.bias", "/bias2 /bias2_mlp", _TAPS),
    Drop(r"\.mudd\.", "switched off by mudd", is_unset("mudd")),
    Drop(r"\.xsa_alpha$", "switched off by xsa", is_unset("xsa")),
    Drop(r"\.xsa_alpha$", "switched off by xsa_layers", conversion.is_not_listed("xsa_layers")),
]


def _tap_indices(c: Reading) -> list[int]:
    return [tap for layer in c.layers for tap in c.items(f"mudd_tap_idx.{layer}") or [-1] * min(c["mudd_taps"], 64)]


_LIMITE_MEANT: Derivations = {
    k.RMS_EPSILON: 2**-23,
    k.N_ROT: lambda c: 2 * c["rope_n_pairs"],
    k.ROPE_BASE: lambda c: c["rope_base_local"] ** (c["rope_n_pairs"] / (c["rope_n_pairs"] - 1)),
    k.ROPE_BASE_SWA: lambda c: c.meant(k.ROPE_BASE),
    k.N_SWA: lambda c: c["sliding_window"] + 1,
    k.SWA_PATTERN: lambda c: [layer not in c.items("global_layers") for layer in c.layers],
    "attention.xsa_epsilon": lambda c: c["xsa_normalize_eps"] if c.find("xsa") else 0,
    "final_logit_sigmoid_capping": lambda c: [c[f"softcap_logits.{name}"] for name in "abc"],
    "mudd.tap_count": lambda c: c["mudd_taps"] if c.find("mudd") else 0,
    "mudd.tap_indices": _tap_indices,
}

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
    classes="Limite*",
    conversion=_LIMITE_CONVERSION,
    settings=Settings(
        meant=_LIMITE_MEANT,
        reads=[
            k.SWA_PATTERN,
            "attention.xsa_epsilon",
            "final_logit_sigmoid_capping",
            "mudd.feed_forward_length",
            "mudd.tap_count",
            "mudd.tap_indices",
        ],
        assumes={"attention.xsa_epsilon": 0, "mudd.tap_count": 0, "final_logit_sigmoid_capping": 0},
    ),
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
    classes="Ricursive*",
    conversion=[
        Names(
            n.PRE_FFN_NORM, "post_attention_norm post_attention_layernorm, attn_vres_lambda self_attn.value_res_lambda."
        ),
        Drop(r"\.value_res_lambda$", "switched off by use_valres", is_unset("use_valres")),
        Drop(
            r"\.g_proj\.weight$", "switched off by use_gated_attention", is_unset("use_gated_attention", default=True)
        ),
    ],
    settings=Settings(
        meant={k.ROPE_PATTERN: layers.meant_sliding},
        reads=[k.EMBEDDING_SCALE, k.ROPE_BASE_SWA, k.ROPE_PATTERN, k.SWA_PATTERN, "swiglu_clamp"],
        assumes={k.ROPE_PATTERN: layers.done_sliding},
    ),
    forward=Decoder(
        "neox",
        norms="sandwich",
        clamps_before=True,
        gguf={k.SHARED_CLAMP: lambda c: c.does("swiglu_clamp")},
        needs_keys={k.ROPE_PATTERN: layers.done_sliding},
    ),
)
SPARK2_5 = Architecture(
    "spark2_5",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.HEAD_GATE, p.DENSE),
    keys=[k.RMS_EPSILON, *k.WINDOW],
    cache=Cache(window=Window(every=None)),
    recent=NEW,
    rope=Rope(partial=True, swa_keys=[k.ROPE_BASE_SWA, k.N_ROT_SWA]),
    classes="Spark2_5*",
    conversion=[Names("attn_qkv self_attn.q_k_v_proj, token_embd embedding")],
    settings=Settings(reads=[k.ROPE_BASE_SWA], activation=TANH_GELU),
    forward=Decoder("neox"),
)
TALKIE = Architecture(
    "talkie",
    stack("output n_embd n_vocab", p.ATTENTION, "attn_q_norm 1 n_head, layer_output_scale 1", p.DENSE),
    keys=[k.RMS_EPSILON, k.LOGIT_SCALE],
    full_rope=True,
    recent=NEW,
    classes="Talkie*",
    conversion=[
        Names(
            n.under("attn", "attn_q attn_query, attn_k attn_key, attn_v attn_value, attn_output attn_resid"),
            n.gated("mlp", own="mlp_gate mlp_linear mlp_resid"),
            "token_embd embed, output lm_head., attn_q_norm attn.head_gain.head_g., layer_output_scale embed_skip.a_g.",
            "attn_output.scale attn_gain.a_g, ffn_down.scale mlp_gain.a_g",
        ),
        Step(r"\.attn_[qk]\.weight$", folds.NEGATE_SECOND_HALVES),
        conversion.in_keys(r"lm_head_gain\.w_g$", lambda _: k.LOGIT_SCALE),
    ],
    settings=Settings(meant={k.RMS_EPSILON: 2**-23}, tensors={k.LOGIT_SCALE: r"lm_head_gain\.w_g$"}),
    forward=Decoder(
        "neox",
        weightless_norms=True,
        norms_embedding=True,
        adds_embedding=True,
        qk_norm="after RoPE",
        nonzero_keys=[k.LOGIT_SCALE],
    ),
)
