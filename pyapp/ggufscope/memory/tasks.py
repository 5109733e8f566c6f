"""What llama.cpp is asked to do with a model, which decides its commands and the size of its batch."""

from dataclasses import dataclass
from typing import Literal

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams

_LAST_POOLING, _RANK_POOLING = 3, 4
_POOLINGS = range(1, 5)  # 0 is none, and -1 unspecified


@dataclass(frozen=True)
class Task:
    name: Literal["generate", "translate", "diffuse", "embed", "rerank", "speak", "decide"]
    whole_text: bool = False  # a text must go through in one batch, which is then as long as the context
    states_pooling: bool = False


def task_of(hparams: HParams, *, cached: bool) -> Task:
    stated = hparams.architecture.task if hparams.architecture else None
    pooling = hparams.number(k.POOLING) if hparams.number(k.POOLING) in _POOLINGS else None
    in_order = cached and hparams.get(k.CAUSAL) is not False
    if stated in ("translate", "diffuse", "speak"):
        return Task(stated)
    if stated not in ("embed", "decide") and cached and not pooling:
        return Task("generate")
    if stated == "decide" or hparams.has("decision.type"):
        return Task("decide", whole_text=not in_order or bool(pooling))
    in_pieces = in_order and pooling == _LAST_POOLING
    return Task("rerank" if pooling == _RANK_POOLING else "embed", not in_pieces, bool(pooling))
