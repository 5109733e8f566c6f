"""Rows of the embedding and the output that are zero or far too large, with their tokens."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ggufscope.arch import summary
from ggufscope.arch.tensor_names import is_output
from ggufscope.checks.rule import Subject
from ggufscope.checks.tokenized import Tokenized
from ggufscope.checks.values.needed_tokens import Needed, needed_tokens
from ggufscope.checks.values.reading import Reading
from ggufscope.errors import Error
from ggufscope.model import Finding, Severity
from ggufscope.quants.block import Array
from ggufscope.text import listed, plural, quoted
from ggufscope.tokenizer.vocabulary import Kind, Vocabulary

_NOTABLE, _OUTLYING = 5, 10  # times the median norm
# Healthy models have a few ordinary tokens that training never saw, whose rows decay until they quantize to zero.
_MANY_IN_A_ROW, _MANY_OF_ALL = 32, 0.01
_RESERVED = re.compile(r"[<\[].*[>\]]|.*(unused|reserved|madeupword).*", re.IGNORECASE)
_NAMED = 5
_MEND = "If tokens were added for fine-tuning, train and save the embedding and the output too; if not, download again."


@dataclass(frozen=True)
class _Tokens:
    vocabulary: Vocabulary | None
    needed: Needed

    def text(self, row: int) -> str | None:
        return self.vocabulary.stored[row] if self.vocabulary and row < len(self.vocabulary) else None

    def is_ordinary(self, row: int) -> bool:
        text = self.text(row)
        return bool(
            self.vocabulary and text and self.vocabulary.kinds[row] == Kind.NORMAL and not _RESERVED.fullmatch(text)
        )

    def names(self, rows: list[int]) -> str:
        named = [f"{row} ({quoted(text)})" if (text := self.text(row)) else str(row) for row in rows[:_NAMED]]
        return listed(named + [f"{len(rows) - _NAMED:,} more"] * (len(rows) > _NAMED))

    def token(self, row: int) -> int | None:
        return None if self.text(row) is None else row


def _zero_rows(reading: Reading, rows: list[int], tokens: _Tokens, is_tied: bool) -> Finding:
    writes = is_output(reading.key)
    ends = [row for row in rows if row in tokens.needed.written and (writes or is_tied)]
    needed = ends + [row for row in rows if row in tokens.needed.read and not writes]
    needed += [row for row in rows if row in tokens.needed.in_template]
    ordinary = list(filter(tokens.is_ordinary, rows))
    in_a_row = any(b - a == _MANY_IN_A_ROW - 1 for a, b in zip(ordinary, ordinary[_MANY_IN_A_ROW - 1 :], strict=False))
    needed += ordinary if in_a_row or len(ordinary) > _MANY_OF_ALL * reading.tensor.rows else []
    shown = list(dict.fromkeys(needed + ordinary + rows))
    said = f"{reading.key} has {plural(len(rows), 'row')} of zeros: {tokens.names(shown)}."
    if ends:
        meaning = f"Token {ends[0]} ends a reply, and its logit is always zero, so replies may never end. {_MEND}"
    elif needed:
        meaning = (
            f"llama.cpp runs it, but these tokens mean nothing to the model, and chats or plain text use them. {_MEND}"
        )
    elif tokens.vocabulary:
        meaning = "That is usual for padding, and for reserved or rare tokens that were not trained. Leave them unused."
    else:
        meaning = "That is usual for padding, but without the tokenizer it is not known whether prompts use them."
    severity: Severity = "warning" if needed else "info"
    return Finding(
        severity, "zero-token-rows", f"{said} {meaning}", reading.key, token=tokens.token(shown[0]), at=[shown[0], 0]
    )


def _ratios(norms: Array) -> Array:
    """Each row's norm over the median; 0 for one that was not read or is not finite."""
    usable = np.isfinite(norms) & (norms > 0)
    ranked = np.sort(norms[usable])
    ratios: Array = np.where(usable, norms, 0).astype(np.float64) / (ranked[len(ranked) // 2] if len(ranked) else 1)
    return ratios


def _large_rows(reading: Reading, ratios: Array, tokens: _Tokens) -> Finding:
    rows = sorted(np.flatnonzero(ratios >= _NOTABLE).tolist(), key=lambda row: -ratios[row])
    worst = rows[0]
    message = (
        f"{reading.key} has {plural(len(rows), 'row')} with an outlying norm, up to {ratios[worst]:.3g} times the "
        f"median: {tokens.names(rows)}. Such a token's logit can swamp the others, so llama.cpp may print it out of "
        f"place. Compare the row with the original's; --logit-bias {worst}-inf bans the token."
    )
    is_padding = tokens.vocabulary is not None and tokens.token(worst) is None
    severity: Severity = "warning" if ratios[worst] >= _OUTLYING and not is_padding else "info"
    return Finding(severity, "outlying-output-rows", message, reading.key, token=tokens.token(worst), at=[worst, 0])


def _judged(subject: Subject, readings: list[Reading], tokens: _Tokens) -> Iterator[Finding]:
    is_tied = bool(summary.summarise(subject.model).tied_embeddings)
    lacks_output = subject.model.is_whole and not any(map(is_output, subject.model.tensors))
    for reading in readings:
        if reading.row_norms is None or not reading.has_token_rows or (reading.all_zero and reading.is_whole):
            continue
        if rows := np.flatnonzero(reading.row_norms == 0).tolist():
            yield _zero_rows(reading, rows, tokens, is_tied)
        if (lacks_output or is_output(reading.key)) and (ratios := _ratios(reading.row_norms)).max() >= _NOTABLE:
            yield _large_rows(reading, ratios, tokens)


async def findings(
    subject: Subject, readings: list[Reading], load: Callable[[], Awaitable[Tokenized | None]]
) -> list[Finding]:
    """The vocabulary is loaded only if there is a row to name."""
    found = list(_judged(subject, readings, _Tokens(None, Needed())))
    if found:
        with suppress(Error):  # the checks of the header say what is wrong with the tokenizer
            if given := await load():
                vocabulary = given.tokenizer.vocabulary if given.tokenizer else None
                return list(_judged(subject, readings, _Tokens(vocabulary, await needed_tokens(given))))
    return found
