"""Each layer's cache, from the architecture's record and the file's keys, as llama.cpp's create_memory lays it out."""

from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.hparams import MOST_LAYERS, HParams, UnusableKeyError
from ggufscope.arch.parts import Tensors
from ggufscope.arch.record import Architecture
from ggufscope.arch.words import Words
from ggufscope.formats import shards
from ggufscope.memory.cache import LayerCache, Rows
from ggufscope.memory.layer_keys import head_size, in_each_layer, must_state
from ggufscope.memory.sparse_attention import with_sparse_attention
from ggufscope.memory.states import recurrent_layers, state_by_keys, states


def is_cached(hparams: HParams) -> bool:
    record = hparams.architecture
    if not (record and record.cache):
        return hparams.get(k.CAUSAL) is not False
    return record.task not in ("embed", "diffuse") and not record.cache.unless(hparams)


def _guess(hparams: HParams) -> Cache:
    """For an architecture whose cache is not known: whatever its keys state outright."""
    window = None if hparams.get(k.SWA_PATTERN) is None else Window(0)
    if not state_by_keys(hparams):
        return Cache(window=window)
    is_stated = hparams.get(k.INTERVAL) or hparams.get(k.RECURRENT_LAYERS)
    return Cache("interval" if is_stated else "without KV heads", window)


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


def loaded_layers(hparams: HParams) -> int:
    """How many of the first layers have weights that a plain run loads."""
    depth = hparams.architecture.tensors.depths.get("blk") if hparams.architecture else None
    return min(Words(hparams).size(depth or "n_main_layer"), hparams.n_layer)


def layer_caches(hparams: HParams) -> list[LayerCache]:
    """One for each layer that -ngl counts, which includes NextN layers and each pass through a looped one."""
    if not is_cached(hparams):
        return [LayerCache()] * hparams.n_layer
    if hparams.architecture and hparams.architecture.cache:
        return _laid_out(hparams, hparams.architecture.cache)
    guess = _guess(hparams)
    return _laid_out(replace(hparams, architecture=Architecture("", Tensors([], {}), cache=guess)), guess)


def _laid_out(hparams: HParams, cache: Cache) -> list[LayerCache]:
    heads = hparams.require_each(k.N_HEAD, None if cache.state == "none" else [0] * hparams.n_layer)
    if cache.state == "none" and not any(heads):
        raise hparams.fault(k.N_HEAD, "is 0")
    kv_heads = hparams.require_each(k.N_HEAD_KV, heads)
    recurrent, windows = recurrent_layers(hparams, cache, kv_heads), _windows(hparams, cache.window)
    kept = states(hparams, cache, heads, kv_heads) if any(recurrent) else [0] * hparams.n_layer
    owners = _owners(hparams, cache)
    is_latent = cache.compressed or hparams.require(k.MLA_HEAD_SIZES[0], 0) > 0

    def attention(count: int, window: int) -> Rows:
        key, value = (head_size(hparams, part, heads, in_window=window > 0) for part in ("key", "value"))
        return Rows(count, key, 0 if is_latent else value, window)

    def layer(i: int) -> LayerCache:
        attends = owners[i] and kv_heads[i] and (cache.state == "beside" or not recurrent[i])
        state = kept[i] if recurrent[i] and i < hparams.n_main_layer else 0
        return LayerCache(attention(kv_heads[i], windows[i]) if attends else None, state=state)

    layers = with_sparse_attention(hparams, cache, [layer(i) for i in range(hparams.n_layer)])
    layers += _further_passes(hparams, layers) if cache.loops == "layers" else []
    return [*layers, LayerCache(attention(1, 0))] if cache.router else layers


def _owners(hparams: HParams, cache: Cache) -> list[bool]:
    """Whether a layer that attends has K and V of its own."""
    unused = 0 if cache.with_nextn else hparams.require(k.N_NEXTN, 0)
    count = cache.first_shared or hparams.n_layer - unused - hparams.require(k.SHARED_KV_LAYERS, 0)
    if count <= 0:
        raise hparams.fault(k.N_LAYER, "is no more than the number of shared or NextN layers")
    # Where layers without KV heads or FFN are recurrent, those with an FFN do not attend.
    with_ffn = hparams.require_each(k.N_FF) if cache.state == "without KV heads or FFN" else [0] * hparams.n_layer
    return [i < count and hparams.number(k.KV_SOURCES, i, i) == i and not ffn for i, ffn in enumerate(with_ffn)]


def _windows(hparams: HParams, rule: Window | None) -> list[int]:
    """For each layer, how many tokens it sees, or 0 for all."""
    if rule is None or rule.only_with_layers not in (None, hparams.n_main_layer):
        return [0] * hparams.n_layer
    size = hparams.require(k.N_SWA, rule.size)
    size = size and (rule.forced_size or size)
    if rule.every is None:
        must_state(hparams, k.SWA_PATTERN)
    return [size if slides else 0 for slides in in_each_layer(hparams, "sliding", [k.SWA_PATTERN])]


def _further_passes(hparams: HParams, layers: list[LayerCache]) -> list[LayerCache]:
    """Through a run of the layers, or else through all."""
    key = "loop.count" if hparams.has("loop.count") else "num_loops"
    looped = layers[hparams.require("loop.start", 0) : hparams.require("loop.end", len(layers))]
    again = hparams.require(key, 1) - 1
    if again < 0 or len(layers) + again * len(looped) > MOST_LAYERS:
        raise hparams.fault(key, f"is {again + 1:,}, and llama.cpp takes 1 to {MOST_LAYERS} passes through layers")
    return looped * again
