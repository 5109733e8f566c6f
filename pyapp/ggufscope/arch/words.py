"""What the words of a record's notation stand for, in one layer of one model."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from math import prod

from ggufscope.arch import keys as k
from ggufscope.arch.caches import Cache
from ggufscope.arch.hparams import MOST_LAYERS, HParams
from ggufscope.model import Tensor

WORDS = {key.word: name for name, key in k.KEYS.items() if key.word}


@cache
def _terms(formula: str) -> list[tuple[int, list[str], str]]:
    """Each with its sign, factors and divisor."""
    found = re.findall(r"([+-]?)([^+/-]+)(?:/([^+-]+))?", formula)
    return [(-1 if sign == "-" else 1, product.split("*"), divisor or "1") for sign, product, divisor in found]


class Words(dict[str, int]):
    """A word is worked out when it is first asked for: by the record, by `_DERIVED`, or as its key's value."""

    def __init__(self, hparams: HParams, layer: int = 0, prefix: str = "") -> None:
        self.hparams: HParams = hparams
        self.layer: int = layer
        self._prefix = prefix or f"blk.{layer}."
        self.cache = (hparams.architecture and hparams.architecture.cache) or Cache()
        self._own = hparams.architecture.tensors.words if hparams.architecture else {}

    def __missing__(self, word: str) -> int:
        name, _, axis = word.partition(":")
        if word.isdigit():
            value = int(word)
        elif word.startswith("@"):
            value = bool(self.tensor(word[1:]))
        elif axis:
            value = (*tensor.shape[::-1], 1, 1, 1, 1)[int(axis)] if (tensor := self.tensor(name)) else 0
        else:
            derive = self._own.get(word) or _DERIVED.get(word)
            value = derive(self) if derive else self.number(WORDS[word])
        self[word] = value
        return value

    def number(self, key: str, default: int = 0) -> int:
        return self.hparams.number(key, self.layer, default)

    def items_of(self, key: str) -> list[int]:
        """Of a key that lists something other than one number for each layer."""
        value = self.hparams.count(key)
        return value if isinstance(value, list) else []

    def tensor(self, name: str) -> Tensor | None:
        """In this layer, or else outside the layers."""
        names = (start + name + end for start in (self._prefix, "") for end in (".weight", ""))
        return next(filter(None, map(self.hparams.model.tensors.get, names)), None)

    def in_each_layer(self) -> Iterator["Words"]:
        return (Words(self.hparams, layer) for layer in range(min(self["n_layer"], MOST_LAYERS)))

    def size(self, formula: str) -> int:
        return sum(
            sign * (prod(self[word] for word in factors) // (self[divisor] or 1))
            for sign, factors, divisor in _terms(formula)
        )

    def holds(self, condition: str) -> bool:
        return all(bool(self.size(word.lstrip("!"))) != word.startswith("!") for word in condition.split())


Word = Callable[[Words], int]


def _head_size(key: str, sliding_key: str) -> Word:
    def size(w: Words) -> int:
        heads = w.hparams.number(k.N_HEAD)  # the first layer sets it for all
        full = w.number(key, w["n_embd"] // heads if heads else 0)
        return w.number(sliding_key, full) if w["sliding"] else full

    return size


def _slides(w: Words) -> int:
    window = w.cache.window
    if not window:
        return k.SWA_PATTERN in w.hparams.required and w.number(k.SWA_PATTERN)
    if isinstance(w.hparams.get(k.SWA_PATTERN), list) and not window.forced_layers:
        return w.number(k.SWA_PATTERN)
    period = window.every if window.forced_layers else w.number(k.SWA_PATTERN, window.every or 0)
    return not period or w.layer % period != (0 if window.full_first else period - 1)


def _is_recurrent(w: Words) -> int:
    interval = w.number(k.INTERVAL) or w.cache.interval or 1
    return not w["nextn"] and w.number(k.RECURRENT_LAYERS, (w.layer + 1) % interval)


def _is_indexed(w: Words) -> int:
    usual = bool(w.cache.indexer and w.cache.indexer.in_layer(w.hparams, w.layer))
    return w["nextn"] or w.number(k.INDEXER_TYPES, usual)


def _table_rows(w: Words) -> int:
    """Each head of an n-gram table has a run of rows, and more may follow."""
    runs = zip(w.items_of("ple.head_offsets"), w.items_of("ple.head_vocab_sizes"), strict=False)
    return max([w["per_layer_token_embd:1"], *map(sum, runs)])


def _formula(formula: str) -> Word:
    return lambda w: w.size(formula)


_DERIVED: dict[str, Word] = {
    "n_layer": lambda w: w.hparams.n_layer,
    "n_main_layer": lambda w: max(w.hparams.n_main_layer, 0),
    "n_vocab": lambda w: w.hparams.n_vocab or 0,
    "n_vocab_out": lambda w: min(w["output:1"], w["n_vocab"]) or w["output:1"] or w["n_vocab"],  # the last tokens
    "n_embd_out": lambda w: w.number(k.N_EMBD_OUT) or w["n_embd"],
    "n_cls_out": lambda w: len(labels) if (labels := w.hparams.get(k.LABELS)) and isinstance(labels, list) else 1,
    "longrope": lambda w: w.hparams.get(k.ROPE_SCALING) == "longrope",
    # The kind of layer
    "first": lambda w: w.layer == 0,
    "nextn": lambda w: w.layer >= w["n_main_layer"] and bool(w["n_layer_nextn"]),
    "leading_dense": lambda w: w.layer < w.number(k.N_LAYER_DENSE),
    "moe_period": lambda w: (period := w.number("moe_every_n_layers")) and w.layer % period == 1,
    "moe_step": lambda w: (step := w.number(k.MOE_STEP)) and (w.layer + 1) % step == 0,
    "recurrent": _is_recurrent,
    "sliding": _slides,
    "has_kv": lambda w: w.layer < w["n_layer"] - w.number(k.SHARED_KV_LAYERS),
    "indexed": _is_indexed,
    "decides": lambda w: w.layer >= w["n_layer"] - w["n_layer_decision"],
    "n_ple_rows": _table_rows,
    "n_ple_layers": lambda w: len(w.items_of(k.PLE_LAYERS)),
    "ple": lambda w: w.layer in w.items_of(k.PLE_LAYERS),
    # Attention
    "n_head_kv": lambda w: w.number(k.N_HEAD_KV, w["n_head"]),
    "n_embd_head_k": _head_size(k.N_EMBD_HEAD_K, k.SWA_HEAD_SIZES[0]),
    "n_embd_head_v": _head_size(k.N_EMBD_HEAD_V, k.SWA_HEAD_SIZES[1]),
    "n_embd_q": _formula("n_head*n_embd_head_k"),
    "n_embd_k_gqa": _formula("n_head_kv*n_embd_head_k"),
    "n_embd_v_gqa": _formula("n_head_kv*n_embd_head_v"),
    "n_embd_qkv": _formula("n_embd_q+n_embd_k_gqa+n_embd_v_gqa"),
    "n_rot": lambda w: w.number(k.N_ROT, w["n_embd_head_k"]),
    "fused_qkv": lambda w: w.holds("@attn_qkv !@attn_q"),
    "is_mla": lambda w: all(map(w.number, k.MLA_HEAD_SIZES)),
    "n_embd_head_k_mla": lambda w: w.number(k.MLA_HEAD_SIZES[0]) if w["is_mla"] else w["n_embd_head_k"],
    "n_embd_head_v_mla": lambda w: w.number(k.MLA_HEAD_SIZES[1]) if w["is_mla"] else w["n_embd_head_v"],
    "n_embd_head_qk_nope": _formula("n_embd_head_k_mla-n_rot"),
    "key_dim": _formula("d_state*n_group"),
    "value_dim": _formula("d_state*dt_rank"),
    "n_head_kda": lambda w: w.hparams.number(k.N_HEAD),
    "kda_dim": _formula("n_head_kda*n_embd_head_kda"),
    "dt_dim": lambda w: max(64, w["n_embd"] // 16),
    "hc_dim": _formula("hc*n_embd"),
    # Feed-forward
    "n_ff_exp": lambda w: w["has_n_ff_exp"] or w.size("n_ff/n_expert_used"),
    "n_ff_shexp": lambda w: w["has_n_ff_shexp"] or w["n_ff"],
    "has_n_ff_exp": lambda w: w.number(k.N_FF_EXP),
    "has_n_ff_shexp": lambda w: w.number(k.N_FF_SHEXP),
    "moe_n_embd": lambda w: w.number(k.MOE_LATENT) or w["n_embd"],
    "router": lambda w: w["@ffn_gate_inp"] or w["@ffn_down_exps"],
}
