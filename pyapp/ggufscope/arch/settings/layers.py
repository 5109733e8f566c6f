"""Derivations of the keys that say which layers are of which kind."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from ggufscope.arch import keys as k
from ggufscope.arch.settings.record import ANY, MAIN_LAYERS, UnknownError, alike

if TYPE_CHECKING:
    from ggufscope.arch.caches import Window
    from ggufscope.arch.settings.reading import Reading

_SLIDING = ("sliding_attention", "chunked_attention", "hybrid_sliding")
_RECURRENT = ("linear_attention", "mamba", "conv", "M")


def each(holds: Callable[[int], Any]) -> Callable[[Reading], list[bool]]:
    """A pattern that depends on the layer's number alone."""
    return lambda c: [bool(holds(layer)) for layer in c.layers]


def every(period: int, *, full_first: bool) -> Callable[[Reading], list[bool]]:
    return each(lambda layer: layer % period != (0 if full_first else period - 1))


def kinds(c: Reading) -> list[Any]:
    listed = c.find("layer_types layers_block_type hybrid_override_pattern")
    return list(listed or "")[: len(c.layers)] if listed else []


def _window(c: Reading) -> Window | None:
    return c.record.cache.window if c.record and c.record.cache else None


def has_window(c: Reading) -> bool:
    """In llama.cpp."""
    if (window := _window(c)) and window.only_with_layers:
        try:
            return len(c.layers) == window.only_with_layers
        except UnknownError:
            return False
    return bool(window) or c.requires(k.N_SWA) or (k.N_SWA in c.settings.reads)


def window_size(c: Reading) -> Any:
    size = c.get("sliding_window sliding_window_size window_size local_attention", 0)
    if c.find("use_sliding_window") is False:
        return alike(0, size)
    return size or (0 if has_window(c) else ANY)


def assumed_window_size(c: Reading) -> int:
    return window.size if (window := _window(c)) and has_window(c) else 0


def periodic(c: Reading, period: int) -> list[bool]:
    window = _window(c)
    is_first = window.full_first if window else k.SWA_PATTERN in c.settings.assumes and not c.assumed(k.SWA_PATTERN)[0]
    full = 0 if is_first else period - 1
    return [not period or layer % period != full for layer in c.layers]


def assumed_sliding(c: Reading) -> list[bool]:
    window = _window(c)
    if not window or window.every is None:
        raise UnknownError
    return periodic(c, window.every)


def sliding(c: Reading) -> list[bool]:
    if listed := kinds(c):
        return [kind in _SLIDING for kind in listed]
    if c.find("hybrid_layer_pattern sliding_window_layout"):
        return [bool(flag) for flag in c.numbers("hybrid_layer_pattern sliding_window_layout")]
    if not c.meant(k.N_SWA):
        return [False for _ in c.layers]
    period = c.find("sliding_window_pattern global_attn_every_n_layers")
    if isinstance(period, str):
        return [period[layer % len(period)] == "L" for layer in c.layers]
    if period:
        return periodic(c, period)
    return assumed_sliding(c) if _window(c) else [layer >= c.get("max_window_layers", 0) for layer in c.layers]


def listed_or_usual(c: Reading) -> list[bool]:
    """For classes that take no period from config.json."""
    return sliding(c) if kinds(c) else assumed_sliding(c)


def slides(c: Reading) -> bool:
    """Whether any layer does, in llama.cpp."""
    return bool(c.does(k.N_SWA)) and any(c.does(k.SWA_PATTERN))


def same_up_to(c: Reading) -> int:
    """How many tokens a model takes before it shows which layers have a window."""
    if c.reads(k.N_SWA) and not c.is_same(k.ROPE_BASE, c.does(k.ROPE_BASE), c.does(k.ROPE_BASE_SWA)):
        return 0
    return int(c.meant(k.N_SWA) or c.does(k.N_SWA))


def by_window(with_window: str, without: str) -> Callable[[Reading], list[int]]:
    """A number for each layer, from either of two fields."""
    return lambda c: [c[with_window if slides else without] for slides in c.meant(k.SWA_PATTERN)]


def of_full_layers(c: Reading, name: str) -> Any:
    """What per_layer_config gives the layers without a window, or None."""
    full = (field for field in c.names_under("per_layer_config") if field.partition(".")[2] == name)
    first = next((field for field in full if not c.meant(k.SWA_PATTERN)[int(field.partition(".")[0])]), None)
    return c[f"per_layer_config.{first}"] if first else None


