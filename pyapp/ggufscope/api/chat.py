"""A conversation as the text and tokens that a model sees."""

from dataclasses import dataclass, replace

from ggufscope import notes
from ggufscope.api import tokens
from ggufscope.api.host import Hosted
from ggufscope.errors import Error
from ggufscope.overview.ollama import prompting
from ggufscope.tokenizer.chat import chatting
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.chat.markers import Remark
from ggufscope.tokenizer.chat.rendering import variant_for
from ggufscope.tokenizer.loading import Templates, templates_of


@dataclass(frozen=True)
class Chat(tokens.Tokens):
    """A rendered conversation with its tokens, and remarks on what the template left out or the tokenizer split."""

    text: str
    remarks: list[Remark]


async def templates(hosted: Hosted) -> Templates:
    tokenizer = await hosted.tokenizer()
    return await hosted.host.once("templates", lambda: templates_of(hosted.model, tokenizer))


async def render(hosted: Hosted, talk: Conversation, sources: dict[str, str], variant: str | None) -> chatting.Chat:
    """`sources` stand in for the model's templates. Without a `variant`, the conversation decides among them."""
    edited, chosen = replace(await templates(hosted), sources=sources), variant_for(sources, talk, variant)
    return await chatting.chat(hosted.host.render, hosted.model, await tokens.prepared(hosted), edited, chosen, talk)


async def chat(hosted: Hosted, talk: Conversation, template: str | None, variant: str | None) -> Chat:
    if template is not None and variant is not None:
        raise Error("Give --template or --variant, not both: a variant is one of the model's own templates.")
    if not (sources := (await templates(hosted)).sources if template is None else {"default": template}):
        why = "as is usual for a base model" if hosted.model.is_whole else "but part of its header is missing"
        raise Error(f"This model has no chat template, {why}. Give one with --template FILE.")
    if hosted.model.ollama and template is None:
        notes.tell(f"This is the GGUF's template, as llama.cpp would use it. {prompting(hosted.model).sentence}")
    seen = await render(hosted, talk, sources, variant)
    return Chat(**vars(tokens.tokens_of(await hosted.tokenizer(), seen.ids)), text=seen.text, remarks=seen.remarks)
