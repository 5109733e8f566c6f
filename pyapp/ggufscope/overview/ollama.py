"""What Ollama does with a model's Modelfile, after its server/images.go and server/routes.go."""

import json
import re
from dataclasses import dataclass

from ggufscope.model import Model, Modelfile
from ggufscope.text import quoted

DEFAULT_TEMPLATE = "{{ .Prompt }}"
USES_JINJA_FROM = "0.30"  # the first release that can render a GGUF's own template
_ACTION_WITHOUT_TEXT = re.compile(r"\{\{[^{}\"`]*\}\}")


@dataclass(frozen=True)
class Prompting:
    sentence: str
    is_bare: bool = False  # what Ollama has for a template adds nothing to the messages
    is_passed_over: bool = False  # by newer releases, for the GGUF's


def _offers_tools_or_thinking(jinja: str) -> bool:
    """Ollama goes by these words."""
    splits = bool(re.search(r"""content\.split\(['"]</think>['"]\)""", jinja))
    thinks = splits and "reasoning_content" not in jinja and "<SPECIAL_12>" not in jinja
    return thinks or "tools" in jinja or "tool_call" in jinja or ("<think>" in jinja and "</think>" in jinja)


def prompting(model: Model) -> Prompting:
    """What turns a conversation into a prompt."""
    modelfile = model.ollama
    assert modelfile
    if {"config", "template"} & set(modelfile.unread):
        return Prompting("How Ollama writes its prompts is unknown, since a blob could not be read.")
    if modelfile.renderer:
        return Prompting(
            f"Ollama writes prompts with its built-in renderer {quoted(modelfile.renderer)}, not a template."
        )
    own, jinja = modelfile.template, model.get("tokenizer.chat_template")
    jinja = jinja if isinstance(jinja, str) and not modelfile.parser else ""
    is_richer = _offers_tools_or_thinking(jinja)
    if own is not None and _ACTION_WITHOUT_TEXT.sub("", own).lstrip("\ufeff").strip():
        unless = f" From {USES_JINJA_FROM} it takes the GGUF's instead if that does more for tools or thinking."
        return Prompting("Ollama writes prompts with a Go template of its own." + unless * is_richer)
    has = f"Ollama has no template for it, which means {DEFAULT_TEMPLATE}"
    if own is not None:
        has = f"Ollama's template for it is only {quoted(own.strip())}"
    if jinja and (own is None or is_richer):
        return Prompting(f"{has}. From {USES_JINJA_FROM} it takes the GGUF's own template instead.", True, True)
    return Prompting(f"{has}.", True)


def settings(modelfile: Modelfile) -> list[tuple[str, str]]:
    """In a Modelfile's words. Values are as in JSON, so that a stop's spaces and line ends show."""
    named = [("renderer", modelfile.renderer), ("parser", modelfile.parser), ("system", modelfile.system)]
    named += [*(("stop", stop) for stop in modelfile.stop), *modelfile.parameters.items()]
    return [(name, json.dumps(value, ensure_ascii=False)) for name, value in named if value is not None]
