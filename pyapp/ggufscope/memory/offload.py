"""Dividing a model between one GPU and the CPU, as llama.cpp places its tensors."""

import re
from dataclasses import dataclass, field

from ggufscope.errors import Error
from ggufscope.memory.cache import CacheType
from ggufscope.memory.estimate import Estimator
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
    """None stands for what cannot be told."""

    verdict: str
    fits: bool | None = None  # all of it, in VRAM; never true by a guess
    runs: bool | None = None  # what is left fits in RAM
    gpu_layers: int | None = None  # -ngl, which counts the output as a layer
    cpu_moe: int | None = None  # --n-cpu-moe
    vram_bytes: int | None = None
    ram_bytes: int | None = None
    spare_ram: int | None = None
    flags: list[str] = field(default_factory=list)


def place(estimator: Estimator, context: int, cache_type: CacheType, machine: Machine) -> Placement:
    weights, memory, usable = estimator.weights, estimator.memory(context, cache_type), machine.vram - MARGIN
    if estimator.gap:
        return Placement(f"No verdict: {estimator.gap}")
    if estimator.refusal(cache_type):
        return Placement(f"Does not run with a cache of type {cache_type}", fits=False, runs=False)
    may_fit = weights.total - weights.inputs + weights.tied <= usable
    if memory.cache is None or memory.compute is None or estimator.widths is None:
        unknown = f"the {'cache' if memory.cache is None else 'compute buffer'} is unknown"
        if may_fit:
            return Placement(f"No verdict: the weights fit in VRAM, but {unknown}")
        return Placement(f"The weights alone exceed VRAM, and {unknown}", fits=False)
    count, caches, compute = len(weights.layers), estimator.layer_bytes(context, cache_type), memory.compute

    def on_gpu(gpu_layers: int, cpu_moe: int) -> int:
        """The output goes first, then layers from the last. Experts stay behind from the first layer on."""
        if not gpu_layers:
            return 0
        first = count + 1 - gpu_layers
        layers = sum(weights.layers[first:]) + sum(caches[first:]) + sum(weights.experts[max(first, cpu_moe) :])
        return layers + weights.output + weights.tied + compute

    # Every token uses attention but few experts, so all experts leave the GPU before any layer does.
    with_experts = max((i + 1 for i, size in enumerate(weights.experts) if size), default=0)
    options = [(count + 1, cpu_moe) for cpu_moe in range(with_experts + 1)]
    options += [(gpu_layers, with_experts) for gpu_layers in range(count, 0, -1)]
    gpu_layers, cpu_moe = next((option for option in options if on_gpu(*option) <= usable), (0, 0))

    vram = on_gpu(gpu_layers, cpu_moe)
    # Beside a GPU, the CPU keeps a batch's inputs, and a compute buffer of its own if it has layers to work on.
    inputs = estimator.widths.input_bytes(estimator.batch(context), estimator.masks(context))
    on_both = weights.tied + (inputs if gpu_layers > count else compute)
    ram = memory.total - vram + (on_both if gpu_layers else 0)
    spare = None if machine.ram is None else machine.ram - ram
    runs = spare is None or spare >= 0
    fits = runs and (gpu_layers, cpu_moe) == options[0]
    if not runs:
        verdict = f"Does not fit: needs {size_text(ram)} of RAM"
    elif fits:
        once = " once dequantized and converted" if estimator.route.is_widened_first else " once converted"
        verdict = "May fit in VRAM" if estimator.guess else "Fits in VRAM" + once * estimator.is_checkpoint
    elif not gpu_layers:
        verdict = "CPU only" + f", as {size_text(MARGIN)} of VRAM stays free" * (0 < machine.vram <= 2 * MARGIN)
    elif gpu_layers > count:
        verdict = f"Experts of {cpu_moe} of {count} layers in RAM"
    else:
        verdict = f"{gpu_layers} of {count + 1} layers in VRAM"
    flags = ["-ngl", str(gpu_layers)]
    flags += ["--n-cpu-moe", str(cpu_moe)] if cpu_moe else []
    flags += [] if gpu_layers else ["-dev", "none"]  # or llama.cpp still computes batches on the GPU
    return Placement(
        verdict=f"{verdict} (guessed {estimator.guess})" if estimator.guess else verdict,
        fits=None if estimator.guess and may_fit else fits,
        runs=runs,
        gpu_layers=gpu_layers,
        cpu_moe=cpu_moe,
        vram_bytes=vram,
        ram_bytes=ram,
        spare_ram=spare,
        flags=flags,
    )
