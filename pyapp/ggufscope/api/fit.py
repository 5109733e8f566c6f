"""The memory that llama.cpp needs for a model, and what to offload."""

import os
from dataclasses import dataclass

from ggufscope.api.host import Hosted
from ggufscope.memory.cache import CacheType
from ggufscope.memory.commands import Settings, commands_for
from ggufscope.memory.conversion import Conversion
from ggufscope.memory.estimate import Estimator, Memory, estimator_of
from ggufscope.memory.model_address import ModelAddress, address_of
from ggufscope.memory.offload import Machine, place
from ggufscope.memory.quoting import Shell
from ggufscope.model import Model


@dataclass(frozen=True)
class CommandLine:
    """`line` runs a program such as `llama-server`. `app_line` does the same as `llama serve`, where `llama` can."""

    name: str
    purpose: str
    line: str
    app_line: str | None


@dataclass(frozen=True)
class Fit:
    """Bytes with everything on the CPU; None where the header does not tell. `notes` say why it is a `guess`."""

    weights_bytes: int
    cache_bytes: int | None
    compute_bytes: int | None
    guess: bool
    notes: list[str]
    commands: list[CommandLine]
    conversion: Conversion | None  # of a checkpoint or a PEFT adapter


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


async def estimator(hosted: Hosted) -> Estimator:
    return await hosted.host.once("estimator", lambda: estimator_of(hosted.model))


def estimate(of: Estimator, context: int | None, cache_type: CacheType, machine: Machine | None) -> Estimate:
    context = of.usual_context if context is None else context
    memory = of.memory(context, cache_type)
    placement = place(of, context, cache_type, machine) if machine else None
    return Estimate(Settings(context, cache_type, placement), memory)


def command_lines(
    model: Model, of: Estimator, where: ModelAddress, settings: Settings | None, shell: Shell
) -> list[CommandLine]:
    return [
        CommandLine(command.name, command.purpose, command.line(shell), command.app_line(shell))
        for command in commands_for(model, of, where, settings)
    ]


async def fit(hosted: Hosted, context: int | None, cache_type: CacheType, machine: Machine | None) -> Fit:
    """With commands for this computer's usual shell."""
    of = await estimator(hosted)
    found = estimate(of, context, cache_type, machine)
    memory, at = found.memory, found.settings.placement
    shell: Shell = "powershell" if os.name == "nt" else "posix"
    commands = command_lines(hosted.model, of, await address_of(hosted.model), found.settings, shell)
    notes = [*of.caveats, *of.remarks(memory.context, cache_type)]
    needs = memory.weights, memory.cache, memory.compute, bool(of.caveats), notes, commands, of.route.conversion
    if not at:
        return Fit(*needs)
    return PlacedFit(*needs, at.fits, at.verdict, at.gpu_layers, at.cpu_moe, at.vram_bytes, at.ram_bytes)
