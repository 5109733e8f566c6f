"""The offloading against llama-fit-params on a GPU: `python -m tests.bench.offloading`.

Mesa's software Vulkan driver will do. It takes no tensor over 128 MiB, so the models are narrow.
"""

import tempfile
from pathlib import Path

from ggufscope.memory.offload import MARGIN, Machine, place
from tests.support import sparse_models as s
from tests.support.commands_of import commands, estimator_for, memory_flags

MIB = 2**20
SIZES = (24, 1024, 3072, 16, 8, 32000)
MODELS = {
    "dense": s.transformer("llama", SIZES, 64),
    "tied": s.transformer("llama", SIZES, 64, tied=True),
    "window": s.transformer("gemma3", SIZES, 64, s.window(1024), more=s.qk_norms(64), **s.GEMMA),
    "experts": s.transformer(
        "qwen3moe", SIZES, 64, s.expert_keys(32, 4, 512), more=s.qk_norms(64), ffn=s.experts(1024, 512, 32)
    ),
    "encoder": s.bert(),
}


def main():
    print(f"{'MiB, ours / llama.cpp':42}{'VRAM':>13}{'RAM':>13}")
    with tempfile.TemporaryDirectory() as folder:
        for name, model in MODELS.items():
            path = model.write(Path(folder, f"{name}.gguf"))
            estimate = estimator_for(path)
            memory = estimate.memory(4096, "f16")
            for share in (0, 0.3, 0.7, 2):
                machine = Machine(
                    share and MARGIN + memory.compute + int(share * (memory.total - memory.compute)), None
                )
                ours = place(estimate, 4096, "f16", machine)
                done = s.fit(path, *memory_flags(commands(path, 4096, "f16", machine)["server"]))
                rows = {row[0]: sum(map(int, row[1:])) for row in map(str.split, done.stdout.splitlines()) if row}
                ram, vram = rows.pop("Host"), sum(rows.values())
                sizes = f"{ours.vram_bytes // MIB:6} /{vram:5}{ours.ram_bytes // MIB:6} /{ram:5}"
                print(f"{name:10}{' '.join(ours.flags):32}{sizes}")


if __name__ == "__main__":
    main()
