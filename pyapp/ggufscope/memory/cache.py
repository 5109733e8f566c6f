"""What each layer remembers of the tokens so far, and the bytes that this takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams, UnusableKeyError
from ggufscope.arch.record import Cache, Window
from ggufscope.errors import Error
from ggufscope.formats import shards
from ggufscope.quants import registry
from ggufscope.quants.block import BlockType
from ggufscope.text import plural, quoted

CacheType = Literal["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]

BATCH = 512  # llama.cpp's default --ubatch-size
_CELL_STEP = 256


def _block_type(cache_type: CacheType) -> BlockType:
    kind: BlockType = registry.DECLARED[cache_type.upper()]
    return kind


def cache_type_of(text: str) -> CacheType:
    known: tuple[CacheType, ...] = get_args(CacheType)
    for name in known:
        if name == (text.strip().lower() or "f16"):
            return name
    raise Error(f"The cache type is {quoted(text)}, which is none of {', '.join(known)}.")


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


def is_cached(hparams: HParams) -> bool:
    record = hparams.architecture
    return record.task == "generate" if record and record.cache else hparams.get(k.CAUSAL) is not False


def _guess(hparams: HParams) -> Cache:
    """For an architecture whose cache is not known: whatever its keys state outright."""
    pattern = hparams.get(k.SWA_PATTERN)
    window = None if pattern is None else Window(None if isinstance(pattern, list) else 0)
    if not _state(hparams):
        return Cache(window=window)
    return Cache("interval" if hparams.get(k.INTERVAL) else "without KV heads", window)


def require_layers(hparams: HParams) -> int:
    record, is_gguf = hparams.architecture, hparams.model.format == "gguf"
    if is_gguf and hparams.name is None:
        raise UnusableKeyError("general.architecture is missing")
    if shards.CONFIG in hparams.model.wanted:
        raise UnusableKeyError("there is no config.json beside the weights")
    if not is_gguf and (
        (record and record.cache and not record.cache.from_config) or hparams.config("is_encoder_decoder")
    ):
        raise UnusableKeyError("this architecture's layers are not worked out from config.json")
    if not 0 < (layers := hparams.require(k.N_LAYER)) <= MOST_LAYERS:
        raise hparams.fault(k.N_LAYER, f"is {layers:,}, and llama.cpp takes 1 to {MOST_LAYERS} layers")
    return layers


def layer_caches(hparams: HParams) -> list[LayerCache]:
    if not is_cached(hparams):
        return [LayerCache()] * hparams.n_layer
    record = hparams.architecture
    cache = (record and record.cache) or _guess(hparams)
    heads = hparams.require_each("attention.head_count", None if cache.state == "none" else [0] * hparams.n_layer)
    if cache.state == "none" and not any(heads):
        raise hparams.fault("attention.head_count", "is 0")
    kv_heads = hparams.require_each("attention.head_count_kv", heads)
    recurrent, state = _recurrent(hparams, cache, kv_heads), _state(hparams)
    if any(recurrent) and not state:
        raise hparams.fault("ssm.state_size", "and the other sizes of the recurrent state are missing or 0")
    windows = _windows(hparams, cache.window)
    unused = 0 if record and record.nextn == "cached" else hparams.require("nextn_predict_layers", 0)
    owners = cache.first_shared or hparams.n_layer - unused - hparams.require("attention.shared_kv_layers", 0)
    if owners <= 0:
        raise hparams.fault("block_count", "is no more than the number of shared or NextN layers")

    def layer(i: int) -> LayerCache:
        kept = state * recurrent[i]
        if i >= owners:
            return LayerCache()
        if not kv_heads[i] or (recurrent[i] and cache.state != "beside"):
            return LayerCache(state=kept)
        key, value = (_head_size(hparams, part, heads, windows[i]) for part in ("key", "value"))
        is_latent = hparams.require("attention.key_length_mla", 0) > 0
        return LayerCache(kv_heads[i], key, 0 if is_latent else value, windows[i], kept)

    return [layer(i) for i in range(hparams.n_layer)]


def _head_size(hparams: HParams, part: str, heads: list[int], window: int) -> int:
    key = f"attention.{part}_length"
    size = hparams.require(key, hparams.require("embedding_length") // (heads[0] or max(heads) or 1))
    if not size:
        raise hparams.fault(key, "comes to 0")
    return hparams.require(f"{key}_swa", size) if window else size


def _windows(hparams: HParams, rule: Window | None) -> list[int]:
    """For each layer, how many tokens it sees, or 0 for all."""
    if rule is None or rule.only_with_layers not in (None, hparams.n_layer):
        return [0] * hparams.n_layer
    size = hparams.require("attention.sliding_window", rule.size)
    size = size and (rule.forced_size or size)
    if rule.every is None:
        return [size * bool(slides) for slides in hparams.require_each(k.SWA_PATTERN)]
    period = rule.every if isinstance(hparams.get(k.SWA_PATTERN), list) else hparams.require(k.SWA_PATTERN, rule.every)
    full = 0 if rule.full_first else period - 1
    return [0 if period and i % period == full else size for i in range(hparams.n_layer)]


def _recurrent(hparams: HParams, cache: Cache, kv_heads: list[int]) -> list[bool]:
    match cache.state:
        case "without KV heads":
            return [not count for count in kv_heads]
        case "without KV heads or FFN":
            return [
                not (count or ffn)
                for count, ffn in zip(kv_heads, hparams.require_each("feed_forward_length"), strict=True)
            ]
        case "interval":
            if not (interval := hparams.require("full_attention_interval", 4)):
                raise hparams.fault("full_attention_interval", "is 0")
            return [(i + 1) % interval > 0 for i in range(hparams.n_layer)]
    return [cache.state != "none"] * hparams.n_layer


def _state(hparams: HParams) -> int:
    """The numbers that a recurrent layer keeps: the last inputs of its convolution, and its state proper."""
    if head := hparams.require("wkv.head_size", 0):
        return hparams.require("embedding_length") * (hparams.require("token_shift_count", 2) + head)
    if taps := hparams.require("shortconv.l_cache", 0):
        return hparams.require("embedding_length") * (taps - 1)
    past = max(hparams.require("ssm.conv_kernel", 0) - 1, 0)
    if head := hparams.require("kda.head_dim", 0):
        return hparams.require_each("attention.head_count")[0] * head * (3 * past + head)
    inner, size = hparams.require("ssm.inner_size", 0), hparams.require("ssm.state_size", 0)
    return size and past * (inner + 2 * hparams.require("ssm.group_count", 0) * size) + inner * size
