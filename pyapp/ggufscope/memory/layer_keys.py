"""Keys that say something of each layer. `Words` reads past a wrong value, where an estimate must stop."""

from collections.abc import Iterable

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams, is_count
from ggufscope.arch.words import Words


def in_each_layer(hparams: HParams, word: str, keys: Iterable[str]) -> list[int]:
    """A word's values. Each of the keys that it follows from must be usable, if it is stated."""
    for key in keys:
        value = hparams.get(key)
        numbers = value if isinstance(value, list) else [value]
        if value is not None and (len(numbers) > MOST_LAYERS or not all(map(is_count, numbers))):
            raise hparams.fault(key, "does not hold whole numbers for the layers")
    return [layer[word] for layer in Words(hparams).in_each_layer()]


def must_state(hparams: HParams, key: str) -> None:
    if hparams.get(key) is None:
        raise hparams.fault(key, "is missing")


def head_size(hparams: HParams, part: str, heads: list[int], *, in_window: bool = False) -> int:
    """`part` is "key" or "value"."""
    key = f"attention.{part}_length"
    size = hparams.require(key, hparams.require(k.N_EMBD) // (heads[0] or max(heads) or 1))
    if not size:
        raise hparams.fault(key, "comes to 0")
    return hparams.require(f"{key}_swa", size) if in_window else size
