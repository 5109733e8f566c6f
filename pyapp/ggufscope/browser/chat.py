"""The Chat template pane's calls."""

from dataclasses import dataclass
from typing import TypedDict

from ggufscope.api import chat
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.formats.gguf_values import raw_of
from ggufscope.text import from_utf8, to_bytes, to_text
from ggufscope.tokenizer.chat.conversation import parse_conversation
from ggufscope.tokenizer.chat.markers import Remark, places_of
from ggufscope.tokenizer.chat.prompt import Prompt
from ggufscope.tokenizer.chat.rendering import TemplateError, variant_for
from ggufscope.tokenizer.loading import template_keys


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


async def chat_templates(engine: Engine, model: int) -> list[NamedTemplate]:
    found = await chat.templates(hosted(engine, model))
    opened = engine.model(model)
    keys = template_keys(opened) if opened.format == "gguf" else {}
    # With every byte, since an edited template is saved from this text.
    sources = found.sources | {name: to_text(raw_of(opened.metadata[key]).items[0]) for name, key in keys.items()}
    return [{"name": name, "source": source} for name, source in sources.items()]


async def render_chat(
    engine: Engine, model: int, templates: list[NamedTemplate], variant: str | None, conversation: str
) -> RenderedChat | TemplateFault:
    """`templates` are as the user has edited them. Without a `variant`, the conversation decides among them."""
    talk = parse_conversation(to_bytes(conversation), "The conversation")
    sources = {template["name"]: from_utf8(to_bytes(template["source"])) for template in templates}
    opened, variant = hosted(engine, model), variant_for(sources, talk, variant)
    try:
        seen = await chat.render(opened, talk, sources, variant)
    except TemplateError as error:
        return TemplateFault(variant, str(error), error.line, deliberate=error.kind == "refusal")
    flagged = places_of(seen.split, await opened.tokenizer(), seen.ids)
    return RenderedChat(variant, seen.text, seen.prompt, flagged, seen.remarks)
