"""RWKV."""

from dataclasses import replace

from ggufscope.arch import folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache
from ggufscope.arch.constraints import equal, positive
from ggufscope.arch.conversion import (
    Derived,
    Drop,
    Entry,
    Names,
    Rename,
    Step,
    in_first_layer,
    transpose,
)
from ggufscope.arch.parts import Tensors, biased, each, either, joined, optional, stack, when
from ggufscope.arch.record import Architecture
from ggufscope.arch.settings import rope, sizes
from ggufscope.arch.settings.record import (
    ANY,
    Derivation,
    Derivations,
    Settings,
)
from ggufscope.arch.transforms import Context
from ggufscope.quants.block import Array


def _time_mix(names: str, sizes: str = "n_embd") -> str:
    return each(names, sizes, "time_mix_")


def _low_rank(letter: str, rank: str) -> str:
    return f"time_mix_{letter}1 n_embd {rank}, time_mix_{letter}2 {rank} n_embd"


def _rwkv(
    name: str, tensors: Tensors, keys: list[str], *, conversion: list[Entry], shifts_once: bool = False
) -> Architecture:
    shift = ["token_shift_count"] if shifts_once else []
    limits = [positive("wkv.head_size"), *map(equal, shift)]
    return Architecture(
        name,
        tensors,
        [*keys, *shift, "wkv.head_size"],
        cache=Cache("all"),
        heads="unused",
        constraints=limits,
        conversion=conversion,
    )


_OUTPUT = f"{p.BIASED_UNTIED}, {biased('token_embd_norm')}"
_LAYER = joined(
    biased("attn_norm attn_norm_2 time_mix_ln"),
    "channel_mix_lerp_k n_embd, channel_mix_key n_embd n_ff, channel_mix_value n_ff n_embd",
)
_LERPS, _FUSED_LERPS = _time_mix("lerp_w lerp_k lerp_v lerp_r lerp_g"), "time_mix_lerp_fused n_embd 1 1 5"
_V6 = joined(
    "time_mix_w1 n_embd 5*time_mix_extra_dim, time_mix_w2 time_mix_extra_dim n_embd 5",
    _low_rank("decay_w", "time_decay_extra_dim"),
    _time_mix("lerp_x decay"),
    _time_mix("receptance gate output", "n_embd n_embd"),
)
_V7 = joined(
    _time_mix("w0 a0 v0 k_k k_a r_k"),
    _time_mix("key value receptance output", "n_embd n_embd"),
    _low_rank("w", "n_lora_decay"),
    _low_rank("a", "n_lora_iclr"),
    either("first", _low_rank("v", "n_lora_iclr"), _low_rank("v", "n_lora_value_res_mix")),
)
_V7_GATE = f"{_low_rank('g', 'n_lora_gate')}, time_mix_lerp_fused n_embd 1 1 6"
_V6_KEYS = ["time_mix_extra_dim", "time_decay_extra_dim"]
_V7_KEYS = [f"attention.{name}_lora_rank" for name in ("decay", "iclr", "value_residual_mix")]
_KV = "n_head_kv*wkv_head_size"


