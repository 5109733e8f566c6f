"""What each layer remembers of the tokens so far, and the bytes that this takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from ggufscope.architecture.running.designs import Design, Window
from ggufscope.architecture.running.keys import Keys
from ggufscope.quants import registry
from ggufscope.quants.block import BlockType
from ggufscope.text import plural

CacheType = Literal["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]

BATCH = 512  # llama.cpp's default --ubatch-size
_CELL_STEP = 256
_PATTERN = "attention.sliding_window_pattern"


def _block_type(cache_type: CacheType) -> BlockType:
    kind: BlockType = registry.DECLARED[cache_type.upper()]
    return kind


def cells(context: int) -> int:
    return -(-context // _CELL_STEP) * _CELL_STEP


@dataclass(frozen=True)
class LayerCache:
    heads: int = 0
    key: int = 0  # numbers for each head and token
    value: int = 0  # latent attention keeps none
    window: int = 0
    state: int = 0  # float32 numbers, whatever the context and the cache type

    def numbers(self, context: int, batch: int) -> int:
        """Of K and V."""
        tokens = cells(min(context, self.window + batch) if self.window else context)
        return tokens * self.heads * (self.key + self.value)

    def bytes(self, context: int, batch: int, cache_type: CacheType) -> int:
        kind = _block_type(cache_type)
        return self.numbers(context, batch) * kind.block_bytes // kind.weights + 4 * self.state

    def takes(self, cache_type: CacheType) -> bool:
        block = _block_type(cache_type).weights
        return self.key % block == 0 and self.value % block == 0

    @property
    def label(self) -> str:
        reach = f"a window of {self.window:,} tokens" if self.window else "full attention"
        attention = [reach if self.value else "latent attention"] if self.heads else []
        return " and ".join(attention + ["a state of fixed size"] * bool(self.state)) or "no cache of their own"


def describe(layers: list[LayerCache]) -> str:
    counts = Counter(layer.label for layer in layers).most_common()
    return ", ".join(f"{plural(count, 'layer')} with {label}" for label, count in counts)


def guess_design(keys: Keys) -> Design:
    """For an architecture that is not in the table: whatever its keys state outright."""
    pattern = keys.get(_PATTERN)
    window = None if pattern is None else Window(None if isinstance(pattern, list) else 0)
    if keys.get("attention.causal") is False:
        return Design(cached=False)
    if not _state(keys):
        return Design(window=window)
    return Design("interval" if keys.get("full_attention_interval") else "without KV heads", window)


def layer_caches(keys: Keys, design: Design) -> list[LayerCache]:
    if not design.cached:
        return [LayerCache()] * keys.layers
    heads = keys.each("attention.head_count", None if design.state == "none" else [0] * keys.layers)
    if design.state == "none" and not any(heads):
        raise keys.fault("attention.head_count", "is 0")
    kv_heads = keys.each("attention.head_count_kv", heads)
    recurrent, state = _recurrent(keys, design, kv_heads), _state(keys)
    if any(recurrent) and not state:
        raise keys.fault("ssm.state_size", "and the other sizes of the recurrent state are missing or 0")
    windows = _windows(keys, design.window)
    unused = 0 if design.nextn == "cached" else keys.number("nextn_predict_layers", 0)
    owners = design.first_shared or keys.layers - unused - keys.number("attention.shared_kv_layers", 0)
    if owners <= 0:
        raise keys.fault("block_count", "is no more than the number of shared or NextN layers")

    def layer(i: int) -> LayerCache:
        kept = state * recurrent[i]
        if i >= owners:
            return LayerCache()
        if not kv_heads[i] or (recurrent[i] and design.state != "beside"):
            return LayerCache(state=kept)
        key, value = (_head_size(keys, part, heads, windows[i]) for part in ("key", "value"))
        is_latent = keys.number("attention.key_length_mla", 0) > 0
        return LayerCache(kv_heads[i], key, 0 if is_latent else value, windows[i], kept)

    return [layer(i) for i in range(keys.layers)]


def _head_size(keys: Keys, part: str, heads: list[int], window: int) -> int:
    key = f"attention.{part}_length"
    size = keys.number(key, keys.number("embedding_length") // (heads[0] or max(heads) or 1))
    if not size:
        raise keys.fault(key, "comes to 0")
    return keys.number(f"{key}_swa", size) if window else size


def _windows(keys: Keys, rule: Window | None) -> list[int]:
    """For each layer, how many tokens it sees, or 0 for all."""
    if rule is None or rule.only_with_layers not in (None, keys.layers):
        return [0] * keys.layers
    size = keys.number("attention.sliding_window", rule.size)
    size = size and (rule.forced_size or size)
    if rule.period is None:
        return [size * bool(slides) for slides in keys.each(_PATTERN)]
    period = rule.period if isinstance(keys.get(_PATTERN), list) else keys.number(_PATTERN, rule.period)
    full = 0 if rule.full_first else period - 1
    return [0 if period and i % period == full else size for i in range(keys.layers)]


def _recurrent(keys: Keys, design: Design, kv_heads: list[int]) -> list[bool]:
    match design.state:
        case "without KV heads":
            return [not count for count in kv_heads]
        case "without KV heads or FFN":
            return [not (count or ffn) for count, ffn in zip(kv_heads, keys.each("feed_forward_length"), strict=True)]
        case "interval":
            if not (interval := keys.number("full_attention_interval", 4)):
                raise keys.fault("full_attention_interval", "is 0")
            return [(i + 1) % interval > 0 for i in range(keys.layers)]
    return [design.state != "none"] * keys.layers


def _state(keys: Keys) -> int:
    """The numbers that a recurrent layer keeps: the last inputs of its convolution, and its state proper."""
    if head := keys.number("wkv.head_size", 0):
        return keys.number("embedding_length") * (keys.number("token_shift_count", 2) + head)
    if taps := keys.number("shortconv.l_cache", 0):
        return keys.number("embedding_length") * (taps - 1)
    past = max(keys.number("ssm.conv_kernel", 0) - 1, 0)
    if head := keys.number("kda.head_dim", 0):
        return keys.each("attention.head_count")[0] * head * (3 * past + head)
    inner, size = keys.number("ssm.inner_size", 0), keys.number("ssm.state_size", 0)
    return size and past * (inner + 2 * keys.number("ssm.group_count", 0) * size) + inner * size
