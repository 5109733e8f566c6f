"""Families of dense transformers, with their forms that have experts."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import positive
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.parts import biased, each, either, joined, stack, when
from ggufscope.arch.record import Architecture, Cache, Window

PHI2 = Architecture(
    "phi2",
    stack(f"{p.BIASED_UNTIED}, output.bias n_vocab", biased("attn_norm"), p.NARROW, p.OUTPUT_BIAS, p.BIASED_FFN),
    keys=[k.NORM_EPSILON],
    model_types=["phi"],
    checkpoint="plain",
    conversion=[],
)
PHI3 = Architecture(
    "phi3", stack(f"{p.OUTPUT}, {p.LONG_ROPE}", p.NORMS, p.NARROW, p.FUSED_FFN), checkpoint="uniform", conversion=[]
)
_PHIMOE_OUTPUT = f"{p.BIASED_UNTIED}, output.bias n_vocab, {p.LONG_ROPE.replace('n_rot', 'n_embd_head_k')}"
PHIMOE = Architecture(
    "phimoe", stack(_PHIMOE_OUTPUT, p.BIASED_NORMS, p.NARROW, p.OUTPUT_BIAS, p.WIDE_EXPERTS), conversion=[]
)

OLMO = Architecture(
    "olmo",
    stack("output? n_embd n_vocab", p.NARROW, p.DENSE),
    keys=[k.NORM_EPSILON],
    full_rope=True,
    checkpoint="plain",
    conversion=[PERMUTE_QK],
)
OLMO2 = Architecture(
    "olmo2",
    stack(p.UNTIED, p.POST_NORMS, p.NARROW, "attn_q_norm n_embd, attn_k_norm n_embd_k_gqa", p.DENSE),
    cache=Cache(window=Window(every=4)),
    full_rope=True,
    model_types=["olmo3"],
    checkpoint="uniform",
    conversion=[],
)
OLMOE = Architecture(
    "olmoe",
    stack(p.UNTIED, p.NORMS, p.NARROW, each("attn_q_norm attn_k_norm"), p.WIDE_EXPERTS),
    full_rope=True,
    checkpoint="plain",
    conversion=[],
)

COMMAND_R = Architecture(
    "command-r",
    stack(p.TIED, p.NORM, p.NARROW, when("n_layer/64", p.HEAD_NORMS), p.DENSE),  # Command R+ is told by its depth
    keys=[k.NORM_EPSILON],
    model_types=["cohere"],
    checkpoint="plain",
    conversion=[],
)
COHERE2 = Architecture(
    "cohere2",
    stack(p.TIED, p.NORM, p.NARROW, p.DENSE),
    keys=[k.NORM_EPSILON, k.N_SWA, k.LOGIT_SCALE],
    cache=Cache(window=Window(every=4)),
    checkpoint="plain",
    conversion=[],
)

EXAONE = Architecture("exaone", stack(p.ROPED, p.NORMS, p.ATTENTION, p.DENSE), full_rope=True, conversion=[])
EXAONE4 = Architecture(
    "exaone4",
    stack(p.ROPED, p.POST_NORMS, p.NARROW, p.QK_NORMS, p.DENSE),
    cache=Cache(window=Window(every=4, size=4096, only_with_layers=64)),
    nextn="skipped",
    full_rope=True,
    conversion=[],
)
_EXAONE_FFN = p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, either("has_n_ff_shexp", p.SHARED, p.ONE_SHARED))
EXAONE_MOE = Architecture(
    "exaone-moe",
    stack(f"{p.UNTIED}, rope_freqs? n_rot/2", p.NORMS, p.ATTENTION, p.QK_NORMS, _EXAONE_FFN),
    keys=[k.RMS_EPSILON, k.N_SWA, k.N_FF_EXP, k.GATING],
    cache=Cache(window=Window(every=4, size=128)),
    nextn="cached",
    full_rope=True,
    gating="by key",
)

_ERNIE = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.DENSE)
_ERNIE_FFN = p.after_dense(p.gate_optional("n_ff_exp"), p.ANY_ROUTER_BIAS, when("has_n_ff_shexp", p.SHARED))
ERNIE4_5 = Architecture("ernie4_5", _ERNIE, full_rope=True, conversion=[])
PADDLEOCR = Architecture("paddleocr", _ERNIE)
ERNIE4_5_MOE = Architecture(
    "ernie4_5-moe",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, _ERNIE_FFN),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, k.MOE_STEP],
    constraints=[positive(k.MOE_STEP)],
)

_QK_NORMED = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
HUNYUAN_DENSE = Architecture(
    "hunyuan-dense", _QK_NORMED, one_expert_is_dense=True, conversion=[], rewrites=[k.ROPE_BASE]
)
HUNYUAN_VL = Architecture("hunyuan_vl", _QK_NORMED, full_rope=True, one_expert_is_dense=True)
HUNYUAN_MOE = Architecture(
    "hunyuan-moe",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.WIDE_EXPERTS, p.SHARED),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    full_rope=True,
    one_expert_is_dense=True,
    rewrites=[k.ROPE_BASE],
)

LLADA = Architecture(
    "llada",
    stack(p.ROPED, p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_DENSE),
    task="diffuse",
    full_rope=True,
    conversion=[PERMUTE_QK],
)
LLADA_MOE = Architecture(
    "llada-moe", stack(p.UNTIED, p.NORMS, p.NARROW, p.QK_NORMS, p.EXPERTS), task="diffuse", full_rope=True
)

MAINCODER = Architecture("maincoder", _QK_NORMED, full_rope=True)
REFACT = Architecture("refact", p.LLAMA)
OPENELM = Architecture("openelm", stack(p.TIED, p.NORMS, p.FUSED_ATTENTION, p.QK_NORMS, p.DENSE))
PANGU = Architecture("pangu-embedded", stack(p.ANY_ROPE, p.NORMS, p.ATTENTION, p.OUTPUT_BIAS, p.DENSE), full_rope=True)
SEED_OSS = Architecture(
    "seed_oss", stack(p.OUTPUT, p.ATTENTION_NORMS, p.ATTENTION, p.DENSE), full_rope=True, conversion=[]
)
APERTUS = Architecture(
    "apertus",
    stack(
        f"{p.UNTIED}, rope_freqs? n_rot/2, {p.LONG_ROPE}",
        joined(p.NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.QK_NORMS, p.UNGATED),
        each("attn_q_norm.bias? attn_k_norm.bias?", "n_embd_head_k"),
    ),
    keys=[k.RMS_EPSILON, *k.XIELU],
    full_rope=True,
    conversion=[],
)
_TERNARY = "attn_q n_embd n_embd, attn_k n_embd n_embd_k_gqa, attn_v n_embd n_embd_v_gqa, attn_output n_embd n_embd"
BITNET = Architecture("bitnet", stack(p.TIED, p.NORMS, "attn_sub_norm n_embd, ffn_sub_norm n_ff", _TERNARY, p.DENSE))
_HEAD_NORM_BIASES = p.HEAD_NORMS.replace("_norm", "_norm.bias?")
CHAMELEON = Architecture(
    "chameleon", stack(p.OUTPUT, p.NORMS, p.NARROW, p.HEAD_NORMS, _HEAD_NORM_BIASES, p.DENSE), full_rope=True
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
