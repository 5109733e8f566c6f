"""Which layers keep a state of fixed size, and how many numbers it holds."""

from ggufscope.arch import keys as k
from ggufscope.arch.caches import Cache
from ggufscope.arch.hparams import HParams
from ggufscope.memory.layer_keys import head_size, in_each_layer


def recurrent_layers(hparams: HParams, cache: Cache, kv_heads: list[int]) -> list[bool]:
    match cache.state:
        case "without KV heads":
            return [not count for count in kv_heads]
        case "without KV heads or FFN":
            return [not (count or ffn) for count, ffn in zip(kv_heads, hparams.require_each(k.N_FF), strict=True)]
        case "interval":
            if hparams.get(k.RECURRENT_LAYERS) is None and not hparams.require(k.INTERVAL, cache.interval):
                raise hparams.fault(k.INTERVAL, "is 0")
            return list(map(bool, in_each_layer(hparams, "recurrent", [k.RECURRENT_LAYERS])))
    return [cache.state != "none"] * hparams.n_layer


def states(hparams: HParams, cache: Cache, heads: list[int], kv_heads: list[int]) -> list[int]:
    """For each layer, the numbers that it would keep if it were recurrent."""
    past = max(hparams.require(k.D_CONV, 0) - 1, 0)
    match cache.state_of:
        case "keys":
            size = state_by_keys(hparams)
        case "linear attention":
            size = heads[0] * head_size(hparams, "key", heads) ** 2
        case "convolved Q and K":  # in two stages; and half of the last token's value
            key, value = (head_size(hparams, part, heads) for part in ("key", "value"))
            size = 2 * past * (heads[0] + kv_heads[0]) * key + kv_heads[0] * value // 2
        case "convolved K, V and outputs":  # of attention and of the FFN; as wide as in the widest layer
            widest = max(kv_heads) * head_size(hparams, "key", heads)
            size = 2 * (widest + hparams.require(k.N_EMBD)) * max(hparams.require(k.L_CACHE) - 1, 0)
    if not size:
        raise hparams.fault(k.D_STATE, "and the other sizes of the recurrent state are missing or 0")
    with_n_grams = in_each_layer(hparams, "ple", [k.PLE_LAYERS])
    return [size + (_n_gram_history(hparams) if has_them else 0) for has_them in with_n_grams]


def state_by_keys(hparams: HParams) -> int:
    """The last inputs of the layer's convolution, and its state proper."""
    if head := hparams.require("wkv.head_size", 0):
        return hparams.require(k.N_EMBD) * (hparams.require("token_shift_count", 2) + head)
    if taps := hparams.require(k.L_CACHE, 0):
        return hparams.require(k.N_EMBD) * (taps - 1)
    past = max(hparams.require(k.D_CONV, 0) - 1, 0)
    if head := hparams.require("kda.head_dim", 0):
        return hparams.require_each(k.N_HEAD)[0] * head * (3 * past + head)
    inner, size = hparams.require(k.D_INNER, 0), hparams.require(k.D_STATE, 0)
    return size and past * (inner + 2 * hparams.require(k.N_GROUP, 0) * size) + inner * size


def _n_gram_history(hparams: HParams) -> int:
    """The inputs of the dilated convolution over a layer's n-gram embeddings, in each residual stream."""
    tokens = max(hparams.require("ple.conv_kernel") - 1, 0) * hparams.require("ple.ngram_size")
    return tokens * hparams.require(k.N_STREAM) * hparams.require(k.N_EMBD)
