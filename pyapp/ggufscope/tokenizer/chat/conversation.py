"""A conversation, as a list of messages or as the body of an OpenAI request."""

from dataclasses import dataclass, field
from typing import Any

from ggufscope import limits, safe_json
from ggufscope.errors import Error

Json = dict[str, Any]

_EXAMPLE = '{"role": "user", "content": "Hello"}'


@dataclass(frozen=True)
class Conversation:
    messages: list[Json]
    tools: list[Json] | None = None
    add_generation_prompt: bool = True
    extras: Json = field(default_factory=dict)  # further variables, such as `documents` and `enable_thinking`

    def variables(self) -> Json:
        """What transformers hands to a template, apart from the special tokens."""
        return {
            "documents": None,
            **self.extras,
            "messages": [_as_templates_expect(message) for message in self.messages],
            "tools": self.tools,
            "add_generation_prompt": self.add_generation_prompt,
        }


def _as_templates_expect(message: Json) -> Json:
    """A null field counts as absent, and reasoning is offered under each name that templates read."""
    fields = {key: value for key, value in message.items() if value is not None}
    for name in ("reasoning_content", "thinking", "reasoning"):
        if name in fields:
            return {"thinking": fields[name]} | fields | {"reasoning_content": fields[name]}
    return fields


def parse_conversation(data: bytes, subject: str) -> Conversation:
    """`subject` names the JSON in messages."""
    limits.CHAT_INPUT_BYTES.check(len(data), subject)
    body = safe_json.loads(data, subject)
    if isinstance(body, list):
        body = {"messages": body}
    if not isinstance(body, dict) or body.get("messages") is None:
        raise Error(f'{subject} must be a list of messages, as in [{_EXAMPLE}], or an object with one as "messages".')
    nested = body.pop("chat_template_kwargs", None) or {}  # where llama-server and vLLM take further variables
    if not isinstance(nested, dict):
        raise Error(f'{subject}: "chat_template_kwargs" must be an object.')
    body = nested | body
    for name in ("messages", "tools", "documents"):
        _check_objects(body.get(name), name, subject)
    messages, tools, prompt = body.pop("messages"), body.pop("tools", None), body.pop("add_generation_prompt", True)
    if not messages:
        raise Error(f"{subject} has no messages. Add one, such as {_EXAMPLE}.")
    for number, message in enumerate(messages, 1):
        if not isinstance(message.get("role"), str):
            raise Error(f'{subject}: message {number} has no "role". A message looks like {_EXAMPLE}.')
    if not isinstance(prompt, bool):
        raise Error(f'{subject}: "add_generation_prompt" must be true or false.')
    if body.get("continue_final_message"):
        raise Error(f'{subject}: "continue_final_message" is not supported. Remove it.')
    return Conversation(messages, tools, prompt, body)


def _check_objects(value: Any, name: str, subject: str) -> None:
    if value is not None and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise Error(f'{subject}: "{name}" must be a list of objects.')
