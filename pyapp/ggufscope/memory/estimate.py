"""A model's memory at any context length, from its header."""

from dataclasses import dataclass

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import UnusableKeyError
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_of, hparams_of
from ggufscope.errors import Error
from ggufscope.memory import gaps
from ggufscope.memory.cache import BATCH, CacheType, LayerCache, cells, is_quantized
from ggufscope.memory.compute import Widths, widths_of
from ggufscope.memory.conversion import Route, route_of
from ggufscope.memory.layout import is_cached, layer_caches, loaded_layers, require_layers
from ggufscope.memory.tasks import Task, task_of
from ggufscope.memory.weights import Weights, weights_of
from ggufscope.model import Model
from ggufscope.text import quoted

LONGEST_CONTEXT = 2**24
USUAL_CONTEXT = 8192
_SHORTEST_PLOTTED = 256
_PLOTTED_IF_UNTRAINED = 131_072
_POINTS_PER_DOUBLING = 4


@dataclass(frozen=True)
class Memory:
    """Bytes, or None where the header does not tell."""

    context: int
    weights: int
    cache: int | None
    compute: int | None
    total: int


@dataclass(frozen=True)
class Estimator:
    weights: Weights
    route: Route
    caveats: list[str]  # sentences on what is unread, left out or guessed
    gap: str | None = None  # a clause on why the files allow no verdict
    guess: str | None = None  # what a verdict would have to guess
    task: Task | None = None  # None for a file that is no language model
    caches: list[LayerCache] | None = None
    widths: Widths | None = None
    trained_context: int | None = None
    batch_masks: int = 0  # masks of one batch by itself, which a model without a cache attends with
    flash_attention: bool = True
    is_checkpoint: bool = False

    @property
    def usual_context(self) -> int:
        return min(self.trained_context or USUAL_CONTEXT, USUAL_CONTEXT)

    def batch(self, context: int) -> int:
        """The tokens that go through at once, under the commands that are given for it."""
        return context if self.task and self.task.whole_text else min(BATCH, context)

    def masks(self, context: int) -> list[int]:
        """The length of each. Layers with the same window, or the same compression, share one."""
        if self.caches is None:
            return [cells(context)]
        batch = self.batch(context)
        shared = {(rows.window, rows.ratio): rows for layer in self.caches for rows in layer.rows}
        return [rows.length(context, batch) for rows in shared.values()] + [batch] * self.batch_masks

    def layer_bytes(self, context: int, cache_type: CacheType) -> list[int]:
        return [layer.bytes(context, self.batch(context), cache_type) for layer in self.caches or ()]

    def memory(self, context: int, cache_type: CacheType) -> Memory:
        if not 0 < context <= LONGEST_CONTEXT:
            raise Error(f"The context must be from 1 to {LONGEST_CONTEXT:,} tokens.")
        batch = self.batch(context)
        cache = None if self.caches is None else sum(self.layer_bytes(context, cache_type))
        # Flash attention takes a float16 copy of one layer's float32 K and V. A latent key serves as both.
        converted = self.caches if self.caches and cache_type == "f32" else []
        sizes = (rows.numbers(context, batch) * (2 if rows.value else 4) for layer in converted for rows in layer.rows)
        copied = max(sizes, default=0)
        compute = self.widths.bytes(batch, self.masks(context), copied) if self.widths else None
        return Memory(context, self.weights.total, cache, compute, self.weights.total + (cache or 0) + (compute or 0))

    def curve(self, context: int, cache_type: CacheType) -> list[Memory]:
        """At this context, and at others that lie evenly on a logarithmic axis."""
        longest = min(
            max(self.trained_context or _PLOTTED_IF_UNTRAINED, context, 2 * _SHORTEST_PLOTTED), LONGEST_CONTEXT
        )
        steps = range(_POINTS_PER_DOUBLING * longest.bit_length())
        spaced = (cells(round(_SHORTEST_PLOTTED * 2 ** (step / _POINTS_PER_DOUBLING))) for step in steps)
        contexts = {context, longest, *(length for length in spaced if length < longest)}
        return [self.memory(length, cache_type) for length in sorted(contexts)]

    def refusal(self, cache_type: CacheType) -> str | None:
        """A clause on why llama.cpp does not take this type of cache."""
        layers = self.caches or ()
        if not all(rows.is_in_blocks(cache_type) for layer in layers for rows in layer.rows):
            return "its blocks do not divide the size of a head"
        if is_quantized(cache_type) and not self.flash_attention:
            return "that takes flash attention, which this architecture cannot use"
        is_plain = all(rows is layer.attention and rows.value for layer in layers for rows in layer.rows)
        return "latent and sparse attention cannot read one" if cache_type == "f8_e4m3" and not is_plain else None

    def remarks(self, context: int, cache_type: CacheType) -> list[str]:
        """What to know of the estimate at these settings."""
        found = []
        if self.route.sized:
            of = "its unquantized source, converted to 16 bits" if self.route.is_widened_first else "the converted file"
            found.append(f"The figures are those of {of}. llama-quantize can shrink what has 16 bits.")
        elif self.is_checkpoint:
            found.append("For a checkpoint, weights are as stored and the rest is as llama.cpp needs once converted.")
        if self.trained_context and context > self.trained_context:
            found.append(f"The model was trained for a context of {self.trained_context:,} tokens.")
        if reason := self.refusal(cache_type):
            found.append(f"llama.cpp refuses a cache of type {cache_type} here: {reason}.")
        if self.task and self.task.whole_text and context > BATCH:
            found.append("This model takes a text in one batch, so a shorter context also needs less compute memory.")
        return found


