"""Granite."""

from typing import Any

from ggufscope.arch import folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import FOR_PROJECTOR, NEGATIVE_EXP, PERMUTE_QK, Drop, Names, Rename, Step
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import either, joined, stack, when
from ggufscope.arch.record import NEW, Architecture
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import MAIN_LAYERS, NORMALIZED, UNLIMITED_STEP, Derivations, Settings

_FFN = joined(p.LLAMA_FFN, when("n_expert has_n_ff_shexp", p.SHARED))
_GRANITE = stack(p.ANY_ROPE, p.LLAMA_LAYER, _FFN)
_SCALED = [k.RMS_EPSILON, k.LOGIT_SCALE]
_GRANITE_FIELDS = usual(32000, 4096, 11008, 32, 32, None, attention_bias=False)
_ENCODERS = Drop(r"^(model\.)?encoder\.|image_|(layerwise|spatial)_projectors", FOR_PROJECTOR)


def _deepstack(c: Reading) -> Any:
    """For each layer, the image features that are added to it. The first go in with the embedding."""
    targets = [layer for _, layer in c.items("deepstack_layer_map")] + c.items("spatial_target_layers")
    if not targets:
        return -1
    order = sorted(layer % len(c.layers) for layer in targets)
    return [order.index(layer) if layer in order[1:] else -1 for layer in c.layers]


def _has_rope(c: Reading) -> bool:
    return c.model_type == "bamba" or c.find("position_embedding_type") == "rope"


def _rotated_size(c: Reading) -> int:
    share = c.get(rope.fields("partial_rotary_factor"), 0.5) if c.model_type == "bamba" else 1
    return int(share * rope.head_size(c))


_MEANT: Derivations = {
    "deepstack_mapping": _deepstack,
    k.ROPE_SWITCH: lambda c: _has_rope(c) if c.model_type == "granitemoehybrid" else True,
}
_ASSUMED: Derivations = NORMALIZED | {"deepstack_mapping": -1}

