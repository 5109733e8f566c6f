"""`ggufscope tokenize`."""

import os
import sys
from collections.abc import Iterator

from ggufscope import limits
from ggufscope.api.host import Hosted
from ggufscope.api.tokens import tokenize
from ggufscope.reports.strict_json import to_json
from ggufscope.text import plural, printable, to_text
from ggufscope.tokenizer.spelling import visible
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer


def read_text(given: str | None) -> str:
    """The argument's bytes, or else those of standard input."""
    if given is not None:
        return to_text(os.fsencode(given))
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        print("Type the text, then Ctrl-D (Ctrl-Z on Windows).", file=sys.stderr)
    data = sys.stdin.buffer.read(limits.TEXT_BYTES.most + 1)
    limits.TEXT_BYTES.check_start(len(data), "Standard input")
    return to_text(data)


def warn(tokenizer: Tokenizer) -> None:
    """What qualifies the ids goes to standard error, so that it is seen with --json too."""
    for label, sentences in (("This is a guess.", tokenizer.caveats), ("Note:", tokenizer.notes)):
        for sentence in sentences:
            print(label, printable(sentence), file=sys.stderr)


def token_lines(tokenizer: Tokenizer, ids: list[int]) -> Iterator[str]:
    vocabulary = tokenizer.vocabulary

    def line(token: int) -> str:
        kind = Kind(vocabulary.kinds[token])
        remark = "" if kind == Kind.NORMAL else f"  ({kind.label})"
        return f"  {token:{len(str(len(vocabulary)))}}  {visible(vocabulary.piece(token))}{remark}"

    yield printable(f"{plural(len(ids), 'token')} · {tokenizer.method}{' · a guess' if tokenizer.caveats else ''}")
    yield from map({token: line(token) for token in set(ids)}.__getitem__, ids)


async def run(hosted: Hosted, text: str, *, add_special: bool, parse_special: bool, as_json: bool) -> list[str]:
    tokens = await tokenize(hosted, text, add_special=add_special, parse_special=parse_special)
    warn(tokenizer := await hosted.tokenizer())
    return [to_json(tokens)] if as_json else list(token_lines(tokenizer, tokens.ids))
