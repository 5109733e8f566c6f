"""What keeps a model's files from being judged: a part that is absent, cut or unreadable."""

from dataclasses import dataclass

from ggufscope.memory.cache import LayerCache
from ggufscope.memory.weights import Weights
from ggufscope.model import Model
from ggufscope.text import some

_CLAUSES = {
    "missing-shard": "a shard is missing",
    "truncated": "a file is cut short",
    "header-cut": "a file is cut short",
    "bad-index": "the index is unreadable",
}


@dataclass(frozen=True)
class Gap:
    clause: str  # for the verdict
    explanation: str


def files_text(present: int, expected: int) -> str:
    return f"{present:,} of {expected:,} files"


def in_files(model: Model) -> Gap | None:
    """An error that was found in opening the files is one for which a loader refuses them."""
    fault = next((found for found in model.findings if found.severity == "error" or found.code in _CLAUSES), None)
    if fault is None:
        return None
    clause = _CLAUSES.get(fault.code, "a loader would refuse it")
    if len(model.parts) < len(model.files):
        clause = f"only {files_text(len(model.parts), len(model.files))}"
    return Gap(clause, fault.message + " The weights are undercounted." * (not model.is_whole))


def in_layers(weights: Weights, caches: list[LayerCache], loaded: int) -> Gap | None:
    """As in a shard that was renamed, or a draft head. A layer that attends to nothing may be empty on purpose."""
    is_cached = any(cache != LayerCache() for cache in caches)
    empty = [
        str(i)
        for i, cache in enumerate(caches[:loaded])
        if not weights.layers[i] and (cache != LayerCache() or not is_cached)
    ]
    if not empty:
        return None
    explanation = f"No tensor was found for layer {some(empty)}, so this may be only a part of a model."
    return Gap(f"{len(empty)} of {len(caches)} layers have no weights", explanation)
