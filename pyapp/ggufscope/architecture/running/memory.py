"""A model's needs, read once from its header, and from them its memory at any context length."""

from dataclasses import dataclass, replace

from ggufscope.architecture.kinds import kind_of
from ggufscope.architecture.running import checkpoint
from ggufscope.architecture.running.cache import CacheType, LayerCache, guess_design, layer_caches
from ggufscope.architecture.running.compute import Widths, widths_of
from ggufscope.architecture.running.designs import DESIGNS, TEXT_DIFFUSION, Design
from ggufscope.architecture.running.keys import BeyondError, Keys, is_count
from ggufscope.architecture.running.weights import Weights, weights_of
from ggufscope.architecture.summary import architecture
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import quoted

LONGEST_CONTEXT = 2**24
USUAL_CONTEXT = 8192


@dataclass(frozen=True)
class Memory:
    """Bytes, or None where the header does not tell."""

    context: int
    weights: int
    cache: int | None
    compute: int | None
    total: int


@dataclass(frozen=True)
class Needs:
    weights: Weights
    caches: list[LayerCache] | None
    widths: Widths | None
    trained_context: int | None
    doubts: list[str]
    is_model: bool = True  # else llama.cpp's flags for layers do not apply

    @property
    def usual_context(self) -> int:
        return min(self.trained_context or USUAL_CONTEXT, USUAL_CONTEXT)

    def memory(self, context: int, cache_type: CacheType) -> Memory:
        if not 0 < context <= LONGEST_CONTEXT:
            raise Error(f"The context must be from 1 to {LONGEST_CONTEXT:,} tokens.")
        cache = None if self.caches is None else sum(layer.bytes(context, cache_type) for layer in self.caches)
        masked = self.caches is None or any(layer.heads for layer in self.caches)
        compute = self.widths.bytes(context, masked=masked) if self.widths else None
        return Memory(context, self.weights.total, cache, compute, self.weights.total + (cache or 0) + (compute or 0))

    def remarks(self, context: int, cache_type: CacheType) -> list[str]:
        """What speaks against these settings."""
        found = []
        if self.trained_context and context > self.trained_context:
            found.append(f"The model was trained for a context of {self.trained_context:,} tokens.")
        if not all(layer.takes(cache_type) for layer in self.caches or ()):
            found.append(f"llama.cpp refuses a {cache_type} cache here: its blocks do not divide the size of a head.")
        return found


def _count(model: Model, key: str) -> int:
    value = model.get(f"{architecture(model)}.{key}") if model.format == "gguf" else checkpoint.stated(model, key)
    return int(value) if is_count(value) else 0


def _keys(model: Model) -> tuple[Keys, Design | None]:
    if model.format != "gguf":
        return checkpoint.read(model)
    if (name := architecture(model)) is None:
        raise BeyondError("general.architecture is missing")
    return Keys(lambda key: model.get(f"{name}.{key}"), lambda key: quoted(f"{name}.{key}")), DESIGNS.get(name)


async def needs_of(model: Model) -> Needs:
    doubts = [] if model.is_whole else ["Part of the header or a shard is missing, so the weights are undercounted."]
    if (kind := kind_of(model)) != "model":
        doubts.append(f"This file is no language model (its kind is {kind}), so only its weights are counted.")
        return Needs(await weights_of(model, 0, 0, predicts=False), None, None, None, doubts, is_model=False)
    if model.format != "gguf":
        doubts.append("For a checkpoint, weights are as stored and the rest is as llama.cpp would need once converted.")
    layers, unloaded, caches, design = 0, 0, None, None
    try:
        keys, known = _keys(model)
        layers, design = keys.layers, known or guess_design(keys)
        caches = layer_caches(keys, design)
        unloaded = 0 if design.nextn == "loaded" else keys.number("nextn_predict_layers", 0)
        if known is None:
            doubts.append(
                f"The architecture {quoted(architecture(model) or '')} is beyond the estimate: "
                "its cache is a guess from the keys that it shares with others."
            )
    except BeyondError as reason:
        doubts.append(f"The cache is beyond the estimate and is left out, because {reason}.")
    predicts = design is None or design.cached or architecture(model) in TEXT_DIFFUSION.split()
    widths = widths_of(model, _count(model, "expert_used_count"), predicts=predicts)
    if widths is None:
        doubts.append("The compute buffer is left out, because there is no token embedding to size it by.")
    weights = await weights_of(model, layers, unloaded, predicts=predicts)
    if design and design.copies_embedding and model.format == "gguf":
        weights = replace(weights, output=weights.output + weights.tied, tied=0)
    return Needs(weights, caches, widths, _count(model, "context_length") or None, doubts)
