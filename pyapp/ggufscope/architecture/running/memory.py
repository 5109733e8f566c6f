"""A model's needs, read once from its header, and from them its memory at any context length."""

from dataclasses import dataclass, replace

from ggufscope.architecture.kinds import kind_of
from ggufscope.architecture.running import checkpoint, gaps
from ggufscope.architecture.running.cache import BATCH, CacheType, LayerCache, cells, guess_design, layer_caches
from ggufscope.architecture.running.compute import Widths, widths_of
from ggufscope.architecture.running.designs import DESIGNS, Design
from ggufscope.architecture.running.keys import BeyondError, Keys, is_count
from ggufscope.architecture.running.tasks import Task, task_of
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
    doubts: list[str]  # sentences on what is unread, left out or guessed
    gap: str | None = None  # a clause on why the files allow no verdict
    guess: str | None = None  # what a verdict would have to guess
    task: Task | None = None  # None for a file that is no language model
    caches: list[LayerCache] | None = None
    widths: Widths | None = None
    trained_context: int | None = None
    batch_masks: int = 0  # masks of one batch by itself, which a model without a cache attends with
    is_checkpoint: bool = False

    @property
    def usual_context(self) -> int:
        return min(self.trained_context or USUAL_CONTEXT, USUAL_CONTEXT)

    def batch(self, context: int) -> int:
        """The tokens that go through at once, under the commands that are given for it."""
        return context if self.task and self.task.whole_text else min(BATCH, context)

    def masks(self, context: int) -> list[int]:
        attends = self.caches is None or any(layer.heads for layer in self.caches)
        return [cells(context)] if attends else [self.batch(context)] * self.batch_masks

    def layer_bytes(self, context: int, cache_type: CacheType) -> list[int]:
        return [layer.bytes(context, self.batch(context), cache_type) for layer in self.caches or ()]

    def memory(self, context: int, cache_type: CacheType) -> Memory:
        if not 0 < context <= LONGEST_CONTEXT:
            raise Error(f"The context must be from 1 to {LONGEST_CONTEXT:,} tokens.")
        batch = self.batch(context)
        cache = None if self.caches is None else sum(self.layer_bytes(context, cache_type))
        # Flash attention takes a float16 copy of one layer's float32 cache.
        converted = self.caches if self.caches and cache_type == "f32" else []
        copied = 2 * max((layer.numbers(context, batch) for layer in converted), default=0)
        compute = self.widths.bytes(batch, self.masks(context), copied) if self.widths else None
        return Memory(context, self.weights.total, cache, compute, self.weights.total + (cache or 0) + (compute or 0))

    def takes(self, cache_type: CacheType) -> bool:
        return all(layer.takes(cache_type) for layer in self.caches or ())

    def remarks(self, context: int, cache_type: CacheType) -> list[str]:
        """What to know of the estimate at these settings."""
        found = []
        if self.is_checkpoint:
            found.append("For a checkpoint, weights are as stored and the rest is as llama.cpp needs once converted.")
        if self.trained_context and context > self.trained_context:
            found.append(f"The model was trained for a context of {self.trained_context:,} tokens.")
        if not self.takes(cache_type):
            found.append(f"llama.cpp refuses a {cache_type} cache here: its blocks do not divide the size of a head.")
        if self.task and self.task.whole_text and context > BATCH:
            found.append("This model takes a text in one batch, so a shorter context also needs less compute memory.")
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
    if unreadable := next((finding for finding in model.findings if finding.code == "bad-config"), None):
        raise Error(unreadable.message)
    gap = gaps.in_files(model)
    if (kind := kind_of(model)) == "model":
        return await _of_language_model(model, gap)
    doubt = f"This file is no language model (its kind is {kind}), so only its weights are counted."
    weights = await weights_of(model, 0, 0, predicts=False)
    if gap:
        return Needs(weights, [gap.explanation, doubt], gap.clause)
    return Needs(weights, [doubt], "this file does not run by itself")


async def _of_language_model(model: Model, gap: gaps.Gap | None) -> Needs:
    doubts, guess, is_checkpoint = [], None, model.format != "gguf"
    if is_checkpoint and checkpoint.is_quantized(model):
        guess = "size"
        doubts.append("The checkpoint is quantized, so the size of its conversion is a guess.")
    layers, unloaded, caches, design = 0, 0, None, None
    try:
        keys, known = _keys(model)
        layers, design = keys.layers, known or guess_design(keys)
        caches = layer_caches(keys, design)
        unloaded = 0 if design.nextn == "loaded" else keys.number("nextn_predict_layers", 0)
        if known is None:
            guess = "cache"
            doubts.append(
                f"The architecture {quoted(architecture(model) or '')} is beyond the estimate: "
                "its cache is a guess from the keys that it shares with others."
            )
    except BeyondError as reason:
        doubts.append(f"The cache is beyond the estimate and is left out, because {reason}.")
    cached = design is None or design.cached
    task = task_of(model, cached=cached)
    predicts = cached or task.name == "diffuse"
    widths = widths_of(model, _count(model, "expert_used_count"), predicts=predicts)
    if widths is None:
        doubts.append("The compute buffer is left out, because there is no token embedding to size it by.")
    weights = await weights_of(model, layers, unloaded, predicts=predicts)
    if design and design.copies_embedding and not is_checkpoint:
        weights = replace(weights, output=weights.output + weights.tied, tied=0)
    gap = gap or gaps.in_layers(weights, caches or [], unloaded)
    return Needs(
        weights=weights,
        doubts=[gap.explanation, *doubts] if gap else doubts,
        gap=gap.clause if gap else None,
        guess=guess,
        task=task,
        caches=caches,
        widths=widths,
        trained_context=_count(model, "context_length") or None,
        batch_masks=0 if cached else 1 + bool(_count(model, "attention.sliding_window")),
        is_checkpoint=is_checkpoint,
    )