def recurrent(c: Reading) -> list[bool]:
    if listed := kinds(c):
        return [kind in _RECURRENT for kind in listed]
    if c.find("linear_attn_config.full_attn_layers") is not None:
        return [layer + 1 not in c.items("linear_attn_config.full_attn_layers") for layer in c.layers]
    if c.find(fields := "attn_layer_indices full_attn_idxs attention_layer_indices") is not None:
        return [layer not in c.items(fields) for layer in c.layers]
    if period := c.get("attn_layer_period"):
        return [layer % period != c["attn_layer_offset"] for layer in c.layers]
    if c.find("attn_type_list"):
        return [not kind for kind in c.items("attn_type_list")]
    return [(layer + 1) % c["full_attention_interval"] != 0 for layer in c.layers]


def assumed_interval(c: Reading) -> int:
    if not (c.record and c.record.cache and c.record.cache.interval):
        raise UnknownError
    return c.record.cache.interval


def interval(c: Reading) -> Any:
    """The converter writes its default beside a list of the layers, which llama.cpp prefers."""
    flags = c.meant(k.RECURRENT_LAYERS)
    period = flags.index(False) + 1 if False in flags else len(flags) + 1
    fits = [period] if flags == [(layer + 1) % period != 0 for layer in c.layers] else []
    stated = c.get("full_attention_interval") or assumed_interval(c)
    return alike(*fits, stated) if k.RECURRENT_LAYERS in c.stated or not kinds(c) or not fits else alike(*fits)


def state_is(c: Reading, *states: str) -> bool:
    return bool(c.record and c.record.cache and c.record.cache.state in states)


def leading(items: list[Any], kind: Any) -> int:
    return len(list(takewhile(lambda item: item == kind, items)))


def leading_dense(c: Reading) -> Any:
    if listed := c.items("mlp_layer_types"):
        return leading(listed, "dense")
    if isinstance(c.find("moe_layer_freq"), list):
        return leading(c.items("moe_layer_freq"), 0)
    if numbers := c.find("moe_layers_enum"):
        return min(map(int, numbers.split(",") if isinstance(numbers, str) else numbers))
    fields = "num_dense_layers first_k_dense_replace first_last_k_dense_replace moe_layer_start_index"
    if (count := c.get(f"{fields} moe_start_from_layer")) is not None:
        return count
    if not c.meant(k.N_EXPERT):  # only DeepSeek's loader then still goes by the key
        return len(c.layers) if c.requires(k.N_LORA_KV) else alike(len(c.layers), 0)
    return leading([layer in c.items("mlp_only_layers") for layer in c.layers], True)


def indexers(c: Reading) -> list[bool]:
    """Which layers have one of their own."""
    if listed := c.find("indexer_types index_topk_pattern"):
        return [kind in ("full", "F") for kind in listed]
    offset, period = c.get("index_skip_topk_offset", 2), max(c.get("index_topk_freq", 1), 1)
    return [max(layer - offset + 1, 0) % period == 0 for layer in c.layers]


def assumed_indexers(c: Reading) -> list[bool]:
    indexer = c.record.cache.indexer if c.record and c.record.cache else None
    return [not (indexer and c.hparams) or indexer.in_layer(c.hparams, layer) for layer in c.layers]


def rotated(c: Reading) -> list[bool]:
    """Which layers have RoPE."""
    if listed := c.items("no_rope_layers layer_rope_theta"):
        is_flags = len(listed) >= len(c.layers)
        return [bool(listed[layer]) if is_flags else layer not in listed for layer in c.layers]
    if c.find("no_rope_layer_indices") is not None:
        return [layer not in c.items("no_rope_layer_indices") for layer in c.layers]
    period = c.get("no_rope_layer_interval")
    return [not period or (layer + 1) % period != 0 for layer in c.layers]


def meant_sliding(c: Reading) -> Any:
    """For models that have RoPE only where they have a window."""
    return c.meant(k.SWA_PATTERN)


def rotated_if_sliding(c: Reading) -> Any:
    """The same, but a model without any window has RoPE everywhere."""
    return c.meant(k.SWA_PATTERN) if c.get("sliding_window") else True


def done_sliding(c: Reading) -> Any:
    return c.does(k.SWA_PATTERN)


def predicting(c: Reading) -> Any:
    """The converter may leave out the layers that predict further tokens, or count them by their tensors."""
    count = c.get("num_nextn_predict_layers mtp_num_hidden_layers num_mtp_layers", 0)
    kept = leading([c.has_tensor(f"blk.{c.layers.stop + more}.") for more in range(8)], True) if c.tensors else 0
    if kept and c.record and c.record.nextn:
        return count or kept
    return count if c.stated.get(k.N_NEXTN) == count and c.stated.get(k.N_LAYER) != c.meant(MAIN_LAYERS) else 0
