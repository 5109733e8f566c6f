"""Dividing a model between one GPU and the CPU, as llama.cpp places its tensors."""

import re
from dataclasses import dataclass

from ggufscope.architecture.running.cache import CacheType
from ggufscope.architecture.running.memory import Needs
from ggufscope.errors import Error
from ggufscope.text import quoted, size_text

MARGIN = 2**30  # of VRAM, for the driver and the desktop; llama.cpp's --fit leaves the same
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15}) *(?:([kmgt])(?:i?b|i)?|(b))?", re.ASCII | re.IGNORECASE)
_MOST_WITHOUT_UNIT = 2048


def parse_size(text: str, what: str) -> int | None:
    """None for no text. Memory is sold in powers of two, so GB means GiB, as does a bare number."""
    if not text.strip():
        return None
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise Error(f"{what} is {quoted(text)}, which is not a size. Write it as 24G, 7.5GB or 8192M.")
    number, unit = float(match[1]), match[2] or match[3]
    if not unit and number > _MOST_WITHOUT_UNIT:
        raise Error(f"{what} is {match[1]}, and a bare number means GiB. Add a unit, as in {match[1]}M or {match[1]}B.")
    return round(number * (1 << 10 * "bkmgt".index((unit or "g").lower())))


@dataclass(frozen=True)
class Machine:
    vram: int
    ram: int | None  # None is taken as enough


def machine_of(vram: int | None, ram: int | None) -> Machine | None:
    return None if vram is None and ram is None else Machine(vram or 0, ram)


@dataclass(frozen=True)
class Placement:
    fits: bool | None  # all of it, in VRAM; None if that rests on a cache of unknown size
    runs: bool  # what is left fits in RAM
    gpu_layers: int  # -ngl, which counts the output as a layer
    cpu_moe: int  # --n-cpu-moe
    vram_bytes: int
    ram_bytes: int
    verdict: str
    flags: list[str]


def place(needs: Needs, context: int, cache_type: CacheType, machine: Machine) -> Placement:
    weights, memory = needs.weights, needs.memory(context, cache_type)
    count = len(weights.layers)
    caches = [layer.bytes(context, cache_type) for layer in needs.caches] if needs.caches else [0] * count

    def on_gpu(gpu_layers: int, cpu_moe: int) -> int:
        """The output goes first, then layers from the last. Experts stay behind from the first layer on."""
        if not gpu_layers:
            return 0
        first = count + 1 - gpu_layers
        layers = sum(weights.layers[first:]) + sum(caches[first:]) + sum(weights.experts[max(first, cpu_moe) :])
        return layers + weights.output + weights.tied + (memory.compute or 0)

    # Every token uses attention but few experts, so all experts leave the GPU before any layer does.
    with_experts = max((i + 1 for i, size in enumerate(weights.experts) if size), default=0)
    options = [(count + 1, cpu_moe) for cpu_moe in range(with_experts + 1)]
    options += [(gpu_layers, with_experts) for gpu_layers in range(count, 0, -1)]
    gpu_layers, cpu_moe = next((option for option in options if on_gpu(*option) <= machine.vram - MARGIN), (0, 0))

    vram = on_gpu(gpu_layers, cpu_moe)
    ram = memory.total - vram + (weights.tied if gpu_layers else 0)
    fits, runs = (gpu_layers, cpu_moe) == options[0], machine.ram is None or ram <= machine.ram
    if not runs:
        verdict = f"Does not fit: needs {size_text(ram)} of RAM"
    elif fits:
        verdict = "Fits in VRAM" if needs.caches is not None else "The weights fit in VRAM; the rest is unknown"
    elif not gpu_layers:
        verdict = (
            f"CPU only, as {size_text(MARGIN)} of VRAM stays free" if 0 < machine.vram <= 2 * MARGIN else "CPU only"
        )
    elif gpu_layers > count:
        verdict = f"Experts of {cpu_moe} of {count} layers in RAM"
    else:
        verdict = f"{gpu_layers} of {count + 1} layers in VRAM"
    # Without a count of layers, -ngl 1 would mean the output alone.
    flags = [
        "-ngl",
        str(999 if fits and not count else gpu_layers),
        *(["--n-cpu-moe", str(cpu_moe)] if cpu_moe else []),
    ]
    known = None if fits and needs.caches is None else fits
    return Placement(known, runs, int(flags[1]), cpu_moe, vram, ram, verdict, flags if needs.is_model else [])
