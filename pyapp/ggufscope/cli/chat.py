"""`ggufscope chat`."""

import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ggufscope import limits
from ggufscope.cli.isolation import in_subprocess
from ggufscope.cli.tokenize import facts, token_lines, warn
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.reports.structure import to_json
from ggufscope.text import from_text_file, printable
from ggufscope.tokenizer.chat.chatting import chat
from ggufscope.tokenizer.chat.conversation import Conversation, parse_conversation
from ggufscope.tokenizer.chat.rendering import variant_for
from ggufscope.tokenizer.loading import templates_of, tokenizer_of


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    source: str | None  # in place of the model's template
    variant: str | None


def _read(path: Path) -> bytes:
    """It may be a pipe."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.CHAT_INPUT_BYTES.most + 1)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from None
    limits.CHAT_INPUT_BYTES.check_start(len(data), str(path))
    if not data:
        raise Error(f"{path} is empty.")
    return data


def read_request(messages: Path, template: Path | None, variant: str | None) -> Request:
    if template and variant is not None:
        raise Error("Give --template or --variant, not both: a variant is one of the model's own templates.")
    source = from_text_file(_read(template), str(template)) if template else None
    return Request(parse_conversation(_read(messages), str(messages)), source, variant)


async def run(model: Model, request: Request, *, as_json: bool) -> list[str]:
    tokenizer = await tokenizer_of(model)
    templates = await templates_of(model, tokenizer)
    if request.source is not None:
        templates = replace(templates, sources={"default": request.source})
    if not templates.sources:
        why = "as is usual for a base model" if model.is_whole else "but part of its header is missing"
        raise Error(f"This model has no chat template, {why}. Give one with --template FILE.")
    variant = variant_for(templates.sources, request.conversation, request.variant)
    seen = await chat(in_subprocess, model, tokenizer, templates, variant, request.conversation)
    warn(tokenizer)
    for remark in seen.remarks:
        print("Warning:" if remark.severity == "warning" else "Note:", printable(remark.text), file=sys.stderr)
    if as_json:
        return [to_json({"text": seen.text, **facts(tokenizer, seen.ids), "remarks": list(map(asdict, seen.remarks))})]
    return [*map(printable, seen.text.split("\n")), "", *token_lines(tokenizer, seen.ids)]
