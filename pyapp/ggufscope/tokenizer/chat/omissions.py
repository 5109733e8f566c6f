"""What a template leaves out of a conversation.

A template may trim or escape a text, or hold the same words itself, so searching the prompt for it proves little.
The conversation is rendered again with a number written into each text, and the numbers are searched for.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from ggufscope.text import listed
from ggufscope.tokenizer.chat.conversation import Conversation, Json
from ggufscope.tokenizer.chat.markers import Remark
from ggufscope.tokenizer.chat.rendering import TemplateError

_EDGE = "80417"  # digits survive every escape and change of case
_TAG = re.compile(rf"{_EDGE}(\d{{7}}){_EDGE}")


class _Tagger:
    def __init__(self) -> None:
        self.texts: list[tuple[str, str]] = []  # by number: what it is part of, and the text

    def text(self, value: Any, what: str) -> Any:
        if not isinstance(value, str) or not value.strip():
            return value
        tag = f"{_EDGE}{len(self.texts):07}{_EDGE}"
        self.texts.append((what, value))
        return f"{tag}{value}{tag}"

    def fields(self, item: Any, what: str, *names: str) -> Any:
        if not isinstance(item, dict):
            return item
        return item | {name: self.text(item[name], what) for name in names if name in item}

    def function(self, item: Any, what: str) -> Any:
        """A tool or a call of one, with or without OpenAI's wrapper."""
        if isinstance(item, dict) and "function" in item:
            return item | {"function": self.fields(item["function"], what, "name", "description")}
        return self.fields(item, what, "name", "description")

    def message(self, message: Json, number: int) -> Json:
        content, calls = message.get("content"), message.get("tool_calls")
        if calls and isinstance(calls, list):  # text beside a call is reasoning, which many drop on purpose
            return message | {"tool_calls": [self.function(call, "the tool calls") for call in calls]}
        what = f"the {message['role']}'s words in message {number}"
        if isinstance(content, list):
            return message | {"content": [self.fields(part, what, "text") for part in content]}
        return message | {"content": self.text(content, what)}


async def omissions(text: str, talk: Conversation, render: Callable[[Conversation], Awaitable[str]]) -> list[Remark]:
    """`text` is what `render` makes of `talk`."""
    tagger = _Tagger()
    messages = [tagger.message(message, number) for number, message in enumerate(talk.messages, 1)]
    tools = talk.tools and [tagger.function(tool, "the tools") for tool in talk.tools]
    try:
        found = set(map(int, _TAG.findall(await render(replace(talk, messages=messages, tools=tools)))))
        kept = {what for number, (what, _) in enumerate(tagger.texts) if number in found}
    except TemplateError:  # it insists on certain texts
        kept = {what for what, said in tagger.texts if said.strip() in text}
    lost = list(dict.fromkeys(what for what, _ in tagger.texts if what not in kept))
    lost.sort(key=lambda what: what != "the tools")  # so that a long list does not hide them
    return [Remark("warning", f"The template leaves out {listed(lost)}, so the model never sees them.")] if lost else []
