"""The figures at the top of an overview."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ggufscope.arch import keys as k
from ggufscope.arch import summary
from ggufscope.arch.hparams import PerLayer
from ggufscope.arch.kinds import Kind
from ggufscope.arch.layers import Layout
from ggufscope.arch.registry import hparams_of
from ggufscope.model import Model
from ggufscope.text import count_text, printable, shorten, size_text

PURPOSES: dict[Kind, str] = {
    "model": "A model, with its weights.",
    "vocabulary": "A vocabulary alone. It has no weights, so it can tokenize but not generate.",
    "projector": "A projector. It turns images or sound into input for a language model, which is another file.",
    "adapter": "An adapter, such as a LoRA. It holds changes to a base model, which is another file.",
    "imatrix": "An importance matrix. It records how strongly each column of a model is used, to guide quantizing.",
    "control vector": "A control vector. It holds a direction for each layer, which steers a model in another file.",
    "diffusion": "An image or video diffusion model, or a part of one. llama.cpp does not run these.",
    "tensors": "Tensors with no layers, and nothing that says what they are for.",
}
# Label: the key that gives it as it stands.
_KEYS: dict[Kind, dict[str, str]] = {
    "projector": {
        "Projector type": "clip.projector_type",
        "Vision projector": "clip.vision.projector_type",
        "Audio projector": "clip.audio.projector_type",
        "Hidden size": "clip.vision.embedding_length",
        "Heads": "clip.vision.attention.head_count",
        "Audio hidden size": "clip.audio.embedding_length",
        "Image size": "clip.vision.image_size",
        "Patch size": "clip.vision.patch_size",
        "Output size": "clip.vision.projection_dim",
    },
    "adapter": {"Adapter type": "adapter.type", "Alpha": "adapter.lora.alpha"},
    "imatrix": {"Chunks": "imatrix.chunk_count", "Tokens in a chunk": "imatrix.chunk_size"},
    "control vector": {"Made for": "controlvector.model_hint", "Directions": "controlvector.layer_count"},
}


@dataclass(frozen=True)
class Fact:
    label: str
    value: str
    remark: str = ""


def _stated(label: str, value: PerLayer) -> Iterator[Fact]:
    values = sorted(set(value if isinstance(value, list) else [value] if value else []))
    if len(values) == 1:
        yield Fact(label, f"{values[0]:,}")
    elif values:
        yield Fact(label, f"{values[0]:,} {'or' if len(values) == 2 else 'to'} {values[-1]:,}", "by layer")


def _layers(kind: Kind, layout: Layout, stated: PerLayer) -> Iterator[Fact]:
    counts = {stack.tower: len(stack.layers) for stack in reversed(layout.stacks)}  # of each tower's largest
    texts = [len(stack.layers) for stack in layout.stacks if stack.tower == "text"]
    if kind == "diffusion" and texts:
        yield Fact("Blocks", " + ".join(f"{count:,}" for count in texts[:4]) + " + …" * (len(texts) > 4))
    elif "encoder" in counts and "decoder" in counts:
        yield Fact("Layers", f"{counts['encoder']:,} + {counts['decoder']:,}", "encoder + decoder")
    elif isinstance(stated, int) and stated:
        held = counts.get("text", stated)
        yield Fact("Layers", f"{stated:,}", "" if held == stated else f"the file holds {held:,}")
    elif "text" in counts:
        yield Fact("Layers", f"{counts['text']:,}", "counted")
    for tower in ("vision", "audio"):
        if tower in counts:
            yield Fact(f"{tower.title()} layers", f"{counts[tower]:,}")


def _dimensions(model: Model, stated: summary.Summary) -> Iterator[Fact]:
    embedding = summary.token_embedding(model)
    if embedding and not stated.hidden:
        yield Fact("Hidden size", f"{embedding.cols:,}", "from the embedding")
    yield from _stated("Hidden size", stated.hidden)
    yield from _stated("Heads", stated.heads)
    yield from _stated("KV heads", stated.kv_heads)
    yield from _stated("Context", stated.context)
    yield from _stated("Vocabulary", stated.vocab)
    if isinstance(stated.experts, int) and stated.experts > 1:
        yield Fact("Experts", f"{stated.experts:,}", f"{stated.experts_used} used" if stated.experts_used else "")
    yield from _stated("Layers that share KV", hparams_of(model).count(k.SHARED_KV_LAYERS))


def _ranks(model: Model) -> Iterator[Fact]:
    down = (t for t in model.tensors.values() if len(t.shape) > 1 and re.search(r"(?i)lora[._](a|down)\b", t.name))
    for fact in _stated("Rank", [min(tensor.shape[-2:]) for tensor in down if min(tensor.shape[-2:]) > 1]):
        yield replace(fact, remark=fact.remark and "by tensor")


def of(
    model: Model, kind: Kind, layout: Layout, stated: summary.Summary, parameters: int, active: int | None
) -> list[Fact]:
    facts = [Fact("Architecture", _text(stated.architecture))] if stated.architecture else []
    for label, key in _KEYS.get(kind, {}).items():
        if (value := model.get(key)) is not None:
            facts.append(Fact(label, _text(value)))
    facts += _ranks(model) if kind == "adapter" else []
    facts += _layers(kind, layout, stated.layers)
    facts += _dimensions(model, stated)
    if model.tensors:
        noun = "Numbers" if kind in ("imatrix", "control vector", "tensors") else "Parameters"
        facts.append(Fact(noun, count_text(parameters), "" if model.is_whole else "of the tensors that are here"))
    if active is not None:
        facts.append(Fact("Active", count_text(active), "for each token"))
    return [*facts, Fact("Size", size_text(sum(part.source.size for part in model.parts)))]


def _text(value: object) -> str:
    return printable(shorten(str(value), 60))
