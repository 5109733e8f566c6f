"""Rules that each token of a checkpoint has a row in its embedding."""

from collections.abc import Iterator

from ggufscope.arch.registry import config_of
from ggufscope.arch.summary import token_embedding
from ggufscope.checks.checkpoint.stored import SAFETENSORS
from ggufscope.checks.rule import Rules, Subject, warning
from ggufscope.checks.tokenized import Tokenized
from ggufscope.model import Finding, Model, Tensor

rules = Rules[Subject]()
tokenizer_rules = Rules[Tokenized]()


def _embedding(model: Model) -> Tensor | None:
    """Of a design that has just one, with a row for each token."""
    config, embedding = config_of(model), token_embedding(model)
    is_usual = config and not config.is_in_unknown_wrapper and embedding and len(embedding.shape) == 2
    return embedding if is_usual else None


@rules.rule("config-token-id", formats=SAFETENSORS)
def special_ids_have_rows(subject: Subject) -> Iterator[Finding]:
    model, embedding, config = subject.model, _embedding(subject.model), config_of(subject.model)
    if not embedding or not config or config.head != "ForCausalLM":
        return
    for name, effect in (("eos", "generation never stops at it"), ("pad", "transformers cannot build the embedding")):
        stated = model.get(key := f"config.{name}_token_id")
        ids = [each for each in (stated if isinstance(stated, list) else [stated]) if isinstance(each, int)]
        if ids and min(ids) >= embedding.rows:
            said = f"{name}_token_id in config.json is {stated}, past the {embedding.rows} rows of {embedding.name}"
            yield warning(f"{said}, so {effect}. Set it to the id of the tokenizer's own token.", key=key)


@tokenizer_rules.rule("tokens-without-rows", formats=SAFETENSORS)
def each_token_has_a_row(given: Tokenized) -> Iterator[Finding]:
    config, embedding = config_of(given.model), _embedding(given.model)
    if not config or not given.tokenizer or not embedding:
        return
    tokens = len(given.tokenizer.vocabulary.stored)
    if tokens > embedding.rows + config.record.tokens_without_rows:
        yield warning(
            f"The tokenizer has {tokens} tokens but {embedding.name} has {embedding.rows} rows, so the last tokens "
            "crash the model, and llama.cpp's converter stops at them. Call resize_token_embeddings and save again.",
            tensor=embedding.name,
        )
