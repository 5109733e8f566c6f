"""What differs between two vocabularies: their tokens, scores and merges."""

import numpy as np

from ggufscope import jobs
from ggufscope.compare.changes import LISTED, Change, TokenChanges
from ggufscope.text import plural, quoted, some
from ggufscope.tokenizer.vocabulary import Kind, Vocabulary

_BATCH = 4096
_FOUND_WHOLE = (Kind.CONTROL, Kind.USER_DEFINED, Kind.UNKNOWN)


def _same_token(a: Vocabulary, b: Vocabulary, token: int, gguf: Vocabulary | None) -> bool:
    if token >= min(len(a), len(b)):
        longer = a if token < len(a) else b  # the converter pads, and older ones typed that as user-defined
        return bool(gguf) and (longer.kinds[token] == Kind.UNUSED or longer.stored[token] == f"[PAD{token}]")
    if gguf is None:
        return a.stored[token] == b.stored[token] and a.kinds[token] == b.kinds[token]
    converted, source = gguf.kinds[token], (b if gguf is a else a).kinds[token]
    if converted == source == Kind.UNUSED:
        return True
    if converted != source and not _is_retyped_on_purpose(token, source, gguf):
        return False
    # The converter respells WordPiece's tokens, and the spaces of added ones.
    own, other = (each.stored[token].replace("▁", " ") for each in (a, b))
    return own in (other, f" {other}") or f" {own}" == other or a.piece(token) == b.piece(token)


def _is_retyped_on_purpose(token: int, source: int, gguf: Vocabulary) -> bool:
    """The converter marks more tokens than a checkpoint does, by their look or by SentencePiece's types."""
    converted = gguf.kinds[token]
    if (source, converted) == (Kind.CONTROL, Kind.USER_DEFINED):  # so that llama.cpp prints it, as tool calls need
        return gguf.scores is not None or token not in (*gguf.stops, gguf.roles.get("bos"))
    if source in _FOUND_WHOLE:
        return converted in _FOUND_WHOLE
    return source == Kind.NORMAL


def token_text(vocabulary: Vocabulary, token: int) -> str | None:
    if not 0 <= token < len(vocabulary):
        return None
    return f"{quoted(vocabulary.stored[token])} ({Kind(vocabulary.kinds[token]).label})"


async def _tokens(found: TokenChanges, a: Vocabulary, b: Vocabulary, gguf: Vocabulary | None) -> None:
    total, differing = max(len(a), len(b)), []
    for start in range(0, total, _BATCH):
        differing += [i for i in range(start, min(start + _BATCH, total)) if not _same_token(a, b, i, gguf)]
        await jobs.progress("Comparing the tokens", start, total)
    if gguf and a.scores and b.scores:  # Unigram, which is converted from SentencePiece's file
        source = b if gguf is a else a
        kinds = {i: (gguf.kinds[i], source.kinds[i]) for i in differing if i < min(len(a), len(b))}
        if left_out := {i for i, pair in kinds.items() if pair == (Kind.UNUSED, Kind.CONTROL)}:
            differing = [i for i in differing if i not in left_out]
            names = some([quoted(source.stored[i]) for i in sorted(left_out)], 2)
            found.add_loss(f"The converter leaves out special tokens that SentencePiece's file lacks: {names}.")
    if differing:
        own, other = found.names
        sizes = f" {own.capitalize()} has {len(a):,} and {other} has {len(b):,}." * (len(a) != len(b))
        found.sentences.append(f"Tokens differ at {plural(len(differing), 'id')}, first at {differing[0]}.{sizes}")
        found.changes += (Change(f"token {i}", token_text(a, i), token_text(b, i)) for i in differing[:LISTED])


def _scores(found: TokenChanges, a: Vocabulary, b: Vocabulary) -> None:
    """Only those of normal tokens decide anything."""
    if a.scores is None or b.scores is None:
        return
    count = min(len(a), len(b))
    with np.errstate(over="ignore"):
        own, other = (np.array(scores[:count], np.float32) for scores in (a.scores, b.scores))
    is_normal = (np.array([a.kinds[:count], b.kinds[:count]]) == Kind.NORMAL).all(axis=0)
    if differing := np.flatnonzero(is_normal & ~np.isclose(own, other, 1e-6, 0, equal_nan=True)).tolist():
        found.sentences.append(f"Scores differ at {plural(len(differing), 'id')}, first at {differing[0]}.")
        found.changes += (Change(f"score {i}", str(own[i]), str(other[i])) for i in differing[:LISTED])


async def _merges(found: TokenChanges, a: Vocabulary, b: Vocabulary) -> None:
    total, differing = max(len(a.merges), len(b.merges)), []
    if total and not (a.merges and b.merges):
        found.sentences.append(f"Only {found.names[not a.merges]} has merges.")
        found.changes.append(Change("merges", *(f"{total:,}" if each.merges else None for each in (a, b))))
        return
    for start in range(0, total, _BATCH):
        own, other = (list(each.merges[start : start + _BATCH]) for each in (a, b))
        if own != other:
            differing += [start + i for i in range(max(len(own), len(other))) if own[i : i + 1] != other[i : i + 1]]
        await jobs.progress("Comparing the merges", start, total)
    if differing:
        found.sentences.append(f"Merges differ at {plural(len(differing), 'rank')}, first at {differing[0]}.")
    for rank in differing[:LISTED]:
        texts = (quoted(" ".join(each.merges[rank])) if rank < len(each.merges) else None for each in (a, b))
        found.changes.append(Change(f"merge {rank}", *texts))


async def add_vocabulary_changes(found: TokenChanges, a: Vocabulary, b: Vocabulary, gguf: Vocabulary | None) -> None:
    """`gguf` is one of the two, if the other is a checkpoint's."""
    await _tokens(found, a, b, gguf)
    _scores(found, a, b)
    if gguf is None or gguf.merges or gguf.scores is None:  # SentencePiece has scores where tokenizer.json has merges
        await _merges(found, a, b)
