"""Rendering a template that anyone may have written, and saying why that failed."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Literal

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.text import some, suggestion
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.chat.engine import Gap, gaps_in

# What a host supplies: `sandbox.answer`, run somewhere disposable within the limits on time and memory.
# It raises TimeoutError, CrashError, or Error if there is nowhere to run it.
Isolated = Callable[[str], Awaitable[str]]

LONGEST_SEARCHED = 100_000  # characters of a template in which gaps are looked for

FaultKind = Literal["syntax", "refusal", "failure", "limit"]

_FAULTS: dict[str, tuple[FaultKind, str]] = {
    "syntax": ("syntax", "does not parse"),
    "name": ("failure", "is only the name of a format that is built into llama.cpp"),
    "refusal": ("refusal", "refuses this conversation"),
    "unsafe": ("failure", "does what the sandbox forbids"),
    "error": ("failure", "fails"),
    "time": ("limit", f"runs past the limit of {limits.TEMPLATE_SECONDS.wording}"),
    "output": ("limit", f"writes past the limit of {limits.TEMPLATE_OUTPUT_BYTES.wording}"),
    "memory": ("limit", f"goes past the limit of {limits.TEMPLATE_MEMORY.wording}"),
    "depth": ("limit", "nests or calls itself too deeply"),
    "size": ("limit", "makes too large a value"),
    "crash": ("limit", "crashed its renderer, most likely by nesting too deeply or by using too much memory"),
}


class CrashError(Exception):
    """The process or worker ended without an answer."""


class TemplateError(Error):
    """The template is to blame. With the kind "refusal" it called `raise_exception`, as a sound one may."""

    def __init__(self, fault: str, cause: str = "", line: int | None = None) -> None:
        self.kind, what = _FAULTS[fault]
        self.line = line
        sentence = f"The template {what}" + (f" at line {line}" if line else "") + (f": {cause}" if cause else "")
        super().__init__(sentence if sentence.endswith((".", "!", "?")) else f"{sentence}.")


def variant_for(sources: Mapping[str, str], conversation: Conversation, wanted: str | None = None) -> str:
    """The name of the template that transformers would take, unless one is `wanted`."""
    if wanted is None:
        wanted = "tool_use" if conversation.tools is not None and "tool_use" in sources else "default"
    if wanted not in sources:
        names = list(sources)
        raise Error(f"No chat template is named {wanted}. The model has {some(names, 10)}.{suggestion(wanted, names)}")
    return wanted


async def render(
    isolated: Isolated,
    source: str,
    conversation: Conversation,
    special_tokens: Mapping[str, str],
    on_gaps: Callable[[list[Gap]], None] | None = None,
) -> str:
    """`on_gaps` is told what llama.cpp's engine lacks, also if rendering fails, unless the template is too long."""
    limits.CHAT_INPUT_BYTES.check(len(source.encode(errors="replace")), "The template")
    variables = {**special_tokens, **conversation.variables()}
    request = {"source": source, "variables": variables, "most_bytes": limits.TEMPLATE_OUTPUT_BYTES.most}
    request["with_syntax"] = bool(on_gaps) and len(source) <= LONGEST_SEARCHED
    try:
        reply = json.loads(await isolated(json.dumps(request)))
    except TimeoutError:
        raise TemplateError("time") from None
    except CrashError:
        raise TemplateError("crash") from None
    if on_gaps and "syntax" in reply:
        on_gaps(gaps_in(**reply["syntax"]))
    if "text" not in reply:
        raise TemplateError(reply["fault"], reply["cause"], reply["line"])
    text: str = reply["text"]
    return text
