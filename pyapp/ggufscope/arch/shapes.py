"""The tensors that a GGUF's hyperparameters call for: a record's notation, worked out for each layer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from math import prod

from ggufscope.arch.parts import Parts, each
from ggufscope.arch.words import Words
from ggufscope.model import Tensor

_MOST_DIMENSIONS = 4
_SCALED = """
    attn_q attn_k attn_v attn_qkv attn_gate attn_output ffn_gate ffn_up ffn_down ffn_gate_shexp ffn_up_shexp
    ffn_down_shexp ssm_in ssm_out ssm_alpha ssm_beta ffn_gate_exps ffn_up_exps ffn_down_exps nextn.eh_proj
    nextn.shared_head_head output
"""
# What NVFP4 and FP8 conversions may put beside a weight, in any architecture.
_SCALES = {
    f"{name}.weight": each("scale? input_scale?", "n_expert" if "_exps" in name else "1", f"{name}.")
    for name in _SCALED.split()
}
_SCALES["ffn_gate_up_exps.weight"] = "ffn_gate_up_exps.scale? n_expert"
_CACHE_SCALES = "attn_k.k_scale? 1, attn_v.v_scale? 1"


def ne_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """As ggml holds it, so that axes of length 1 at the end make no difference."""
    return (*shape[::-1], *[1] * (_MOST_DIMENSIONS - len(shape)))


@dataclass(frozen=True)
class Expected:
    name: str
    ne: tuple[int | None, ...]  # None for any size
    required: bool
    by_count: bool = False  # any shape with as many values will do
    by_token: bool = False  # the last size is the vocabulary's, which has a rule of its own

    def shape_for(self, tensor: Tensor) -> tuple[int, ...]:
        """In numpy's order, with the tensor's own size where any will do."""
        own = ne_of(tensor.shape)
        return tuple(own[axis] if size is None else size for axis, size in enumerate(self.ne))[::-1]

    def fits(self, tensor: Tensor) -> bool:
        shape = self.shape_for(tensor)
        return prod(shape) == tensor.size if self.by_count else ne_of(shape) == ne_of(tensor.shape)


@cache
def entries(part: str) -> list[tuple[str, str, list[str]]]:
    """Each with its full name, its marks and its sizes."""
    found = []
    for written, *sizes in (entry.split() for entry in part.split(",") if entry.strip()):
        name = written.rstrip("?~")
        found.append((name.rstrip(".") if "." in name else f"{name}.weight", written[len(name) :], sizes))
    return found


def _size(words: Words, formula: str, name: str, axis: int) -> int | None:
    if formula in ("_", "n_vocab"):
        return None
    if "|" not in formula:
        return words.size(formula) or (None if ":" in formula else 0)  # the tensor that would tell is missing
    choices = list(map(words.size, formula.split("|")))
    return own if (own := words[f"{name}:{axis}"]) in choices else choices[0]


def _expected(words: Words, prefix: str, name: str, marks: str, sizes: list[str]) -> Expected:
    ne = tuple(_size(words, formula, name, axis) for axis, formula in enumerate(sizes))
    return Expected(prefix + name, ne, "?" not in marks, "~" in marks, sizes[-1] == "n_vocab")


def scales(words: Words, prefix: str, weights: Iterable[str]) -> Iterator[Expected]:
    """Only those that the file has, since few do."""
    parts = [_SCALES[name] for name in weights if name in _SCALES]
    parts += [_CACHE_SCALES] if prefix.startswith("blk.") and words["has_kv"] else []
    listed = (entry for part in parts for entry in entries(part))
    return (_expected(words, prefix, *entry) for entry in listed if prefix + entry[0] in words.hparams.model.tensors)


def resolved(words: Words, prefix: str, parts: Parts) -> Iterator[Expected]:
    """Of two entries for one name, the later counts."""
    listed = {entry[0]: entry for condition, part in parts if words.holds(condition) for entry in entries(part)}
    yield from (_expected(words, prefix, *entry) for entry in listed.values())
    yield from scales(words, prefix, (name for name in listed if prefix + name in words.hparams.model.tensors))
