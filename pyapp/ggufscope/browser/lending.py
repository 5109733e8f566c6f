"""Handing one tensor of a dropped file to another worker, which then reads it without reading the header."""

import json
from dataclasses import asdict, dataclass
from typing import TypedDict

import numpy as np

from ggufscope.browser.engine import Engine
from ggufscope.browser.host import BrowserFile, FileSource, PickedFolder
from ggufscope.model import Model, Part, Tensor
from ggufscope.quants.peaks import peaks
from ggufscope.quants.registry import DECLARED
from ggufscope.sources.base import Location
from ggufscope.weights.matrix import READ_WEIGHTS

_WARMING_ROUNDS = 32


class Loan(TypedDict):
    file: BrowserFile
    facts: str  # JSON, which keeps large offsets exact


@dataclass(frozen=True)
class _Facts:
    tensor: Tensor
    big_endian: bool


async def lend(engine: Engine, model: int, tensor: str) -> Loan | None:
    """None for a remote file, whose one cache must serve it, and for a type that only this worker may know."""
    weights = engine.weights(model, tensor)
    if not isinstance(weights.source, FileSource) or weights.kind.name not in DECLARED:
        return None
    return {"file": weights.source.file, "facts": json.dumps(asdict(_Facts(weights.tensor, weights.kind.big_endian)))}


async def warm_up(engine: Engine) -> None:
    """A browser optimises WebAssembly only after it has run for a while, and its workers share the result.

    So an idle helper reduces some made-up blocks of the commonest type. Most others run the same loops of numpy.
    """
    kind, rows = DECLARED["Q4_K"], 32
    count = READ_WEIGHTS // kind.weights * kind.block_bytes
    raw = (np.arange(count, dtype=np.uint32) ** 2 % 251).astype(np.uint8) & 0xBF  # so that every scale is finite
    for _ in range(_WARMING_ROUNDS):
        peaks(kind, raw, rows, rows // 2)
        await engine.host.turn()


async def borrow(engine: Engine, model: int, tensor: str, loan: Loan) -> None:
    """After this, the Tensor view's calls for pictures and statistics work here as in the lender."""
    facts = json.loads(loan["facts"])
    lent = Tensor(**facts["tensor"] | {"shape": tuple(facts["tensor"]["shape"])})
    nowhere = Location(PickedFolder(engine.host, []), "")
    held = engine.models.setdefault(model, Model(lent.file, "gguf", {}, {}, {}, [], nowhere))
    source = FileSource(engine.host, lent.file, loan["file"])
    held.files.setdefault(lent.file, Part(lent.file, source, "gguf", big_endian=facts["big_endian"]))
    held.tensors[tensor] = lent
