"""The lists of tokens and merges, for the Tokenizer view."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ggufscope.arch.tensor_names import is_output, is_token_embedding
from ggufscope.browser.engine import Engine
from ggufscope.browser.tokens import tokenizer
from ggufscope.model import is_left_packed
from ggufscope.text import from_utf8, number_text, printable, shorten, to_bytes, to_text
from ggufscope.tokenizer import search
from ggufscope.tokenizer.spelling import SPACE_MARK, readings, to_byte_level, visible
from ggufscope.tokenizer.vocabulary import Kind, Vocabulary

_LONGEST = 300  # bytes shown of one token
_MOST_SPECIAL = 64
_ROLE_NAMES = {
    "bos": "start of text",
    "eos": "end of text",
    "eot": "end of turn",
    "eom": "end of message",
    "unk": "unknown",
    "sep": "separator",
    "pad": "padding",
    "cls": "classifier",
    "fim_pre": "infill prefix",
    "fim_suf": "infill suffix",
    "fim_mid": "infill middle",
    "fim_pad": "infill padding",
    "fim_rep": "infill repo",
    "fim_sep": "infill file separator",
}
_ABBREVIATED = ("bos", "eos", "eot", "eom")


@dataclass(frozen=True)
class TokenRow:
    id: int
    stored: str
    text: str
    hex: str
    kind: str
    score: str | None
    roles: list[str]
    stops: bool


@dataclass(frozen=True)
class TokenRows:
    total: int
    rows: list[TokenRow]


@dataclass(frozen=True)
class MergeRow:
    rank: int
    left: str
    right: str
    result: str


@dataclass(frozen=True)
class MergeRows:
    total: int
    rows: list[MergeRow]


@dataclass(frozen=True)
class KindCount:
    kind: str
    count: int


@dataclass(frozen=True)
class TokenizerInfo:
    method: str
    caveats: list[str]
    notes: list[str]
    token_count: int
    merge_count: int
    has_scores: bool
    kinds: list[KindCount]
    special: list[TokenRow]  # those with a role, and those that end generation


@dataclass(frozen=True)
class TokenMatrix:
    label: str
    tensor: str


@dataclass(frozen=True)
class TokenDetail:
    token: TokenRow
    matrices: list[TokenMatrix]  # that have a row for it


def _stored(text: str) -> str:
    return printable(from_utf8(to_bytes(shorten(text, _LONGEST))))


def _role_name(role: str) -> str:
    return f"{_ROLE_NAMES[role]} ({role.upper()})" if role in _ABBREVIATED else _ROLE_NAMES.get(role, role)


def _row(vocabulary: Vocabulary, token: int) -> TokenRow:
    piece = vocabulary.piece(token)
    more = "…" if len(piece) > _LONGEST else ""
    return TokenRow(
        id=token,
        stored=_stored(vocabulary.stored[token]),
        text=visible(piece[:_LONGEST]) + more,
        hex=piece[:_LONGEST].hex(" ") + more,
        kind=Kind(vocabulary.kinds[token]).label,
        score=number_text(np.float32(vocabulary.scores[token])) if vocabulary.scores else None,
        roles=[_role_name(role) for role, its in vocabulary.roles.items() if its == token],
        stops=token in vocabulary.stops,
    )


async def tokenizer_info(engine: Engine, model: int) -> TokenizerInfo:
    loaded = await tokenizer(engine, model)
    vocabulary = loaded.vocabulary
    special = sorted(token for token in {*vocabulary.roles.values(), *vocabulary.stops} if 0 <= token < len(vocabulary))
    return TokenizerInfo(
        method=printable(loaded.method),
        caveats=loaded.caveats,
        notes=list(loaded.notes),
        token_count=len(vocabulary),
        merge_count=len(vocabulary.merges),
        has_scores=bool(vocabulary.scores),
        kinds=[KindCount(Kind(kind).label, count) for kind, count in sorted(Counter(vocabulary.kinds).items())],
        special=[_row(vocabulary, token) for token in special[:_MOST_SPECIAL]],
    )


async def token_index(engine: Engine, model: int) -> search.TokenIndex:
    vocabulary = (await tokenizer(engine, model)).vocabulary
    return await engine.once(model, "token index", lambda: search.TokenIndex.of(vocabulary))


async def token_rows(
    engine: Engine,
    model: int,
    by: Literal["text", "id", "hex", "pattern"],
    query: str,
    kind: str,
    start: int,
    stop: int,
) -> TokenRows:
    """`kind` is a type's label, or empty for all."""
    vocabulary = (await tokenizer(engine, model)).vocabulary

    async def kinds() -> search.Ids:
        return np.array(vocabulary.kinds, np.intp)

    async def matches() -> search.Ids:
        if not query or by == "id":
            return search.by_id(query.strip() or "0-", len(vocabulary))
        index = await token_index(engine, model)
        if by == "pattern":
            return await index.by_pattern(query)
        if by == "hex":
            return index.by_hex(query)
        return search.numbered_first(query, len(vocabulary), index.by_text(query))

    async def make() -> search.Ids:
        found, wanted = await matches(), next((known for known in Kind if known.label == kind), None)
        return found if wanted is None else found[(await engine.once(model, "kinds", kinds))[found] == wanted]

    found = await engine.derived(model, "token rows", (by, query, kind), make)
    return TokenRows(len(found), [_row(vocabulary, token) for token in found[start:stop].tolist()])


async def _merge_index(engine: Engine, model: int, vocabulary: Vocabulary) -> search.MergeIndex:
    return await engine.once(model, "merge index", lambda: search.MergeIndex.of(vocabulary.merges))


def _merge_row(vocabulary: Vocabulary, rank: int) -> MergeRow:
    left, right = vocabulary.merges[rank]
    return MergeRow(rank, _stored(left), _stored(right), _stored(left + right))


async def merge_rows(engine: Engine, model: int, query: str, start: int, stop: int) -> MergeRows:
    """The query is a merge's rank, or its result or part of that, as text or as stored."""
    vocabulary = (await tokenizer(engine, model)).vocabulary

    async def make() -> Sequence[int] | search.Ids:
        if not query:
            return range(len(vocabulary.merges))
        index = await _merge_index(engine, model, vocabulary)
        texts = list(map(to_text, readings(query)))
        found = index.making(query, *map(to_byte_level, texts), *(text.replace(" ", SPACE_MARK) for text in texts))
        return search.numbered_first(query, len(vocabulary.merges), found)

    ranks = await engine.derived(model, "merge rows", query, make)
    return MergeRows(len(ranks), [_merge_row(vocabulary, int(rank)) for rank in ranks[start:stop]])


async def token_detail(engine: Engine, model: int, token: int) -> TokenDetail:
    vocabulary = (await tokenizer(engine, model)).vocabulary
    vocabulary.require([token])
    found = await engine.once(model, "token matrices", lambda: _matrices(engine, model))
    rows = engine.model(model).unpacked.tensors
    return TokenDetail(_row(vocabulary, token), [matrix for matrix in found if token < rows[matrix.tensor].rows])


async def _matrices(engine: Engine, model: int) -> list[TokenMatrix]:
    tensors = engine.model(model).unpacked.tensors.items()
    names = [name for name, tensor in tensors if len(tensor.shape) == 2 and not is_left_packed(tensor)]
    kinds = {"Embedding row": is_token_embedding, "Output row": is_output}
    return [TokenMatrix(label, name) for label, fits in kinds.items() if (name := next(filter(fits, names), None))]
