"""llama.cpp's logits for a prompt, in float32 throughout, from llama_logits.cpp."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.support import ggml

SOURCE = Path(__file__).with_suffix(".cpp")


def build(folder):
    source, libraries = ggml.prefix() / "source", ggml.prefix() / "bin"
    paths = [f"-I{source}/include", f"-I{source}/ggml/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["c++", "-std=c++17", "-w", SOURCE, *paths, "-lllama", "-o", folder / SOURCE.stem], check=True)


def logits(folder, gguf, ids, *, n_ctx=0, steps=None, lora=None, directions=None):
    """With a row for each token. `steps` is a folder for the named tensors; `directions` has a row for layers 1 on."""
    with tempfile.TemporaryDirectory() as scratch:
        out, vector = Path(scratch, "logits"), None
        if directions is not None:
            directions.astype(np.float32).tofile(vector := Path(scratch, "directions"))
        options = {"--steps": steps, "--lora": lora, "--directions": vector}
        command = [folder / SOURCE.stem, gguf, out, str(n_ctx), ",".join(map(str, ids))]
        command += [word for option in options.items() if option[1] for word in option]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(f"llama.cpp did not run {gguf}:\n{done.stderr[-1000:]}")
        return np.fromfile(out, np.float32).reshape(len(ids), -1)
