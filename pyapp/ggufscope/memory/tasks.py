"""What llama.cpp is asked to do with a model, which decides its commands and the size of its batch."""

from dataclasses import dataclass
from typing import Literal

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams

_LAST_POOLING, _RANK_POOLING = 3, 4


@dataclass(frozen=True)
class Task:
    name: Literal["generate", "diffuse", "embed", "rerank"]
    whole_text: bool = False  # a text must go through in one batch, which is then as long as the context
    states_pooling: bool = False


def task_of(hparams: HParams, *, cached: bool) -> Task:
    pooling, causal = hparams.get(k.POOLING), hparams.get(k.CAUSAL)
    if hparams.architecture and hparams.architecture.task == "diffuse":
        return Task("diffuse")
    if cached and not pooling:
        return Task("generate")
    in_pieces = cached and pooling == _LAST_POOLING and causal is not False
    return Task("rerank" if pooling == _RANK_POOLING else "embed", not in_pieces, bool(pooling))
