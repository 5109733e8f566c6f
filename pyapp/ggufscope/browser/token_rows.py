"""The tokens that the rows of an embedding stand for."""

import re
from dataclasses import dataclass

from ggufscope.browser.engine import Engine
from ggufscope.browser.subject import Subject, tensor_of
from ggufscope.browser.tensor_info import rows_present
from ggufscope.browser.tokens import tokenizer
from ggufscope.browser.vocabulary import token_index
from ggufscope.text import from_utf8, quoted, to_bytes
from ggufscope.tokenizer.vocabulary import Vocabulary

_MOST_MATCHES = 12


@dataclass(frozen=True)
class Token:
    row: int
    label: str


def _token(vocabulary: Vocabulary, row: int) -> Token:
    text = from_utf8(vocabulary.piece(row) or to_bytes(vocabulary.stored[row]))
    return Token(row, quoted(text))


async def token_labels(engine: Engine, model: int, rows: list[int]) -> list[Token]:
    """Rows past the vocabulary, which pad the matrix, get none."""
    vocabulary = (await tokenizer(engine, model)).vocabulary
    return [_token(vocabulary, row) for row in rows if row < len(vocabulary)]


async def find_tokens(engine: Engine, subject: Subject, query: str) -> list[Token]:
    """By text. A number is also an id, which comes first unless it has spaces around it, as a token's text may."""
    model = subject["model"]
    vocabulary, found = (await tokenizer(engine, model)).vocabulary, (await token_index(engine, model)).by_text(query)
    count = rows_present(*tensor_of(engine, subject))
    rows = found[found < min(count, len(vocabulary))][:_MOST_MATCHES].tolist()
    if re.fullmatch(r"\s*[0-9]{1,12}\s*", query) and int(query) < count:
        rows = [int(query), *rows] if query.isdigit() else [*rows, int(query)]
    return [_token(vocabulary, row) if row < len(vocabulary) else Token(row, "no token") for row in dict.fromkeys(rows)]
