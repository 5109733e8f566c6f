"""`ggufscope tokenize`."""

import os
import sys
from collections.abc import Iterator

from ggufscope import limits
from ggufscope.model import Model
from ggufscope.reports.structure import to_json
from ggufscope.text import from_utf8, plural, printable
from ggufscope.tokenizer.loading import tokenizer_of
from ggufscope.tokenizer.spelling import to_text, visible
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


def facts(tokenizer: Tokenizer, ids: list[int]) -> dict[str, object]:
    pieces = {token: from_utf8(tokenizer.vocabulary.piece(token)) for token in set(ids)}
    return {"ids": ids, "pieces": [pieces[token] for token in ids], "guess": bool(tokenizer.caveats)}


def token_lines(tokenizer: Tokenizer, ids: list[int]) -> Iterator[str]:
    vocabulary = tokenizer.vocabulary

    def line(token: int) -> str:
        kind = Kind(vocabulary.kinds[token])
        remark = "" if kind == Kind.NORMAL else f"  ({kind.label})"
        return f"  {token:{len(str(len(vocabulary)))}}  {visible(vocabulary.piece(token))}{remark}"

    yield printable(f"{plural(len(ids), 'token')} · {tokenizer.method}{' · a guess' if tokenizer.caveats else ''}")
    yield from map({token: line(token) for token in set(ids)}.__getitem__, ids)


async def run(model: Model, text: str, *, add_special: bool, parse_special: bool, as_json: bool) -> list[str]:
    tokenizer = await tokenizer_of(model)
    ids = await tokenizer.encode(text, add_special=add_special, parse_special=parse_special)
    warn(tokenizer)
    return [to_json(facts(tokenizer, ids))] if as_json else list(token_lines(tokenizer, ids))
