"""The error of the memory estimate against llama-fit-params: `python -m tests.bench.memory`."""

import statistics
import subprocess
import tempfile
from pathlib import Path

from tests.support import ggml
from tests.support.estimates import compared
from tests.support.recorded_designs import RECORDED
from tests.support.sparse_designs import DESIGNS

SETTINGS = [(1000, "f16"), (8192, "f16"), (32768, "q8_0"), (32768, "f8_e4m3"), (131072, "f16")]


def report(paths):
    cases = []
    for path in paths:
        cases += (found := list(compared(path, SETTINGS)))
        print(f"{path.stem:28}", *(f"{ours[2] / theirs[2] - 1:+6.0%}" for ours, theirs in found))
    weights, cache = (max(abs(int(ours[part]) - theirs[part]) for ours, theirs in cases) for part in (0, 1))
    print(f"{len(paths)} models, {len(cases)} cases. Largest error in whole MiB: weights {weights}, cache {cache}")
    errors = [ours[2] / theirs[2] - 1 for ours, theirs in cases]
    sizes = sorted(map(abs, errors))
    print(f"Compute: median {statistics.median(sizes):.1%}, nine in ten within {sizes[len(sizes) * 9 // 10]:.0%},")
    print(f"from {min(errors):+.0%} to {max(errors):+.0%}\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        report([make().write(Path(folder, f"{name}.gguf")) for name, make in (DESIGNS | RECORDED).items()])
    with tempfile.TemporaryDirectory() as folder:
        command = [ggml.prefix() / "bin" / "test-llama-archs", "-s", "1", "-o", folder]
        subprocess.run(command, check=True, capture_output=True)
        report(sorted(Path(folder).iterdir()))


if __name__ == "__main__":
    main()
