"""Each token's best guess after each layer, for a few tokens at a time."""

from dataclasses import dataclass

import numpy as np

from ggufscope.browser.engine import Engine
from ggufscope.browser.trace import TokenGuess, TraceCost, labels_of, traced_of
from ggufscope.forward import lens
from ggufscope.forward.kept import LAYER_OUTPUT


@dataclass(frozen=True)
class LensRow:
    layer: int
    guesses: list[TokenGuess]  # with a probability of NaN where the logits are no numbers


@dataclass(frozen=True)
class Lens:
    rows: list[LensRow]  # of the layers that have run


async def trace_lens(engine: Engine, model: int, start: int, stop: int, allowed: int) -> Lens | TraceCost | None:
    traced = traced_of(engine, model)
    plan = traced.tracing.plan
    layers = {name: step.layer for name in traced.tracing.steps if (step := plan.steps[name]).role == LAYER_OUTPUT}
    if not layers:
        return None

    if (key := (start, stop, len(layers))) not in traced.guesses:
        if (download := lens.download(plan) + traced.kept.download(layers)) > allowed:
            return TraceCost(download)
        outputs = [values[start:stop].copy() async for _, values in traced.kept.values(layers)]
        ids, probabilities = (each.tolist() for each in await lens.best_guesses(plan, np.concatenate(outputs)))
        traced.guesses[key] = list(map(TokenGuess, ids, await labels_of(traced.model, ids), probabilities))
    guesses = traced.guesses[key]
    count = len(guesses) // len(layers)
    return Lens([LensRow(layer or 0, guesses[at * count :][:count]) for at, layer in enumerate(layers.values())])
