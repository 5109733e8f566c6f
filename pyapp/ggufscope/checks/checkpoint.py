"""Rules that hold a checkpoint's tensors against its config.json, its tokenizer and each other."""

from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.layers import Layer
from ggufscope.arch.record import Architecture
from ggufscope.arch.registry import architecture_name, for_model_type, hparams_of
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import is_output
from ggufscope.checks.odd_layers import FEWEST_PEERS, one_difference
from ggufscope.checks.rule import Rules, Subject, error, warning
from ggufscope.checks.tokenized import Tokenized
from ggufscope.model import Finding, Model
from ggufscope.text import plural, shape_text, spans_text

rules = Rules[Subject]()
tokenizer_rules = Rules[Tokenized]()

_TIED = "config.tie_word_embeddings"
_FLOATS = ("F32", "F16", "BF16")
_FORMATS = ("safetensors",)
_MEND = "Use the config.json that was saved with these weights."


def is_known(model: Model) -> bool:
    """Whether these rules hold its tensors against its config.json."""
    return _record(model) is not None


def _record(model: Model) -> Architecture | None:
    """By the outer model_type, since a wrapper may arrange its text model in any way."""
    record = for_model_type(architecture_name(model))
    return record if record and record.checkpoint else None


def _is_uniform(model: Model) -> bool:
    record = _record(model)
    return bool(record and record.checkpoint == "uniform" and not hparams_of(model).number(k.N_EXPERT))


@rules.rule("config-layer-count", formats=_FORMATS)
def layers_match_the_configuration(subject: Subject) -> Iterator[Finding]:
    model, stacks = subject.model, [stack for stack in subject.layout.stacks if stack.tower == "text"]
    stated = hparams_of(model).count(k.N_LAYER)
    if not _record(model) or len(stacks) != 1 or not isinstance(stated, int) or not model.is_whole:
        return
    numbers, further = list(stacks[0].layers), hparams_of(model).number(k.N_NEXTN)
    said = f"config.json states {plural(stated, 'layer')}, but {stacks[0].prefix} has {spans_text(numbers)}"
    if sum(number < stated for number in numbers) < stated and token_embedding(model):
        yield error(f"{said}. transformers fills the rest at random, and llama.cpp refuses a conversion. {_MEND}")
    elif numbers[-1] >= stated + further:
        yield warning(f"{said}. transformers drops the rest, and llama.cpp's converter stops at them. {_MEND}")


