"""Rules about whole parts of a model: a head or prediction layers that a GGUF lacks, and encoders that it holds."""

import re
from collections.abc import AsyncIterator, Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams
from ggufscope.arch.tensor_names import tower_of
from ggufscope.checks import expected
from ggufscope.checks.rule import Rules, Subject, error, finding, tensors_of, warning
from ggufscope.checks.tensors import is_of_an_encoder, removing
from ggufscope.model import Finding, Model
from ggufscope.text import listed, plural, some, spans_text

rules = Rules[Subject]()

_OUTPUT, _CLASSIFIERS = "output.weight", ("cls.output.weight", "cls.weight")
_RANKS, _EMBEDS = "re-?rank|text-ranking|cross-encoder", "embed|sentence-similarity|feature-extraction"


def _is_described_as(model: Model, pattern: str) -> bool:
    described = [model.get(f"general.{key}") for key in ("name", "basename", "finetune", "tags")]
    return bool(re.search(pattern, str(described), re.IGNORECASE))


@rules.rule("prediction-layers")
def has_the_prediction_layers_that_it_counts(subject: Subject) -> Iterator[Finding]:
    hparams, blocks = expected.usable_hparams(subject.model), expected.blocks_of(subject.layout)
    if not hparams or not blocks or not subject.model.is_whole or hparams.record.spec_type:
        return
    if not (layers := range(max(hparams.n_main_layer, 0), min(hparams.n_layer, MOST_LAYERS))):
        return
    key, absent = hparams.full(k.N_NEXTN), [layer for layer in layers if layer not in blocks.layers]
    lacking = f"blk.{spans_text(absent)}" if absent else f"blk.{layers[0]}.nextn.eh_proj.weight"
    said = f"{key} announces {plural(len(layers), 'layer')} for multi-token prediction, but the file lacks {lacking}"
    advice = f"Convert it again from a checkpoint that has them, or count them neither there nor in {k.N_LAYER}."
    if expected.goes_without_prediction(hparams):
        effect = "llama.cpp runs the model but cannot draft with it, and older builds refuse the file"
        if not absent:
            effect = f"If blk.{layers[0]} is an ordinary layer, llama.cpp silently skips it and the model degrades"
        yield warning(f"{said}. {effect}. {advice}", key=key)
    elif absent and not hparams.record.nextn:
        yield warning(f"{said}. llama.cpp runs the model, and has no such layers for {hparams.name}. {advice}", key=key)
    elif absent:
        yield error(f"{said}, so llama.cpp refuses it. {advice}", key=key)


def _scoring_head(hparams: HParams, places: set[str]) -> Iterator[Finding]:
    model, pooling = hparams.model, hparams.full(k.POOLING)
    head = next((name for name in _CLASSIFIERS if name in places), None)  # the last matrix, which gives the scores
    if head in model.tensors or "dense_2.weight" in model.tensors or (not head and _CLASSIFIERS[0] in model.tensors):
        return
    if hparams.number(k.POOLING) == k.RANK_POOLING:
        reason, key = f"{pooling} asks for rank pooling, as a reranker does", pooling
    elif head and (bias := head.replace(".weight", ".bias")) in model.tensors:
        reason, key = f"There is a {bias}, as in a classifier or reranker", None
    elif head and hparams.get(k.LABELS):
        reason, key = f"{hparams.full(k.LABELS)} names the outputs of a classifier or reranker", hparams.full(k.LABELS)
    elif head and _is_described_as(model, _RANKS):
        reason, key = "Its name or tags call the model a reranker", None
    else:
        return
    lacks = f"the file lacks {head}" if head else f"llama.cpp's {hparams.name} has no scoring head"
    yield warning(
        f"{reason}, but {lacks}. llama.cpp loads it, and gives scores that mean nothing. Convert it again, with a "
        "converter that knows it for a reranker.",
        key=key,
    )


def _output_head(hparams: HParams, places: set[str]) -> Iterator[Finding]:
    model, width, record = hparams.model, hparams.number(k.N_EMBD), hparams.record
    if _OUTPUT in model.tensors or _OUTPUT not in places or not record.untied_from or width < record.untied_from:
        return
    gives_no_text = hparams.number(k.POOLING) in k.POOLINGS or hparams.get(k.CAUSAL) is False
    gives_no_text |= _is_described_as(model, f"{_RANKS}|{_EMBEDS}") or any(map(model.tensors.get, _CLASSIFIERS))
    if not gives_no_text and "tokenizer.ggml.tokens" in model.metadata and "blk.0.attn_norm.weight" in model.tensors:
        yield warning(
            f"The file has no {_OUTPUT}, so llama.cpp silently uses token_embd.weight in its place. Published "
            f"{hparams.name} models of this width have an output of their own, and write garbage without it. Unless "
            "this one was trained tied, convert it again from a checkpoint that has lm_head."
        )


@rules.rule("missing-head")
def has_its_head(subject: Subject) -> Iterator[Finding]:
    if (hparams := expected.usable_hparams(subject.model)) and subject.model.is_whole:
        places = {each.name for each in expected.expected_tensors(hparams, subject.layout) if not each.required}
        yield from _scoring_head(hparams, places)
        yield from _output_head(hparams, places)


@rules.rule("bundled-encoder")
async def holds_no_encoder(subject: Subject) -> AsyncIterator[Finding]:
    if not expected.known_hparams(subject.model):
        return
    if names := [tensor.name async for tensor in tensors_of(subject.model) if is_of_an_encoder(tensor.name)]:
        towers = [tower for tower in ("vision", "audio") if tower in set(map(tower_of, names))]
        held = f"the {listed(towers)} encoder{'s' * (len(towers) > 1)}" if towers else "a vision or audio projector"
        yield finding(
            "info" if subject.model.ollama else "error",
            f"The file also holds {held} ({some(names)}), as Ollama packs a model. llama.cpp refuses it with "
            '"wrong number of tensors", since it takes those only from a separate mmproj file. Get a GGUF that was '
            "made for llama.cpp, or convert the checkpoint twice, once with --mmproj.",
            tensor=names[0],
            candidates=[removing(names)],
        )