def _halving(context: Context) -> float:
    """Against overflow in float16, the residual is halved every so many layers."""
    every = context.hparams[0].config("rescale_every")
    return 0.5 ** (folds.layer_of(context) // every) if isinstance(every, int) and every > 0 else 1


def _reorder_lerps(weights: Array) -> Array:
    """From r, k, v, w, g to w, k, v, r, g."""
    return weights.reshape(5, -1)[[3, 1, 2, 0, 4]].reshape(weights.shape)


def _fuse_lerps(letters: str) -> Derived:
    return Derived("time_mix_lerp_fused", " ".join(f"time_mix_lerp_{each}" for each in letters), folds.JOIN_ROWS)


_REORDER_LERPS = folds.of_small("r and w swapped", _reorder_lerps)
_V6_CONVERSION: list[Entry] = [
    transpose(r"\.time_mix_(decay_)?w[12]\."),
    Step(r"\.(time_mix_output|channel_mix_value)\.weight$", folds.scaling("rescale_every", _halving)),
    _fuse_lerps("wkvrg"),
]
_V7_CONVERSION: list[Entry] = [
    Rename(r"^(rwkv\.)?blocks\.", "layers."),
    Rename(r"\.ffn_norm\.", ".ln2."),
    Rename(r"\.attn_norm\.", ".ln1."),
    Rename(r"\.ffn\.", ".feed_forward."),
    Rename(r"\.(self_)?attn\.(time_mixer\.)?", ".attention."),
    Rename(r"\.g_norm\.", ".ln_x."),
    Rename(r"_lora\.lora\.0\.weight$", "1"),
    Rename(r"_lora\.lora\.2\.weight$", "2"),
    Rename(r"_lora\.lora\.2\.bias$", "0"),
    Names("time_mix_lerp_fused attention.x_x.", *(f"time_mix_lerp_{each} attention.x_{each}." for each in "rwkvag")),
    _fuse_lerps("rwkvag"),
    _fuse_lerps("rwkva"),
    transpose(r"\.time_mix_[wavg][12]\.", r"^(?!.*_lora\.lora)"),
    Step(r"\.time_mix_r_k\.", transforms.FLATTEN),
    # The first layer has no earlier value to mix in, but llama.cpp wants tensors for it.
    *(Derived(f"time_mix_v{part}", f"time_mix_a{part}", when=in_first_layer) for part in "012"),
    Drop(r"\.v([012]$|_lora\.)", "unused in the first layer", in_first_layer),
]


def _meant(shifts: int) -> Derivations:
    return {
        k.N_CTX_TRAIN: ANY,
        k.N_HEAD: 0,
        "token_shift_count": shifts,
        "rescale_every_n_layers": lambda c: c.get("rescale_every", 0),
    }


def _assumed(epsilon: str) -> Derivations:
    return {epsilon: 0, "token_shift_count": 2, "attention.gate_lora_rank": 0}


def _rank(fields: str, exponent: float, times: float) -> Derivation:
    return lambda c: c.get(fields) or 32 * max(1, round(c["hidden_size"] ** exponent * times / 32))


_EXTRA: Derivations = {
    "time_mix_extra_dim": lambda c: c.get("lora_rank_tokenshift", 64 if c["hidden_size"] >= 4096 else 32),
    "time_decay_extra_dim": lambda c: c.get("lora_rank_decay", 128 if c["hidden_size"] >= 4096 else 64),
}
_RANKS: Derivations = {
    "attention.decay_lora_rank": _rank("lora_rank_decay decay_low_rank_dim", 0.5, 1.8),
    "attention.iclr_lora_rank": _rank("lora_rank_iclr a_low_rank_dim", 0.5, 1.8),
    "attention.value_residual_mix_lora_rank": _rank("lora_rank_value_residual_mix v_low_rank_dim", 0.5, 1.3),
    "attention.gate_lora_rank": _rank("lora_rank_gate gate_low_rank_dim", 0.8, 0.6),
}

RWKV6 = replace(
    _rwkv(
        "rwkv6",
        stack(
            _OUTPUT,
            joined(
                _LAYER,
                _V6,
                "time_mix_first wkv_head_size n_embd/wkv_head_size",
                _time_mix("key value", "n_embd n_embd"),
            ),
            either("@time_mix_lerp_fused", f"{_FUSED_LERPS}, {optional(_LERPS)}", _LERPS),
            "channel_mix_lerp_r n_embd, channel_mix_receptance n_embd n_embd",
        ),
        _V6_KEYS,
        conversion=[*_V6_CONVERSION],
    ),
    classes="Rwkv6*",
    settings=Settings(
        meant=_meant(shifts=2)
        | _EXTRA
        | {k.N_FF: lambda c: c.get("intermediate_size") or int(c["hidden_size"] * 3.5 // 32 * 32)},
        reads=[k.NORM_EPSILON, k.RMS_EPSILON, "rescale_every_n_layers", "token_shift_count"],
        assumes=_assumed(k.NORM_EPSILON),
        activation=None,
        rope=False,
    ),
)
RWKV6QWEN2 = replace(
    _rwkv(
        "rwkv6qwen2",
        stack(
            f"{p.UNTIED}, output_norm.bias? n_embd",
            joined(p.NORMS, _V6, _FUSED_LERPS, "time_mix_receptance.bias? n_embd", p.DENSE),
            when("n_head_kv", _time_mix("key value", f"n_embd {_KV}"), _time_mix("key.bias? value.bias?", _KV)),
            when("!n_head_kv", _time_mix("key value", "n_embd n_embd"), _time_mix("key.bias? value.bias?")),
        ),
        _V6_KEYS,
        shifts_once=True,
        conversion=[*_V6_CONVERSION, Step(r"\.time_mix_w[12]\.", _REORDER_LERPS)],
    ),
    classes="RWKV6Qwen2*",
    settings=Settings(
        meant=_meant(shifts=1) | _EXTRA | {k.N_HEAD_KV: "num_key_value_heads", "wkv.head_size": rope.head_size},
        reads=[k.NORM_EPSILON, k.RMS_EPSILON, "rescale_every_n_layers"],
        assumes=_assumed(k.RMS_EPSILON),
        rope=False,
    ),
)
RWKV7 = replace(
    _rwkv("rwkv7", stack(_OUTPUT, _LAYER, _V7, _V7_GATE), _V7_KEYS, conversion=_V7_CONVERSION),
    classes="RWKV7* Rwkv7*",
    settings=Settings(
        meant=_meant(shifts=2) | _RANKS | {k.N_FF: sizes.fourfold},
        reads=[k.NORM_EPSILON, k.RMS_EPSILON, "attention.gate_lora_rank", "token_shift_count"],
        assumes=_assumed(k.NORM_EPSILON),
        activation=None,
        rope=False,
    ),
)
ARWKV7 = replace(
    _rwkv(
        "arwkv7",
        stack(
            p.UNTIED,
            p.NORMS,
            optional(biased("time_mix_ln")),
            _V7,
            either("@time_mix_g1", _V7_GATE, _FUSED_LERPS),
            p.DENSE,
        ),
        _V7_KEYS,
        shifts_once=True,
        conversion=_V7_CONVERSION,
    ),
    classes="RwkvHybrid*",
    settings=Settings(
        meant=_meant(shifts=1) | dict(zip(_RANKS, (64, 64, 32, lambda c: 128 * c["wkv_has_gate"]), strict=True)),
        reads=[k.NORM_EPSILON, k.RMS_EPSILON, "attention.gate_lora_rank"],
        assumes=_assumed(k.RMS_EPSILON),
        rope=False,
    ),
)
