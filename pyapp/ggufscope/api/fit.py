"""The memory that llama.cpp needs for a model, and what to offload."""

from dataclasses import dataclass

from ggufscope.api.host import Hosted
from ggufscope.memory.cache import CacheType
from ggufscope.memory.commands import Settings
from ggufscope.memory.estimate import Estimator, Memory, estimator_of
from ggufscope.memory.offload import Machine, place


@dataclass(frozen=True)
class Fit:
    """Bytes with everything on the CPU; None where the header does not tell. `notes` say why it is a `guess`."""

    weights_bytes: int
    cache_bytes: int | None
    compute_bytes: int | None
    guess: bool
    notes: list[str]


@dataclass(frozen=True)
class PlacedFit(Fit):
    """With what goes where on a given machine. `fits` is never true by a guess, and None if it cannot be told."""

    fits: bool | None
    verdict: str
    gpu_layers: int | None
    cpu_moe: int | None
    vram_bytes: int | None
    ram_bytes: int | None


@dataclass(frozen=True)
class Estimate:
    settings: Settings
    memory: Memory
    fit: Fit


async def estimator(hosted: Hosted) -> Estimator:
    return await hosted.host.once("estimator", lambda: estimator_of(hosted.model))


def estimate(of: Estimator, context: int | None, cache_type: CacheType, machine: Machine | None) -> Estimate:
    context = of.usual_context if context is None else context
    memory, notes = of.memory(context, cache_type), [*of.caveats, *of.remarks(context, cache_type)]
    needs = memory.weights, memory.cache, memory.compute, bool(of.caveats), notes
    if not machine:
        return Estimate(Settings(context, cache_type, None), memory, Fit(*needs))
    at = place(of, context, cache_type, machine)
    fit = PlacedFit(*needs, at.fits, at.verdict, at.gpu_layers, at.cpu_moe, at.vram_bytes, at.ram_bytes)
    return Estimate(Settings(context, cache_type, at), memory, fit)