@rules.rule("config-embedding", formats=_FORMATS)
def embedding_matches_the_configuration(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    tables = [token_embedding(model), model.tensors.get("lm_head.weight")] if _record(model) else []
    stated = hparams_of(model).count(k.N_VOCAB), hparams_of(model).count(k.N_EMBD)
    for table in (table for table in tables if table and table.type in _FLOATS and len(table.shape) == 2):
        shape = tuple(size if isinstance(size, int) else own for size, own in zip(stated, table.shape, strict=True))
        if shape != table.shape:
            yield error(
                f"{table.name} is {shape_text(table.shape)}, but the vocabulary size and hidden size in "
                f"config.json make {shape_text(shape)}, so transformers refuses the checkpoint. {_MEND}",
                tensor=table.name,
            )
            return


@rules.rule("config-shape", formats=_FORMATS)
def matrices_match_the_configuration(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if not _is_uniform(model):
        return
    hparams = hparams_of(model)
    for name, axis, key, factor in (
        ("mlp.down_proj", 1, k.N_FF, 1),
        ("self_attn.o_proj", 1, k.N_HEAD, hparams.n_embd_head),
        ("self_attn.k_proj", 0, k.N_HEAD_KV, hparams.n_embd_head),
    ):
        tensor, stated = model.tensors.get(f"model.layers.0.{name}.weight"), hparams.count(key)
        if not (tensor and tensor.type in _FLOATS and len(tensor.shape) == 2):
            continue
        if isinstance(stated, int) and factor and tensor.shape[axis] != stated * factor:
            field = hparams.source(key) or ""
            yield error(
                f"{tensor.name} is {shape_text(tensor.shape)}, but {field.removeprefix('config.')} in config.json "
                f"is {stated} and calls for {stated * factor} {'columns' if axis else 'rows'}, so transformers "
                f"refuses the checkpoint, and llama.cpp a conversion of it. {_MEND}",
                tensor=tensor.name,
                key=field,
            )
            return


@rules.rule("config-token-id", formats=_FORMATS)
def special_ids_have_rows(subject: Subject) -> Iterator[Finding]:
    model, embedding = subject.model, token_embedding(subject.model)
    if not embedding or not _is_causal(model):
        return
    for name, effect in (("eos", "generation never stops at it"), ("pad", "transformers cannot build the embedding")):
        stated = model.get(key := f"config.{name}_token_id")
        ids = [each for each in (stated if isinstance(stated, list) else [stated]) if isinstance(each, int)]
        if ids and min(ids) >= embedding.rows:
            said = f"{name}_token_id in config.json is {stated}, past the {embedding.rows} rows of {embedding.name}"
            yield warning(f"{said}, so {effect}. Set it to the id of the tokenizer's own token.", key=key)


def _is_float(layer: Layer) -> bool:
    """A quantized checkpoint may treat each layer in its own way."""
    return all(slot.tensors[0].type in _FLOATS for slot in layer.values())


@rules.rule("odd-layer", formats=_FORMATS)
def layers_are_alike(subject: Subject) -> Iterator[Finding]:
    if not _is_uniform(subject.model) or not subject.model.is_whole:
        return
    for stack in subject.layout.stacks:
        usual, *others = stack.alike
        peer = stack.layers[usual[0]]
        if len(usual) >= FEWEST_PEERS and _is_float(peer):
            odd = (one_difference(f"{stack.prefix}.{group[0]}", stack.layers[group[0]], peer) for group in others)
            if found := next((each for each in odd if each and each.severity == "warning"), None):
                effect = "transformers fills a missing tensor at random and refuses a misshapen one."
                yield warning(f"{found.message} {effect} Save the checkpoint again.", tensor=found.tensor)


@tokenizer_rules.rule("tokens-without-rows", formats=_FORMATS)
def each_token_has_a_row(given: Tokenized) -> Iterator[Finding]:
    record, embedding = _record(given.model), token_embedding(given.model)
    if not record or not given.tokenizer or not embedding or embedding.type not in _FLOATS:
        return
    tokens = len(given.tokenizer.vocabulary.stored)
    if tokens > embedding.rows + record.tokens_without_rows:
        yield warning(
            f"The tokenizer has {tokens} tokens but {embedding.name} has {embedding.rows} rows, so the last tokens "
            "crash the model, and llama.cpp's converter stops at them. Call resize_token_embeddings and save again.",
            tensor=embedding.name,
        )


def _is_causal(model: Model) -> bool:
    """With the usual names, which a draft head that borrows another model's embedding does not have."""
    classes = model.get("config.architectures")
    causal = isinstance(classes, list) and any(str(name).endswith("ForCausalLM") for name in classes)
    return causal and bool(_record(model)) and model.is_whole and "model.norm.weight" in model.tensors


def _has_output(subject: Subject) -> bool:
    return any("lm_head" in item.key or is_output(item.key) for item in subject.layout.loose)


@rules.rule("missing-output", formats=_FORMATS)
def untied_model_has_an_output(subject: Subject) -> Iterator[Finding]:
    if subject.model.get(_TIED) is False and _is_causal(subject.model) and not _has_output(subject):
        yield error(
            "There is no lm_head.weight although tie_word_embeddings is false, so transformers makes up a random "
            "output layer. Set it to true if the model is tied; otherwise save the checkpoint again.",
            key=_TIED,
        )


@rules.rule("missing-embedding", formats=_FORMATS)
def has_an_embedding(subject: Subject) -> Iterator[Finding]:
    """Of two tied matrices, either may be the one that was saved."""
    stands_in = subject.model.get(_TIED) is not False and _has_output(subject)
    if _is_causal(subject.model) and not stands_in and not any("embed" in item.key for item in subject.layout.loose):
        yield error(
            "There is no model.embed_tokens.weight, so transformers makes up a random embedding, and llama.cpp "
            "refuses a conversion. Save the checkpoint again."
        )
