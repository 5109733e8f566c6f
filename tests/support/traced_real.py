"""Models of the Hub, their conversions in float32, and what transformers makes of a prompt.

Run by TORCH_PYTHON, with the folder to write and llama.cpp's source. Writes NAME/, NAME.gguf and NAME.npz.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"]
REPOS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
PROMPT = "The capital of France is Paris, and the capital of Italy is"


def make(folder, repo, source):
    for name in FILES:
        hf_hub_download(repo, name, local_dir=folder)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        np.savez(f"{folder}.npz", input_ids=ids.numpy(), logits=model(ids).logits.numpy())
    with tempfile.TemporaryDirectory() as saved:  # the converter stops at the masks in GPT-2's published file
        shutil.copytree(folder, saved, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
        model.save_pretrained(saved)
        shutil.copy(folder / "config.json", saved)
        converter = [sys.executable, f"{source}/convert_hf_to_gguf.py", saved, "--outtype", "f32"]
        subprocess.run([*converter, "--model-name", folder.name, "--outfile", f"{folder}.gguf"], check=True)


if __name__ == "__main__":
    out, source = sys.argv[1:]
    for name, repo in REPOS.items():
        make(Path(out, name), repo, source)
