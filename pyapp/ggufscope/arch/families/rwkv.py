"""RWKV."""

from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache
from ggufscope.arch.constraints import equal, positive
from ggufscope.arch.parts import Tensors, biased, each, either, joined, optional, stack, when
from ggufscope.arch.record import Architecture


def _time_mix(names: str, sizes: str = "n_embd") -> str:
    return each(names, sizes, "time_mix_")


def _low_rank(letter: str, rank: str) -> str:
    return f"time_mix_{letter}1 n_embd {rank}, time_mix_{letter}2 {rank} n_embd"


def _rwkv(name: str, tensors: Tensors, keys: list[str], *, shifts_once: bool = False) -> Architecture:
    shift = ["token_shift_count"] if shifts_once else []
    limits = [positive("wkv.head_size"), *map(equal, shift)]
    return Architecture(
        name, tensors, [*keys, *shift, "wkv.head_size"], cache=Cache("all"), heads="unused", constraints=limits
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

RWKV6 = _rwkv(
    "rwkv6",
    stack(
        _OUTPUT,
        joined(
            _LAYER, _V6, "time_mix_first wkv_head_size n_embd/wkv_head_size", _time_mix("key value", "n_embd n_embd")
        ),
        either("@time_mix_lerp_fused", f"{_FUSED_LERPS}, {optional(_LERPS)}", _LERPS),
        "channel_mix_lerp_r n_embd, channel_mix_receptance n_embd n_embd",
    ),
    _V6_KEYS,
)
RWKV6QWEN2 = _rwkv(
    "rwkv6qwen2",
    stack(
        f"{p.UNTIED}, output_norm.bias? n_embd",
        joined(p.NORMS, _V6, _FUSED_LERPS, "time_mix_receptance.bias? n_embd", p.DENSE),
        when("n_head_kv", _time_mix("key value", f"n_embd {_KV}"), _time_mix("key.bias? value.bias?", _KV)),
        when("!n_head_kv", _time_mix("key value", "n_embd n_embd"), _time_mix("key.bias? value.bias?")),
    ),
    _V6_KEYS,
    shifts_once=True,
)
RWKV7 = _rwkv("rwkv7", stack(_OUTPUT, _LAYER, _V7, _V7_GATE), _V7_KEYS)
ARWKV7 = _rwkv(
    "arwkv7",
    stack(
        p.UNTIED, p.NORMS, optional(biased("time_mix_ln")), _V7, either("@time_mix_g1", _V7_GATE, _FUSED_LERPS), p.DENSE
    ),
    _V7_KEYS,
    shifts_once=True,
)