async def estimator_of(model: Model) -> Estimator:
    if unreadable := next((finding for finding in model.findings if finding.code == "bad-config"), None):
        raise Error(unreadable.message)
    gap = gaps.in_files(model)
    kind, record = kind_of(model), architecture_of(model)
    route = await route_of(model, kind)
    if kind != "model":
        caveat = f"This file is no language model (its kind is {kind}), so only its weights are counted."
    elif record and record.spec_type:
        caveat = "This model drafts tokens for another, so only its weights are counted."
    else:
        return await _of_language_model(model, route, gap)
    weights = await weights_of(model, 0, 0, predicts=False)
    if gap:
        return Estimator(weights, route, [gap.explanation, caveat], gap.clause)
    return Estimator(weights, route, [caveat], "this file does not run by itself")


async def _of_language_model(model: Model, route: Route, gap: gaps.Gap | None) -> Estimator:
    caveats, guess, is_checkpoint = [], None, model.format != "gguf"
    if not route.is_size_known:
        guess = "size"
        caveats.append(
            "The size of its conversion is a guess, since what the converter makes of its weights is not known."
        )
    hparams = hparams_of(model.unpacked if is_checkpoint else model).converted()
    record, layers, loaded, caches = hparams.architecture, 0, 0, None
    try:
        layers = loaded = require_layers(hparams)
        caches = layer_caches(hparams)
        layers, loaded = len(caches), loaded_layers(hparams)
        if not (record and record.cache):
            guess = "cache"
            caveats.append(
                f"The architecture {quoted(hparams.name or '')} is beyond the estimate: "
                "its cache is a guess from the keys that it shares with others."
            )
    except UnusableKeyError as reason:
        caveats.append(f"The cache is beyond the estimate and is left out, because {reason}.")
    cached = is_cached(hparams)
    task = task_of(hparams, cached=cached)
    predicts = cached or task.name == "diffuse"
    widths = widths_of(hparams, caches or [], predicts=predicts)
    if widths is None:
        caveats.append("The compute buffer is left out, because there is no token embedding to size it by.")
    weights = await weights_of(model, layers, loaded, predicts=predicts, sized=route.sized)
    gap = gap or gaps.in_layers(weights, caches or [], loaded)
    return Estimator(
        weights=weights,
        route=route,
        caveats=[gap.explanation, *caveats] if gap else caveats,
        gap=gap.clause if gap else None,
        guess=guess,
        task=task,
        caches=caches,
        widths=widths,
        trained_context=hparams.number(k.N_CTX_TRAIN) or None,
        batch_masks=0 if cached else 1 + bool(hparams.number(k.N_SWA)),
        flash_attention=not (record and record.cache) or record.cache.flash_attention != "refused",
        is_checkpoint=is_checkpoint,
    )
