"""A model's tokenizer and chat templates: from a GGUF's header, or from the files beside a checkpoint."""

from dataclasses import dataclass

from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import to_text
from ggufscope.tokenizer.checkpoint import files
from ggufscope.tokenizer.llama_cpp.metadata import Keys
from ggufscope.tokenizer.vocabulary import Tokenizer

TEMPLATE_KEY = "tokenizer.chat_template"
_UNASKED_BYTES = 12_000_000  # of remote tokenizer files, for a job that can do without them


@dataclass(frozen=True)
class Templates:
    sources: dict[str, str]  # by name, "default" first
    special_tokens: dict[str, str]  # the variables bos_token, eos_token and the like


async def tokenizer_of(model: Model) -> Tokenizer:
    """Raises NotFoundError if the model has no vocabulary."""
    # Imported here, so that commands and views without tokens do not wait for them.
    if model.format == "gguf":
        from ggufscope.tokenizer.llama_cpp import tokenizer as llama_cpp

        return await llama_cpp.load(model)
    from ggufscope.tokenizer.checkpoint import tokenizer as checkpoint

    return await checkpoint.load(model, await files.read_files(model))


async def is_at_hand(model: Model) -> bool:
    """Whether `tokenizer_of` would find a vocabulary, and download little enough to do so unasked."""
    if model.format == "gguf":
        return bool(Keys(model).strings("tokens"))
    try:
        sources = (await files.read_files(model)).vocabulary.values()
    except Error:
        return False
    return bool(sources) and sum(source.cost(0, source.size) for source in sources) <= _UNASKED_BYTES


def template_keys(model: Model) -> dict[str, str]:
    """The metadata key of each template in a GGUF, by the template's name."""
    named = {
        key.removeprefix(TEMPLATE_KEY)[1:] or "default": key
        for key, value in model.metadata.items()
        if (key == TEMPLATE_KEY or key.startswith(f"{TEMPLATE_KEY}.")) and value.type == "string"
    }
    return dict(sorted(named.items(), key=lambda item: item[0] != "default"))


async def templates_of(model: Model, tokenizer: Tokenizer | None = None) -> Templates:
    """Pass the model's tokenizer if it is at hand, since a GGUF names its special tokens by id."""
    if model.format != "gguf":
        found = await files.read_files(model)
        return Templates(found.templates, found.special_tokens)
    special = {}
    if tokenizer or Keys(model).strings("tokens"):
        vocabulary = (tokenizer or await tokenizer_of(model)).vocabulary
        roles = [role for role in ("bos", "eos", "unk", "sep", "pad", "mask") if role in vocabulary.roles]
        special = {f"{role}_token": to_text(vocabulary.piece(vocabulary.roles[role])) for role in roles}
    return Templates({name: model.get(key) for name, key in template_keys(model).items()}, special)
