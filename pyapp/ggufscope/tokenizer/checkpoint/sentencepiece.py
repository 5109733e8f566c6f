"""A SentencePiece model, as the tokenizer.json that behaves most like it."""

import base64
import struct
from typing import Any

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.tokenizer.checkpoint import protobuf
from ggufscope.tokenizer.spelling import SPACE_MARK
from ggufscope.tokenizer.vocabulary import Kind  # SentencePiece numbers its types of piece the same way

Json = dict[str, Any]
Piece = tuple[str, float, int]  # text, score, kind

# Field numbers: of the model, of a piece, of its trainer_spec and of its normalizer_spec.
_PIECE, _TRAINER, _NORMALIZER = 1, 2, 3
_TEXT, _SCORE, _KIND = 1, 2, 3
_MODEL_TYPE, _BYTE_FALLBACK = 3, 35
_CHARACTER_MAP, _ADD_DUMMY_PREFIX, _REMOVE_EXTRA_SPACES = 2, 3, 4
_UNIGRAM, _BPE = 1, 2


async def describe(data: bytes, name: str) -> Json:
    try:
        return await _describe(data, name)
    except (ValueError, struct.error):
        raise Error(f"{name} is damaged, or is no SentencePiece model. Put tokenizer.json beside it.") from None


async def _describe(data: bytes, name: str) -> Json:
    pieces: list[Piece] = []
    specs: dict[int, dict[int, bytes]] = {_TRAINER: {}, _NORMALIZER: {}}
    for number, content in protobuf.fields(data):
        if number == _PIECE:
            piece = dict(protobuf.fields(content))
            (score,) = struct.unpack("<f", piece.get(_SCORE, bytes(4)))
            pieces.append((piece.get(_TEXT, b"").decode(), score, protobuf.integer(piece, _KIND, Kind.NORMAL)))
        elif number in specs:
            specs[number].update(protobuf.fields(content))
        await jobs.progress("Reading the vocabulary")
    unknown = [kind for _, _, kind in pieces].index(Kind.UNKNOWN)

    model: Json = {"byte_fallback": bool(protobuf.integer(specs[_TRAINER], _BYTE_FALLBACK, 0))}
    model_type = protobuf.integer(specs[_TRAINER], _MODEL_TYPE, _UNIGRAM)
    if model_type == _UNIGRAM:
        model |= {"type": "Unigram", "unk_id": unknown, "vocab": [[text, score] for text, score, _ in pieces]}
    elif model_type == _BPE:
        model |= {"type": "BPE", "unk_token": pieces[unknown][0], "fuse_unk": True, "merges": await _merges(pieces)}
        model["vocab"] = {text: token for token, (text, _, _) in enumerate(pieces)}
    else:
        raise Error(f"{name} is a SentencePiece model of neither Unigram nor BPE. Put tokenizer.json beside it.")

    prefixed = protobuf.integer(specs[_NORMALIZER], _ADD_DUMMY_PREFIX, 1)
    decoders = [_replace(SPACE_MARK, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    decoders.append({"type": "Strip", "content": " ", "start": prefixed, "stop": 0})
    return {
        "added_tokens": [
            {"id": token, "content": text, "special": kind != Kind.USER_DEFINED, "normalized": False}
            for token, (text, _, kind) in enumerate(pieces)
            if kind in (Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED)
        ],
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(specs[_NORMALIZER], bool(prefixed))},
        "model": model,
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _replace(pattern: str, content: str, kind: str = "String") -> Json:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _normalizers(spec: dict[int, bytes], prefixed: bool) -> list[Json]:
    steps = [{"type": "Precompiled", "precompiled_charsmap": base64.b64encode(spec.get(_CHARACTER_MAP, b"")).decode()}]
    if protobuf.integer(spec, _REMOVE_EXTRA_SPACES, 1):
        steps += [_replace(" {2,}", " ", "Regex"), _replace(r"\A | \z", "", "Regex")]
    return [*steps, {"type": "Prepend", "prepend": SPACE_MARK if prefixed else ""}, _replace(" ", SPACE_MARK)]


async def _merges(pieces: list[Piece]) -> list[list[str]]:
    """SentencePiece joins any two neighbours that make a piece, the piece with the best score first."""
    scores = {text: score for text, score, kind in pieces if kind == Kind.NORMAL}
    lengths = sorted({len(text) for text in scores})
    merges = []
    for count, text in enumerate(sorted(scores, key=lambda text: -scores[text])):
        merges += [[text[:cut], text[cut:]] for cut in lengths if text[cut:] in scores and text[:cut] in scores]
        await jobs.progress("Reading merges", count, len(scores))
    return merges
