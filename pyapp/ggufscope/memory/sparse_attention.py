"""What attention keeps in order to read less than the whole context: an indexer's keys, and compressed rows."""

from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.hparams import HParams
from ggufscope.arch.words import Words
from ggufscope.memory.cache import LayerCache, Rows
from ggufscope.memory.layer_keys import in_each_layer, must_state

_KEY_LENGTH, _SOURCES = "attention.indexer.key_length", "attention.kv_source_layers"
_INDEXED_RATIO = 4  # at which blocks overlap, and an indexer chooses among them


def with_sparse_attention(hparams: HParams, cache: Cache, layers: list[LayerCache]) -> list[LayerCache]:
    if cache.compressed:
        return _with_compressed(hparams, layers, shared=cache.compressed == "shared")
    return _with_indexers(hparams, cache.indexer, layers) if cache.indexer else layers


def _with_indexers(hparams: HParams, indexer: Indexer, layers: list[LayerCache]) -> list[LayerCache]:
    """A layer that reads another's K and V may still have an indexer of its own."""
    listed = in_each_layer(hparams, "indexed", [k.INDEXER_TYPES])[: hparams.n_main_layer]
    owners = {i for i, owns in enumerate(listed) if (owns or indexer.forced_layers) and not layers[i].is_per_sequence}
    if not owners:
        return layers
    pools = hparams.require("attention.indexer.kpool", 0) or any(in_each_layer(hparams, "ratio", [k.COMPRESS_RATIOS]))
    key = hparams.require(_KEY_LENGTH) * (indexer.pooled_rows if pools else 1)

    def indexed(layer: LayerCache) -> LayerCache:
        value = layer.attention.value if layer.attention and indexer.with_value else 0
        return replace(layer, indexer=Rows(1, key, value, rotated=indexer.rotated))

    return [indexed(layer) if i in owners else layer for i, layer in enumerate(layers)]


def _with_compressed(hparams: HParams, layers: list[LayerCache], *, shared: bool) -> list[LayerCache]:
    """Until a block is whole, the state holds a key and a score for each of its tokens."""
    for key in (k.COMPRESS_RATIOS, _SOURCES)[: 1 + shared]:
        must_state(hparams, key)
    ratios, index = in_each_layer(hparams, "ratio", [k.COMPRESS_RATIOS, _SOURCES]), hparams.require(_KEY_LENGTH)
    sources = Words(hparams).items_of(_SOURCES) if shared else range(hparams.n_main_layer)

    def compressed(layer: LayerCache, ratio: int) -> LayerCache:
        if not (ratio and layer.attention):
            return layer
        heads, key = layer.attention.heads, layer.attention.key
        if shared:  # the indexer's key is in the same row
            return replace(layer, compressed=Rows(1, key + index, ratio=ratio), state=2 * ratio * key)
        rows = Rows(heads, key, ratio=ratio)
        if ratio != _INDEXED_RATIO:
            return replace(layer, compressed=rows, state=2 * ratio * key)
        state = 2 * (2 * ratio) * 2 * (key + index)  # overlapping takes two blocks, each twice as wide
        return replace(layer, compressed=rows, indexer=Rows(1, index, ratio=ratio, rotated=True), state=state)

    return [compressed(layer, ratios[i]) if i in sources else layer for i, layer in enumerate(layers)]
