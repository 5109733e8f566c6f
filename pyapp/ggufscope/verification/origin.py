"""Whether one model can have been made from another, by their headers."""

import posixpath

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.summary import totals
from ggufscope.compare.pairing import pair_up
from ggufscope.formats import shards
from ggufscope.model import Model

PER_LAYER_TABLE = "per_layer_token_embd.weight"  # which the converter can write to a file of its own
_FINE_BITS = 8  # per weight; coarser models are seldom quantized again


def refusal(model: Model, source: Model) -> str | None:
    """Why the one cannot be made from the other, whatever they hold."""
    for each in (model, source):
        if each.format == "npy" or kind_of(each) == "imatrix":
            return f"{each.name} is {'an array' if each.format == 'npy' else 'an imatrix'}, which only diff compares."
    if (model.format, source.format) == ("safetensors", "gguf"):
        return f"{model.name} is a checkpoint, which is not made from a GGUF. Name it as the source."
    if list(model.tensors) == [PER_LAYER_TABLE] and model.is_whole:
        return f"{model.name} holds only {PER_LAYER_TABLE}, as --ple-only writes it. Compare that with diff."
    if kind_of(source) == "vocabulary" != kind_of(model):
        return f"{source.name} has only a vocabulary, and no weights to verify against."
    return None


def are_of_a_kind(model: Model, source: Model) -> bool:
    """A multimodal checkpoint is the source of a projector too."""
    kinds = kind_of(model), kind_of(source)
    return kinds[0] == kinds[1] or (kinds == ("projector", "model") and source.format == "safetensors")


async def may_come_from(model: Model, source: Model) -> bool:
    """Whether it is a conversion or a coarser form, and most of its weights have a source of their size."""
    (weights, bits), finer = totals(model), totals(source)[1]
    if refusal(model, source) or not (bits and finer and are_of_a_kind(model, source)):
        return False
    if model.format == source.format and (finer < _FINE_BITS or finer < 1.05 * bits):
        return False
    pairs = (await pair_up(model, source, [], lambda _: True)).pairs
    fitting = (each for each in pairs if each.aligned or each.own.matrix.size == each.other.matrix.size)
    return 2 * sum(each.own.matrix.size for each in fitting) > weights


def title_of(source: Model) -> str:
    """Most checkpoints have the same name, and are known by their folder's."""
    if source.name.casefold() != shards.WEIGHTS:
        return source.name
    whole = posixpath.join(source.location.folder.name, posixpath.dirname(source.location.path))
    return posixpath.basename(whole.rstrip("/")) or source.name
