"""From rendered text to the tokens that the model sees."""

from dataclasses import dataclass

from ggufscope.model import Model
from ggufscope.text import to_text
from ggufscope.tokenizer.vocabulary import Tokenizer


@dataclass(frozen=True)
class Prompt:
    """What to give to `Tokenizer.encode`."""

    text: str
    add_special: bool


async def prompt_for(model: Model, tokenizer: Tokenizer, rendered: str) -> Prompt:
    """transformers adds no token. llama.cpp adds BOS and EOS if the vocabulary asks, in place of the template's own."""
    if model.format != "gguf":
        return Prompt(rendered, add_special=False)
    vocabulary = tokenizer.vocabulary
    added = await tokenizer.encode("")
    if added and added[0] == vocabulary.roles.get("bos"):
        rendered = rendered.removeprefix(to_text(vocabulary.piece(added.pop(0))))
    if added and added[-1] == vocabulary.roles.get("eos"):
        rendered = rendered.removesuffix(to_text(vocabulary.piece(added[-1])))
    return Prompt(rendered, add_special=True)
