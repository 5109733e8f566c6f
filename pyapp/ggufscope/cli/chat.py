"""`ggufscope chat`."""

import sys
from pathlib import Path

from ggufscope.api.chat import chat
from ggufscope.api.host import Hosted
from ggufscope.cli.tokenize import token_lines, warn
from ggufscope.native.inputs import read_bytes, read_text
from ggufscope.reports.strict_json import to_json
from ggufscope.text import printable
from ggufscope.tokenizer.chat.conversation import parse_conversation


async def run(
    hosted: Hosted, messages: Path, template: Path | None, variant: str | None, *, as_json: bool
) -> list[str]:
    source = read_text(template) if template else None
    seen = await chat(hosted, parse_conversation(read_bytes(messages), str(messages)), source, variant)
    warn(tokenizer := await hosted.tokenizer())
    for remark in seen.remarks:
        print("Warning:" if remark.severity == "warning" else "Note:", printable(remark.text), file=sys.stderr)
    if as_json:
        return [to_json(seen)]
    return [*map(printable, seen.text.split("\n")), "", *token_lines(tokenizer, seen.ids)]
