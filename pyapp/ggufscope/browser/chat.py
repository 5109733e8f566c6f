"""The Chat template pane's calls."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

from ggufscope.browser import tokens
from ggufscope.browser.engine import Engine
from ggufscope.browser.isolation import in_worker
from ggufscope.tokenizer.chat.chatting import chat
from ggufscope.tokenizer.chat.conversation import parse_conversation
from ggufscope.tokenizer.chat.markers import Remark, places_of
from ggufscope.tokenizer.chat.prompt import Prompt
from ggufscope.tokenizer.chat.rendering import TemplateError, variant_for
from ggufscope.tokenizer.loading import Templates, templates_of
from ggufscope.tokenizer.spelling import to_bytes


class NamedTemplate(TypedDict):
    name: str
    source: str


@dataclass(frozen=True)
class TemplateFault:
    variant: str
    message: str
    line: int | None
    deliberate: bool  # the template called raise_exception


@dataclass(frozen=True)
class RenderedChat:
    variant: str
    text: str
    prompt: Prompt
    flagged: list[int]  # places among its tokens, where a marker has split
    remarks: list[Remark]


async def _templates(engine: Engine, model: int) -> Templates:
    tokenizer = await tokens.tokenizer(engine, model)
    return await engine.once(model, "templates", lambda: templates_of(engine.model(model), tokenizer))


async def chat_templates(engine: Engine, model: int) -> list[NamedTemplate]:
    return [{"name": name, "source": source} for name, source in (await _templates(engine, model)).sources.items()]


async def render_chat(
    engine: Engine, model: int, templates: list[NamedTemplate], variant: str | None, conversation: str
) -> RenderedChat | TemplateFault:
    """`templates` are as the user has edited them. Without a `variant`, the conversation decides among them."""
    talk = parse_conversation(to_bytes(conversation), "The conversation")
    sources = {template["name"]: template["source"] for template in templates}
    variant = variant_for(sources, talk, variant)
    edited = replace(await _templates(engine, model), sources=sources)
    tokenizer = await tokens.prepared(engine, model)
    try:
        seen = await chat(partial(in_worker, engine.host), engine.model(model), tokenizer, edited, variant, talk)
    except TemplateError as error:
        return TemplateFault(variant, str(error), error.line, deliberate=error.kind == "refusal")
    return RenderedChat(variant, seen.text, seen.prompt, places_of(seen.split, tokenizer, seen.ids), seen.remarks)
