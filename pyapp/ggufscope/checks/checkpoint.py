"""Rules that hold a checkpoint's tensors against its config.json, its tokenizer and each other."""

from collections.abc import Iterator

from ggufscope.architecture import roles
from ggufscope.architecture.layers import Layer
from ggufscope.architecture.summary import architecture, hyperparameter, token_embedding
from ggufscope.checks.peers import FEWEST_PEERS, one_difference
from ggufscope.checks.rule import Rules, Subject, error, warning
from ggufscope.checks.tokenized import Tokenized
from ggufscope.model import Finding, Model
from ggufscope.text import plural, shape_text, spans_text

rules = Rules[Subject]()
tokenizer_rules = Rules[Tokenized]()

# One stack of text layers and one token embedding, sized by the usual keys. Others share, add or split them.
_PLAIN_TYPES = """
    bert cohere cohere2 deepseek_v2 deepseek_v3 falcon gemma gemma2 gemma3 gemma3_text gemma4 gemma4_text glm4 glm4_moe
    gpt2 gpt_neox gpt_oss granite granitemoe lfm2 llama mistral mistral3 mixtral olmo olmo2 olmoe phi phi3 qwen2
    qwen2_moe qwen2_vl qwen2_5_vl qwen3 qwen3_moe qwen3_next qwen3_vl qwen3_5 roberta smollm3 stablelm starcoder2
"""
_PLAIN = frozenset(_PLAIN_TYPES.split())
_ALL_LAYERS_ALIKE = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi3", "smollm3", "olmo2")
_EVEN_HEADS = ("llama", "mistral", "qwen2", "phi3", "smollm3", "olmo2")  # without head_dim, heads share the width
_TIED = "config.tie_word_embeddings"
_UNPACKED = ("F32", "F16", "BF16")
_FORMATS = ("safetensors",)
_MEND = "Use the config.json that was saved with these weights."


def is_known(model: Model) -> bool:
    """Whether these rules hold its tensors against its config.json."""
    return architecture(model) in _PLAIN


@rules.rule("config-layer-count", formats=_FORMATS)
def layers_match_the_configuration(subject: Subject) -> Iterator[Finding]:
    model, stacks = subject.model, [stack for stack in subject.layout.stacks if stack.tower == "text"]
    stated = hyperparameter(model, "layers")
    if architecture(model) not in _PLAIN or len(stacks) != 1 or not isinstance(stated, int) or not model.is_whole:
        return
    numbers, further = list(stacks[0].layers), model.get("config.num_nextn_predict_layers")
    said = f"config.json states {plural(stated, 'layer')}, but {stacks[0].prefix} has {spans_text(numbers)}"
    if sum(number < stated for number in numbers) < stated and token_embedding(model):
        yield error(f"{said}. transformers fills the rest at random, and llama.cpp refuses a conversion. {_MEND}")
    elif numbers[-1] >= stated + (further if isinstance(further, int) else 0):
        yield warning(f"{said}. transformers drops the rest, and llama.cpp's converter stops at them. {_MEND}")


@rules.rule("config-embedding", formats=_FORMATS)
def embedding_matches_the_configuration(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    tables = [token_embedding(model), model.tensors.get("lm_head.weight")] if architecture(model) in _PLAIN else []
    stated = hyperparameter(model, "vocab"), hyperparameter(model, "hidden")
    for table in (table for table in tables if table and table.type in _UNPACKED and len(table.shape) == 2):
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
    if architecture(model) not in _ALL_LAYERS_ALIKE:
        return
    heads, hidden = hyperparameter(model, "heads"), hyperparameter(model, "hidden")
    size = hyperparameter(model, "key_length")
    if size is None and architecture(model) in _EVEN_HEADS and isinstance(heads, int) and isinstance(hidden, int):
        size = hidden // (heads or 1)
    for name, axis, key, factor in (
        ("mlp.down_proj", 1, "intermediate_size", 1),
        ("self_attn.o_proj", 1, "num_attention_heads", size),
        ("self_attn.k_proj", 0, "num_key_value_heads", size),
    ):
        tensor, stated = model.tensors.get(f"model.layers.0.{name}.weight"), model.get(f"config.{key}")
        if not (tensor and tensor.type in _UNPACKED and len(tensor.shape) == 2):
            continue
        if isinstance(stated, int) and isinstance(factor, int) and tensor.shape[axis] != stated * factor:
            yield error(
                f"{tensor.name} is {shape_text(tensor.shape)}, but {key} in config.json is {stated} and calls for "
                f"{stated * factor} {'columns' if axis else 'rows'}, so transformers refuses the checkpoint, and "
                f"llama.cpp a conversion of it. {_MEND}",
                tensor=tensor.name,
                key=f"config.{key}",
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


def _is_unpacked(layer: Layer) -> bool:
    """A quantized checkpoint may treat each layer in its own way."""
    return all(slot.tensors[0].type in _UNPACKED for slot in layer.values())


@rules.rule("odd-layer", formats=_FORMATS)
def layers_are_alike(subject: Subject) -> Iterator[Finding]:
    if architecture(subject.model) not in _ALL_LAYERS_ALIKE or not subject.model.is_whole:
        return
    for stack in subject.layout.stacks:
        usual, *others = stack.alike
        peer = stack.layers[usual[0]]
        if len(usual) >= FEWEST_PEERS and _is_unpacked(peer):
            odd = (one_difference(f"{stack.prefix}.{group[0]}", stack.layers[group[0]], peer) for group in others)
            if found := next((each for each in odd if each and each.severity == "warning"), None):
                effect = "transformers fills a missing tensor at random and refuses a misshapen one."
                yield warning(f"{found.message} {effect} Save the checkpoint again.", tensor=found.tensor)


@tokenizer_rules.rule("tokens-without-rows", formats=_FORMATS)
def each_token_has_a_row(given: Tokenized) -> Iterator[Finding]:
    name, embedding = architecture(given.model) or "", token_embedding(given.model)
    if name not in _PLAIN or not given.tokenizer or not embedding or embedding.type not in _UNPACKED:
        return
    tokens = len(given.tokenizer.vocabulary.stored)
    spare = 1 if name.startswith("gemma3") else 0  # its image token, which the text model has no row for
    if tokens > embedding.rows + spare:
        yield warning(
            f"The tokenizer has {tokens} tokens but {embedding.name} has {embedding.rows} rows, so the last tokens "
            "crash the model, and llama.cpp's converter stops at them. Call resize_token_embeddings and save again.",
            tensor=embedding.name,
        )


def _is_causal(model: Model) -> bool:
    """With the usual names, which a draft head that borrows another model's embedding does not have."""
    classes = model.get("config.architectures")
    causal = isinstance(classes, list) and any(str(name).endswith("ForCausalLM") for name in classes)
    return causal and architecture(model) in _PLAIN and model.is_whole and "model.norm.weight" in model.tensors


def _has_output(subject: Subject) -> bool:
    return any("lm_head" in item.key or roles.is_output(item.key) for item in subject.layout.loose)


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
