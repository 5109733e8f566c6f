"""Tokenizer files beside a tiny safetensors file."""

import asyncio
import json
from pathlib import Path

from ggufscope.model import Model
from ggufscope.opening import open_model
from ggufscope.sources.local import LocalFolder
from ggufscope.tokenizer.checkpoint import tokenizer
from ggufscope.tokenizer.checkpoint.files import read_files
from ggufscope.tokenizer.vocabulary import Tokenizer
from tests.support.tiny_models import write_safetensors


def put(folder: Path, files: dict[str, object]) -> Model:
    """Write the files, as JSON unless they are bytes, and open the model beside them."""
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    write_safetensors(folder / "model.safetensors", {"weight": ("F32", [1], bytes(4))})
    return asyncio.run(open_model(LocalFolder(folder), "model.safetensors"))


def load(model: Model) -> Tokenizer:
    return asyncio.run(tokenizer.load(model, asyncio.run(read_files(model))))
