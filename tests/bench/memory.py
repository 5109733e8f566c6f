"""The error of the memory estimate against llama-fit-params: `python -m tests.bench.memory`."""

import statistics
import tempfile
from pathlib import Path

from tests.support.commands_of import commands, estimator_for, memory_flags
from tests.support.sparse_designs import DESIGNS
from tests.support.sparse_models import measured

CONTEXTS = (1000, 8192, 32768, 131072)


def main():
    weights, cache, compute = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for name, make in DESIGNS.items():
            path = make().write(Path(folder, f"{name}.gguf"))
            for context in CONTEXTS:
                ours = estimator_for(path).memory(context, "f16")
                theirs = measured(path, *memory_flags(commands(path, context)["server"]))
                weights.append(abs(ours.weights // 2**20 - theirs[0]))
                cache.append(abs(ours.cache // 2**20 - theirs[1]))
                compute.append(ours.compute / 2**20 / theirs[2] - 1)
            print(f"{name:16}", *(f"{error:+6.0%}" for error in compute[-len(CONTEXTS) :]))
    sizes = sorted(map(abs, compute))
    print(f"{len(sizes)} cases. Largest error in whole MiB: weights {max(weights)}, cache {max(cache)}")
    print(f"Compute: median {statistics.median(sizes):.1%}, nine in ten within {sizes[len(sizes) * 9 // 10]:.0%},")
    print(f"from {min(compute):+.0%} to {max(compute):+.0%}")


if __name__ == "__main__":
    main()
