"""Rules about what Ollama keeps beside a GGUF."""

import re
from collections.abc import AsyncIterator

from ggufscope.checks import purpose
from ggufscope.checks.rule import Rules, Subject, info, warning
from ggufscope.model import Finding, Model
from ggufscope.overview.ollama import prompting

rules = Rules[Subject]()

_BASE = re.compile(r"(?<![a-z])(base|text|pt|pretrain(ed)?)(?![a-z])", re.IGNORECASE)


def _sign_of_chat(model: Model, has_template: bool) -> str | None:
    """A base model often comes with its family's template, and is rightly run without it."""
    if named := purpose.named_as_chat(model):
        return f"{named}, as of a chat model"
    names = [model.name.rpartition(":")[2], model.get("general.finetune"), model.get("general.name")]
    return "The GGUF has the Jinja template of a chat model" if has_template and not _BASE.search(str(names)) else None


@rules.rule("bare-template")
async def ollama_marks_the_turns_of_a_chat(subject: Subject) -> AsyncIterator[Finding]:
    model = subject.model
    if not model.ollama or not (found := prompting(model)).is_bare:
        return
    has_template = bool(model.get("tokenizer.chat_template"))
    if not (sign := _sign_of_chat(model, has_template)) or not await purpose.generates_text(model, has_template):
        return
    said = f"{sign}. {found.sentence}"
    effect = "messages without the markers of their turns, and the model rambles or never stops"
    mend = "the model again, with the TEMPLATE and stops that ollama show --modelfile prints for another of its family"
    if found.is_passed_over:
        yield info(f"{said} Older releases send {effect}. Update Ollama, or create {mend}.")
    else:
        yield warning(f"{said} So it sends {effect}. Create {mend}.")
