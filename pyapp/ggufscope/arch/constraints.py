"""What a record can say about the values that llama.cpp stops at."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams
from ggufscope.model import Finding
from ggufscope.text import listed
from ggufscope.version import LLAMA_CPP


@dataclass(frozen=True)
class Violation:
    key: str
    why: str  # follows the key's value
    right: int | str | None = None


Constraint = Callable[[HParams], Iterator[Violation]]


def _number(hparams: HParams, key: str, layer: int = 0) -> int:
    """Unless it is stated, there are as many KV heads as heads."""
    return hparams.number(key, layer, hparams.number(k.N_HEAD, layer) if key == k.N_HEAD_KV else 0)


def positive(key: str) -> Constraint:
    return lambda hparams: iter([Violation(key, "but must be 1 or more")] * (hparams.get(key) == 0))


def equal(key: str, *factors: str) -> Constraint:
    """To the product of other keys (of none, 1), where no tensor's shape shows that."""

    def check(hparams: HParams) -> Iterator[Violation]:
        right = prod(map(hparams.number, factors))
        if right and hparams.number(key, default=right) != right:
            source = f" ({' × '.join(map(hparams.full, factors))})" if factors else ""
            yield Violation(key, f"but must be {right}{source}", right)

    return check


def one_of(key: str, *values: int) -> Constraint:
    def check(hparams: HParams) -> Iterator[Violation]:
        if any(_number(hparams, key, layer) not in values for layer in range(min(hparams.n_layer, MOST_LAYERS))):
            yield Violation(key, f"but must be {listed(list(map(str, values)), 'or')}")

    return check


def each_layer(key: str) -> Constraint:
    """For a pattern that llama.cpp does not fill up."""

    def check(hparams: HParams) -> Iterator[Violation]:
        if isinstance(value := hparams.get(key), list) and len(value) < hparams.n_layer:
            yield Violation(key, f"but must have an item for each of the {hparams.n_layer} layers")

    return check


def latent(hparams: HParams, *, counts_heads: bool = True) -> Iterator[Violation]:
    """With attention in its latent form, the cache holds one head: the compressed vector and its rotated part."""
    if hparams.number(k.MLA_HEAD_SIZES[0]) and (rotated := hparams.number(k.N_ROT)):
        wanted = {k.N_HEAD_KV: 1} if counts_heads else {}
        for key, right in (wanted | {k.N_EMBD_HEAD_K: hparams.number(k.N_LORA_KV) + rotated}).items():
            if _number(hparams, key) != right:
                yield Violation(key, f"but must be {right} for latent attention", right)


def latent_in_some_layers(hparams: HParams) -> Iterator[Violation]:
    """The counts of KV heads then mark the kinds of layer."""
    if any(name.endswith(".attn_k_b.weight") for name in hparams.model.tensors):
        yield from latent(hparams, counts_heads=False)


def limitation(
    what: str,
    advice: str = "Try another build.",
    *,
    key: str | None = None,
    tensor: str | None = None,
) -> Iterator[Finding]:
    place = key or (None if tensor else "general.architecture")
    yield Finding("info", "", f"{LLAMA_CPP} stops while loading {what}. {advice}", tensor, place)
