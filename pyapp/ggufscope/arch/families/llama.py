"""Llama and Mistral, and the dense models that keep Llama's order of Q and K rows."""

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.parts import either, joined, stack, when
from ggufscope.arch.record import Architecture, Cache, Window

LLAMA = Architecture(
    "llama", p.LLAMA, full_rope=True, model_types=["mistral", "mixtral"], checkpoint="uniform", conversion=[PERMUTE_QK]
)
LLAMA_EMBED = Architecture("llama-embed", p.LLAMA, cache=None, full_rope=True, conversion=[PERMUTE_QK])
LLAMA4 = Architecture(
    "llama4",
    stack(p.ROPED, p.NORMS, p.ATTENTION, either("moe_step", joined(p.EXPERTS, p.ONE_SHARED), p.DENSE)),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, k.MOE_STEP],
    cache=Cache(window=Window(every=4, size=8192, forced_size=8192)),
    full_rope=True,
    conversion=[conversion.TRANSPOSE_EXPERTS],
    rewrites=[k.N_CTX_TRAIN, k.N_FF],
)
MISTRAL3 = Architecture(
    "mistral3",
    p.LLAMA,
    full_rope=True,
    later=["blk.0.ffn_norm_ada_down.weight"],
    checkpoint="plain",
    conversion=[PERMUTE_QK],
)
DECI = Architecture(
    "deci",
    stack(
        p.ANY_ROPE,
        when("n_head_kv", p.NORM, p.ATTENTION),
        when("n_head !n_head_kv", p.NORM, "attn_output n_embd n_embd"),
        either("n_ff", joined("ffn_norm n_embd", p.BIASABLE_DENSE), "ffn_down.bias? n_embd"),
        p.ANY_OUTPUT_BIAS,
    ),
    heads="optional",
    full_rope=True,
    empty_layers=True,
    conversion=[PERMUTE_QK],
)
SMOLLM3 = Architecture(
    "smollm3",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.DENSE),
    full_rope=True,
    checkpoint="uniform",
    conversion=[PERMUTE_QK],
)
ARCEE = Architecture("arcee", stack(p.ROPED, p.NORMS, p.ATTENTION, p.UNGATED), full_rope=True, conversion=[PERMUTE_QK])
MINICPM = Architecture("minicpm", p.LLAMA, conversion=[PERMUTE_QK])

_UNTIED = stack(p.UNTIED, p.NORMS, p.NARROW, p.DENSE)
BAICHUAN = Architecture("baichuan", _UNTIED, full_rope=True, conversion=[PERMUTE_QK])
XVERSE = Architecture("xverse", _UNTIED, full_rope=True, conversion=[PERMUTE_QK])
INTERNLM2 = Architecture(
    "internlm2", _UNTIED, full_rope=True, conversion=[PERMUTE_QK], interleaved={"attn_qkv": k.N_HEAD_KV}
)
