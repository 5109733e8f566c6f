"""Granite."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.conversion import NEGATIVE_EXP, PERMUTE_QK
from ggufscope.arch.parts import either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture

_FFN = joined(p.LLAMA_FFN, when("n_expert has_n_ff_shexp", p.SHARED))
_GRANITE = stack(p.ANY_ROPE, p.LLAMA_LAYER, _FFN)
_SCALED = [k.RMS_EPSILON, k.LOGIT_SCALE]
GRANITE = Architecture("granite", _GRANITE, _SCALED, full_rope=True, checkpoint="plain", conversion=[PERMUTE_QK])
GRANITEMOE = Architecture("granitemoe", _GRANITE, _SCALED, full_rope=True, checkpoint="plain", conversion=[PERMUTE_QK])
GRANITEHYBRID = Architecture(
    "granitehybrid",
    stack(p.ROPED, p.NORMS, p.ATTENTION_OR_MAMBA2, _FFN),
    keys=k.MAMBA2,
    cache=Cache("without KV heads"),
    heads="optional",
    model_types=["granitemoehybrid", "bamba"],
    conversion=[PERMUTE_QK, NEGATIVE_EXP],
    rewrites=[k.N_CTX_TRAIN, k.N_FF],
)
_FUSED_SHARED = "ffn_up_shexp n_embd 2*n_ff_shexp, ffn_down_shexp n_ff_shexp n_embd"
GRANITE_SWA = Architecture(
    "granite_swa",
    stack(
        p.ANY_ROPE,
        joined(p.LLAMA_LAYER, p.SINKS),
        either("n_expert", joined(p.fusable_experts("n_ff"), when("has_n_ff_shexp", _FUSED_SHARED)), p.BIASABLE_DENSE),
    ),
    keys=[*_SCALED, *k.WINDOW],
    cache=Cache(window=Window(every=None)),
    full_rope=True,
    recent=NEW,
    model_types=["granitemoe_swa"],
)
# Each matrix has a LoRA for each adapter, and an empty one. A token switches between them.
_LORAS = [
    f"{name}.lora_a {inputs} n_lora_adapter n_adapter+1, {name}.lora_b n_lora_adapter {outputs} n_adapter+1"
    for name, inputs, outputs in map(str.split, f"{p.SPLIT_ATTENTION}, {p.DENSE}".split(","))
]
GRANITESWITCH = Architecture(
    "graniteswitch",
    stack(p.OUTPUT, p.NORMS, p.FUSED_ATTENTION, p.DENSE, *_LORAS),
    keys=[
        *_SCALED,
        *(f"adapters.{key}" for key in ("count", "lora_rank", "token_ids_activate", "token_ids_substitute")),
    ],
    cache=Cache(router=True, from_config=False),
    full_rope=True,
    recent=NEW,
)
