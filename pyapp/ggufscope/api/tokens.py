"""Text to tokens and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from ggufscope.api.host import Hosted
from ggufscope.text import from_utf8
from ggufscope.tokenizer.vocabulary import Tokenizer


@dataclass(frozen=True)
class Tokens:
    """A text's tokens, and the text of each. With `guess`, part of the tokenizer is unknown or would be refused."""

    ids: list[int]
    pieces: list[str]
    guess: bool


@dataclass(frozen=True)
class Difference:
    at: int | None  # the first place where the ids differ, or where one list ends
    alike: bool  # text is cut into the same pieces; or ids decode to the same text


async def prepared(hosted: Hosted) -> Tokenizer:
    """With its tables built, which cancelling one text does not undo."""
    tokenizer = await hosted.tokenizer()
    await hosted.host.once("tokenizer tables", lambda: tokenizer.encode(" ", add_special=False))
    return tokenizer


def tokens_of(tokenizer: Tokenizer, ids: list[int]) -> Tokens:
    pieces = {token: from_utf8(tokenizer.vocabulary.piece(token)) for token in set(ids)}
    return Tokens(ids, [pieces[token] for token in ids], bool(tokenizer.caveats))


async def tokenize(hosted: Hosted, text: str, *, add_special: bool, parse_special: bool) -> Tokens:
    tokenizer = await prepared(hosted)
    return tokens_of(tokenizer, await tokenizer.encode(text, add_special=add_special, parse_special=parse_special))


async def detokenize(hosted: Hosted, ids: Sequence[int]) -> str:
    return from_utf8((await hosted.tokenizer()).decode(ids))


def difference(sides: list[tuple[Tokenizer, list[int]]], *, same_ids: bool) -> Difference:
    """Between two tokenizers. For one text, their ids are compared; for the same ids, the text of each."""
    pieces = [list(map(cache(tokenizer.vocabulary.piece), ids)) for tokenizer, ids in sides]
    ours, theirs = pieces if same_ids else (ids for _, ids in sides)
    differing = (at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    alike = len({tokenizer.decode(ids) for tokenizer, ids in sides}) == 1 if same_ids else pieces[0] == pieces[1]
    return Difference(None if ours == theirs else next(differing, min(len(ours), len(theirs))), alike)
