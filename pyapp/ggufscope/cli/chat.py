"""`ggufscope chat`."""

import sys
from pathlib import Path

from ggufscope import limits
from ggufscope.api.chat import chat
from ggufscope.api.host import Hosted
from ggufscope.cli.tokenize import token_lines, warn
from ggufscope.errors import Error
from ggufscope.reports.strict_json import to_json
from ggufscope.text import from_text_file, printable
from ggufscope.tokenizer.chat.conversation import parse_conversation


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


async def run(
    hosted: Hosted, messages: Path, template: Path | None, variant: str | None, *, as_json: bool
) -> list[str]:
    source = from_text_file(_read(template), str(template)) if template else None
    seen = await chat(hosted, parse_conversation(_read(messages), str(messages)), source, variant)
    warn(tokenizer := await hosted.tokenizer())
    for remark in seen.remarks:
        print("Warning:" if remark.severity == "warning" else "Note:", printable(remark.text), file=sys.stderr)
    if as_json:
        return [to_json(seen)]
    return [*map(printable, seen.text.split("\n")), "", *token_lines(tokenizer, seen.ids)]
