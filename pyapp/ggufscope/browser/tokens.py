"""Text to tokens and back, for the Tokenizer view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from ggufscope import limits
from ggufscope.api import tokens
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.text import shorten
from ggufscope.tokenizer.search import parse_ids
from ggufscope.tokenizer.spelling import unescaped, visible
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer

TOKENS_PER_PAGE = 500


@dataclass(frozen=True)
class Chip:
    id: int
    text: str  # with white space made visible
    kind: str
    ends_line: bool


@dataclass(frozen=True)
class TokenPage:
    total: int
    start: int
    size: int  # of a full page
    chips: list[Chip]


class Asked(TypedDict):
    """What is in the text box, and how to read it."""

    text: str
    is_ids: bool
    escapes: bool
    add_special: bool
    parse_special: bool


async def tokenizer(engine: Engine, model: int) -> Tokenizer:
    return await hosted(engine, model).tokenizer()


def page_of(loaded: Tokenizer, ids: Sequence[int], around: int) -> TokenPage:
    """The page that holds the token at place `around`, or the last page."""
    start = max(min(around, len(ids) - 1), 0) // TOKENS_PER_PAGE * TOKENS_PER_PAGE

    def chip(token: int) -> Chip:
        piece = loaded.vocabulary.piece(token)
        kind = Kind.UNKNOWN if token == loaded.vocabulary.unknown else Kind(loaded.vocabulary.kinds[token])
        return Chip(token, shorten(visible(piece[:400]), 100), kind.label, piece.endswith(b"\n"))

    return TokenPage(len(ids), start, TOKENS_PER_PAGE, list(map(chip, ids[start : start + TOKENS_PER_PAGE])))


async def _ids(engine: Engine, model: int, asked: Asked) -> list[int]:
    async def make() -> list[int]:
        if asked["is_ids"]:
            limits.TEXT_BYTES.check(len(asked["text"]), "The list of ids")
            ids = parse_ids(asked["text"])
            (await tokenizer(engine, model)).vocabulary.require(ids)
            return ids
        text = unescaped(asked["text"]) if asked["escapes"] else asked["text"]
        options = {"add_special": asked["add_special"], "parse_special": asked["parse_special"]}
        return (await tokens.tokenize(hosted(engine, model), text, **options)).ids

    return await engine.derived(model, "ids", tuple(asked.values()), make)


async def tokenize(engine: Engine, model: int, asked: Asked, around: int) -> TokenPage:
    return page_of(await tokenizer(engine, model), await _ids(engine, model, asked), around)


async def token_ids(engine: Engine, model: int, asked: Asked) -> str:
    return str(await _ids(engine, model, asked))


async def detokenize(engine: Engine, model: int, asked: Asked) -> str:
    return await tokens.detokenize(hosted(engine, model), await _ids(engine, model, asked))


async def token_difference(engine: Engine, model: int, other: int, asked: Asked) -> tokens.Difference:
    sides = [(await tokenizer(engine, side), await _ids(engine, side, asked)) for side in (model, other)]
    return tokens.difference(sides, same_ids=asked["is_ids"])