GRANITE = Architecture(
    "granite",
    _GRANITE,
    _SCALED,
    full_rope=True,
    classes="Granite* Granite4Vision+ GraniteSpeech+ GraniteSpeechPlus+",
    conversion=[PERMUTE_QK, _ENCODERS],
    model_types=[ModelType("granite", _GRANITE_FIELDS | m.UNBIASED)],
    settings=Settings(
        meant=_MEANT, reads=[*k.SCALES, k.N_FF_SHEXP, k.ROPE_SWITCH, "deepstack_mapping"], assumes=_ASSUMED
    ),
    forward=Decoder("norm", divides_logits=True),
)
_GRANITE_NAMES = [
    n.experts("block_sparse_moe"),
    n.under(
        "block_sparse_moe", "ffn_gate_inp router.layer|router, ffn_gate_up_exps input_linear|experts.gate_up_proj."
    ),
    n.under("block_sparse_moe", "ffn_down_exps output_linear|experts.down_proj.|switch_mlp.down_proj"),
    "ffn_gate_up_shexp shared_mlp.input_linear, ffn_down_shexp shared_mlp.output_linear",
]
GRANITEMOE = Architecture(
    "granitemoe",
    _GRANITE,
    _SCALED,
    full_rope=True,
    classes="GraniteMoe* GraniteMoeShared*",
    conversion=[PERMUTE_QK],
    model_types=[
        ModelType(name, _GRANITE_FIELDS | {"num_local_experts": 8} | more, names=_GRANITE_NAMES, layer=p.WIDE_EXPERTS)
        for name, more in (("granitemoe", {}), ("granitemoeshared", {"shared_intermediate_size": 0}))
    ],
    settings=Settings(meant=_MEANT, reads=[*k.SCALES, k.N_FF_SHEXP], assumes=_ASSUMED),
    forward=Decoder("norm", divides_logits=True, checkpoint=NORMALIZED),
)
GRANITEHYBRID = Architecture(
    "granitehybrid",
    stack(p.ROPED, p.NORMS, p.ATTENTION_OR_MAMBA2, _FFN),
    keys=k.MAMBA2,
    cache=Cache("without KV heads"),
    heads="optional",
    classes="Bamba* GraniteMoeHybrid*",
    conversion=[PERMUTE_QK, NEGATIVE_EXP],
    model_types=[
        ModelType(
            "granitemoehybrid",
            _GRANITE_FIELDS | m.mamba(256, heads=128) | {"num_local_experts": 8, "shared_intermediate_size": 1024},
            names=[*_GRANITE_NAMES, n.mamba("mamba")],
            layer=joined(m.without("ffn_gate ffn_up ffn_down"), p.SHARED, when("n_expert", p.WIDE_EXPERTS)),
            words={"recurrent": m.recurrent(lambda _: True)},
        ),
        ModelType(
            "bamba",
            usual(128000, 4096, 14336, 32, 32, 8, **m.UNBIASED, **m.mamba(256, heads=128)),
            names=n.JAMBA,
            words={"recurrent": lambda w: not w.is_listed("attn_layer_indices")},
        ),
    ],
    settings=Settings(
        meant=_MEANT | {k.N_CTX_TRAIN: sizes.context_or(2**20), k.ROPE_SWITCH: _has_rope},
        becomes=lambda c: ["granitehybrid"] if any(layers.recurrent(c)) else ["granitemoe", "granite"],
        reads=[*k.SCALES, k.LOGIT_SCALE, k.N_FF_SHEXP, k.ROPE_SWITCH],
        assumes=_ASSUMED,
        fixed=UNLIMITED_STEP,
    ),
    forward=Decoder("norm", divides_logits=True, checkpoint=NORMALIZED | {k.N_ROT: _rotated_size}),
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
    classes="GraniteMoeSWA* GraniteSWA*",
    conversion=[PERMUTE_QK],
    model_types=[
        ModelType("granite_swa", usual(100352, 2560, 8192, 24, 20, 4, tie_word_embeddings=True, **m.UNBIASED)),
        ModelType(
            "granitemoe_swa",
            _GRANITE_FIELDS | {"num_local_experts": 8, "shared_intermediate_size": 0},
            names=[*_GRANITE_NAMES, "ffn_up_shexp shared_mlp.input_linear"],
        ),
    ],
    settings=Settings(
        meant=_MEANT,
        defaults={"sliding_window": 128},
        reads=[*k.SCALES, k.N_FF_SHEXP, k.ROPE_PATTERN, "deepstack_mapping"],
        assumes=_ASSUMED,
        fixed={"layer_rope_theta": rope.one_base},
    ),
    forward=Decoder(
        "norm",
        divides_logits=True,
        checkpoint=NORMALIZED
        | {k.SWA_PATTERN: lambda c: layers.sliding(c) if layers.kinds(c) else layers.every(4, full_first=True)(c)},
    ),
)
# Each matrix has a LoRA for each adapter, and an empty one. A token switches between them.
_LORAS = [
    f"{name}.lora_a {inputs} n_lora_adapter n_adapter+1, {name}.lora_b n_lora_adapter {outputs} n_adapter+1"
    for name, inputs, outputs in map(str.split, f"{p.SPLIT_ATTENTION}, {p.DENSE}".split(","))
]
_ADAPTED = {
    **{f"attn_{part}": f"self_attn.qkv_proj.lora_{{}}_slices.{at}" for at, part in enumerate("qkv")},
    **{f"ffn_{part}": f"shared_mlp.input_linear.lora_{{}}_slices.{at}" for at, part in enumerate(("gate", "up"))},
    "attn_output": "self_attn.o_proj.lora_{}",
    "ffn_down": "shared_mlp.output_linear.lora_{}",
}
_SWITCH_NAMES = [f"{name}.lora_{half} {own.format(half.upper())}" for name, own in _ADAPTED.items() for half in "ab"]
_SWITCH_MEANT: Derivations = {
    MAIN_LAYERS: lambda c: len(
        {
            name.split("layers.")[1].partition(".")[0]
            for name in (c.checkpoint.tensors if c.checkpoint else ())
            if "layers." in name
        }
    ),
    "adapters.count": "num_adapters",
    "adapters.lora_rank": "max_lora_rank",
    "adapters.token_ids_activate": "adapter_token_ids",
    "adapters.token_ids_substitute": "adapter_substitute_token_ids",
    "adapters.router_gain": "control_token_gain",
}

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
    classes="GraniteSwitch*",
    conversion=[
        Rename(r"\.base_layer\.", "."),
        Names(*_SWITCH_NAMES),
        Step(r"\.lora_[ab]$", folds.ADD_EMPTY_SLOT),
        Step(r"\.attn_qkv\.", transforms.REORDER_FUSED),
        PERMUTE_QK,
        Drop(r"^(model\.)?switch\.|(adapter_token_ids|control_to_substitute_lut)$", "made from the configuration"),
    ],
    settings=Settings(
        meant=_MEANT | _SWITCH_MEANT,
        defaults={"control_token_gain": 15},
        reads=[*k.SCALES, k.N_FF_SHEXP, k.ROPE_SWITCH, "adapters.router_gain"],
        assumes=_ASSUMED | {"adapters.router_gain": 15},
    ),
)
