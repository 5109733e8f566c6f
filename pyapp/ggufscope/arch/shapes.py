"""The tensors that a GGUF's hyperparameters call for: a record's notation, worked out for each layer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import prod

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import Parts, each
from ggufscope.model import Tensor

WORDS = {key.word: name for name, key in k.KEYS.items() if key.word}
_MOST_DIMENSIONS = 4
_SCALED = """
    attn_q attn_k attn_v attn_qkv attn_gate attn_output ffn_gate ffn_up ffn_down ffn_gate_shexp ffn_up_shexp
    ffn_down_shexp ssm_in ssm_out ssm_alpha ssm_beta ffn_gate_exps ffn_up_exps ffn_down_exps
"""
# What NVFP4 and FP8 conversions may put beside a layer's weight, in any architecture.
_SCALES = {
    f"{name}.weight": each("scale? input_scale?", "n_expert" if "_exps" in name else "1", f"{name}.")
    for name in _SCALED.split()
}
_SCALES["ffn_gate_up_exps.weight"] = "ffn_gate_up_exps.scale? n_expert"
_OUTPUT_SCALES, _CACHE_SCALES = "output.scale? 1, output.input_scale? 1", "attn_k.k_scale? 1, attn_v.v_scale? 1"


def ne_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """As ggml holds it, so that axes of length 1 at the end make no difference."""
    return (*shape[::-1], *[1] * (_MOST_DIMENSIONS - len(shape)))


@dataclass(frozen=True)
class Expected:
    name: str
    ne: tuple[int | None, ...]  # None for any size
    required: bool

    def shape_for(self, tensor: Tensor) -> tuple[int, ...]:
        """In numpy's order, with the tensor's own size where any will do."""
        own = ne_of(tensor.shape)
        return tuple(own[axis] if size is None else size for axis, size in enumerate(self.ne))[::-1]

    def fits(self, tensor: Tensor) -> bool:
        return ne_of(self.shape_for(tensor)) == ne_of(tensor.shape)


class _Layer:
    """What the words stand for, in one layer of one model."""

    def __init__(self, hparams: HParams, layer: int) -> None:
        self._hparams, self._layer = hparams, layer
        self._values = {word: self._number(key) for word, key in WORDS.items()}
        self._values |= self._attention() | self._feed_forward() | self._kind_of_layer()

    def size(self, formula: str) -> int | None:
        """A sum of products, each of which may end in one divisor. The vocabulary has a rule of its own."""
        return None if formula in ("_", "n_vocab") else sum(self._term(*term.split("/")) for term in formula.split("+"))

    def holds(self, condition: str) -> bool:
        return all(self._is_true(word.lstrip("!")) != word.startswith("!") for word in condition.split())

    def _term(self, product: str, divisor: str = "1") -> int:
        return prod(map(self._value, product.split("*"))) // (self._value(divisor) or 1)

    def _value(self, word: str) -> int:
        return int(word) if word.isdigit() else self._values[word]

    def _is_true(self, word: str) -> bool:
        return self._has(word[1:]) if word.startswith("@") else bool(self.size(word))

    def _number(self, key: str, default: int = 0) -> int:
        return self._hparams.number(key, self._layer, default)

    def _has(self, name: str) -> bool:
        return f"blk.{self._layer}.{name}.weight" in self._hparams.model.tensors

    def _attention(self) -> dict[str, int]:
        hparams, number, known = self._hparams, self._number, self._values
        heads, first_heads = known["n_head"], hparams.number(k.N_HEAD)
        shared = number(k.N_HEAD_KV, heads)
        usual = known["n_embd"] // first_heads if first_heads else 0  # the first layer sets it for all
        key_size, value_size = number(k.N_EMBD_HEAD_K, usual), number(k.N_EMBD_HEAD_V, usual)
        rotated = number(k.N_ROT, key_size)
        if number(k.SWA_PATTERN) and k.SWA_HEAD_SIZES[0] in hparams.required:
            key_size, value_size = map(number, k.SWA_HEAD_SIZES)
        is_mla = all(map(number, k.MLA_HEAD_SIZES))
        latent_key, latent_value = map(number, k.MLA_HEAD_SIZES) if is_mla else (key_size, value_size)
        return {
            "n_head_kv": shared,
            "n_embd_head_k": key_size,
            "n_embd_head_v": value_size,
            "n_embd_q": heads * key_size,
            "n_embd_k_gqa": shared * key_size,
            "n_embd_v_gqa": shared * value_size,
            "n_embd_qkv": (heads + shared) * key_size + shared * value_size,
            "n_rot": rotated,
            "n_embd_head_k_mla": latent_key,
            "n_embd_head_v_mla": latent_value,
            "n_embd_head_qk_nope": latent_key - rotated,
            "key_dim": known["d_state"] * known["n_group"],
            "value_dim": known["d_state"] * known["dt_rank"],
            "dt_dim": max(64, known["n_embd"] // 16),
            "n_token_types": number(k.N_TOKEN_TYPES),
            "is_mla": is_mla,
            "fused_qkv": self._has("attn_qkv") and not self._has("attn_q"),
        }

    def _feed_forward(self) -> dict[str, int]:
        known = self._values
        dense, count = known["n_ff"], known["n_expert"]
        router = self._hparams.model.tensors.get(f"blk.{self._layer}.ffn_gate_inp.weight")
        return {
            "n_ff_exp": known["n_ff_exp"] or dense // (self._number(k.N_EXPERT_USED) or 1),
            "n_ff_shexp": known["n_ff_shexp"] or dense,
            "moe_n_embd": known["moe_n_embd"] or known["n_embd"],
            "n_expert_kept": min(router.rows, count) if router else count,  # later builds take a layer with fewer
            "has_n_ff_exp": known["n_ff_exp"],
            "has_n_ff_shexp": known["n_ff_shexp"],
            "router": bool(router) or self._has("ffn_down_exps"),
        }

    def _kind_of_layer(self) -> dict[str, int]:
        number, layer, layers = self._number, self._layer, self._hparams.n_layer
        step, period = number(k.MOE_STEP), number("moe_every_n_layers")
        return {
            "n_layer": layers,
            "first": layer == 0,
            "leading_dense": layer < number(k.N_LAYER_DENSE),
            "moe_period": period and layer % period == 1,
            "moe_step": step and (layer + 1) % step == 0,
            "recurrent": number("attention.recurrent_layers", (layer + 1) % (number(k.INTERVAL) or 4)),
            "has_kv": layer < layers - number(k.SHARED_KV_LAYERS),
        }


@cache
def _entries(part: str) -> list[tuple[str, bool, list[str]]]:
    entries = []
    for written, *sizes in (entry.split() for entry in part.split(",") if entry.strip()):
        name = written.rstrip("?")
        entries.append((name.rstrip(".") if "." in name else f"{name}.weight", name == written, sizes))
    return entries


def expected(hparams: HParams, prefix: str, layer: int, parts: Parts) -> Iterator[Expected]:
    """Of two entries for one name, the later counts. Scales are listed only where the file has them, since few do."""
    known, tensors = _Layer(hparams, layer), hparams.model.tensors
    entries = {entry[0]: entry for condition, part in parts if known.holds(condition) for entry in _entries(part)}
    scales = [_SCALES[name] for name in entries if name in _SCALES and prefix + name in tensors]
    scales.append(_CACHE_SCALES if prefix else _OUTPUT_SCALES)
    entries |= {entry[0]: entry for part in scales for entry in _entries(part) if prefix + entry[0] in tensors}
    for name, required, sizes in entries.values():
        yield Expected(prefix + name, tuple(map(known.size, sizes)), required)
