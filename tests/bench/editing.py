"""`edit` on a 4 GB file, beside `cp` and gguf's script. Whole processes, with the source in the page cache."""

import os
import subprocess
import time

import numpy as np

from sitebuild.environment import SCRIPTS
from tests.support import gguf_bytes as raw
from tests.support.reference import plain_reader
from tests.support.tiny_models import TEMPLATE, TYPE_Q8_0, opaque

WIDTH, FFN, LAYERS = 4096, 11008, 17


def write_model(path, real):
    """Shaped like a Llama, with SmolLM2's tokenizer and template."""
    metadata = {}
    for key, field in plain_reader(real / "smol-Q8_0.gguf").fields.items():
        kind, *item = map(int, field.types)
        if not key.startswith("GGUF."):
            metadata[key] = kind, (item[0], field.contents()) if item else field.contents()
    sizes = {"block_count": LAYERS, "embedding_length": WIDTH, "feed_forward_length": FFN, "rope.dimension_count": 128}
    sizes |= {"attention.head_count": 32, "attention.head_count_kv": 32}
    metadata |= {f"llama.{key}": (raw.U32, size) for key, size in sizes.items()}
    shapes = {f"attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")}
    shapes |= {"ffn_gate": (WIDTH, FFN), "ffn_up": (WIDTH, FFN), "ffn_down": (FFN, WIDTH)}
    shapes = {f"blk.{layer}.{name}": ne for layer in range(LAYERS) for name, ne in shapes.items()}
    shapes |= dict.fromkeys(["token_embd", "output"], (WIDTH, 49152))
    data = {ne: opaque("", ne, TYPE_Q8_0, ne[0] * ne[1] // 32 * 34).data for ne in set(shapes.values())}
    norms = ["output_norm", *(f"blk.{layer}.{name}_norm" for layer in range(LAYERS) for name in ("attn", "ffn"))]
    tensors = [raw.Tensor(f"{name}.weight", ne, TYPE_Q8_0, data[ne]) for name, ne in shapes.items()]
    tensors += [raw.Tensor(f"{name}.weight", (WIDTH,), 0, np.ones(WIDTH, "f4").tobytes()) for name in norms]
    raw.write(path, metadata, tensors)


def measured(out, *command):
    """Seconds, and the peak of resident memory in MB. A small process starts it, since a fork inherits that figure."""
    os.sync()
    start = time.perf_counter()
    peak = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    peak += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = int(subprocess.check_output([SCRIPTS / "python", "-S", "-c", peak, *command]))
    seconds = time.perf_counter() - start
    if out:
        out.unlink()
    return seconds, kilobytes * 1024 / 1e6


def figures(real, folder):
    source, out = folder / "four.gguf", folder / "copy.gguf"
    if not source.exists():
        write_model(source, real)
        measured(out, "cp", source, out)  # the first copy is slower than any later one
    copying, _ = measured(out, "cp", "--reflink=never", source, out)
    option = f"tokenizer.chat_template={TEMPLATE}"
    editing, memory = measured(out, SCRIPTS / "ggufscope", "edit", source, "--out", out, "--set", option)
    theirs, _ = measured(out, SCRIPTS / "gguf-new-metadata", source, out, "--chat-template", TEMPLATE, "--force")
    return {
        f"edit of {source.stat().st_size / 1e9:.1f} GB, s": editing,
        "edit / cp (target: at most 1.3)": editing / copying,
        "edit against gguf-new-metadata: times as fast": theirs / editing,
        "edit's memory, MB (target: under 200)": memory,
    }
