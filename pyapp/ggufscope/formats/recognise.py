"""Telling what a file is from its first bytes, whatever it is called."""

import re
from typing import Literal

from ggufscope.errors import NotAModelError
from ggufscope.formats import gguf, imatrix, npy, safetensors
from ggufscope.text import decoded, size_text

Kind = Literal["gguf", "safetensors", "index", "npy", "imatrix"]

_CONVERT = "Convert the original model to GGUF, or download a GGUF of it."
_CHECKPOINT = "ggufscope does not open these, as loading one can run code. Use the model's safetensors or GGUF files."
_UNPACK = "Unpack it and open the model inside."

_JINJA_START = re.compile(r"\{[%{#]")

# What a file that starts so is, and what to do about it.
_SIGNATURES = {
    rb"lmgg|fmgg|tjgg|algg|nsgg|ggml|ggmf|ggjt": (
        f"a GGML file from before GGUF, which llama.cpp no longer reads. {_CONVERT}"
    ),
    rb"(?s)PK\x03\x04.{26,200}data\.pkl": f"a PyTorch checkpoint (a zip of pickles). {_CHECKPOINT}",
    rb"PK\x03\x04|PK\x05\x06": f"a zip archive. {_UNPACK} If it is a PyTorch checkpoint, use safetensors files.",
    rb"\x80[\x02-\x05]": f"a Python pickle, such as an older PyTorch checkpoint. {_CHECKPOINT}",
    rb"(?s)\x1f\x8b|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh|7z\xbc\xaf|Rar!|.{257}ustar": f"a compressed archive. {_UNPACK}",
    rb"\x89HDF": f"an HDF5 file, such as Keras weights. {_CONVERT}",
    rb"MZqFpD": "a llamafile: a program with a model inside. Take the GGUF out with unzip.",
    rb"\x08[\x03-\x0f]\x12": f"an ONNX model, which ggufscope does not read. {_CONVERT}",
    rb"\x00\x05\x16\x07": "the resource file that macOS puts beside a copy. Open the one without ._ in its name.",
    rb"\x89PNG|\xff\xd8\xff|GIF8|%PDF": "a picture or document, not a model. Open a GGUF or safetensors file.",
}


def kind_of(head: bytes) -> Kind | None:
    if head.startswith(gguf.MAGIC):
        return "gguf"
    if safetensors.starts(head):
        return "safetensors"
    if head.startswith(npy.MAGIC):
        return "npy"
    if imatrix.starts(head):
        return "imatrix"
    text = _as_text(head)
    return "index" if text.startswith("{") and '"weight_map"' in text else None


def is_template(name: str, head: bytes) -> bool:
    """Whether a file that is no model holds a chat template."""
    if re.search(r"(?i)\.(jinja2?|j2)$", name):
        return True
    text = _as_text(head)
    return bool(_JINJA_START.match(text)) and "messages" in text


def not_a_model(name: str, head: bytes, size: int) -> NotAModelError:
    return NotAModelError(f"{name} is {_description(head, size)}")


def _as_text(head: bytes) -> str:
    return decoded(head, "", "replace").lstrip()


def _description(head: bytes, size: int) -> str:
    if size == 0:
        return "empty (0 bytes). The download or conversion wrote nothing; run it again."
    if not any(head[:24]):
        return (
            "all zeros where its header should be. That happens when quantizing stops before the header is written, "
            "or a download has only reserved its space. Make or download it again."
        )
    if gguf.MAGIC.startswith(head):
        return f"only the first {size} bytes of a GGUF file. Download it again."
    for signature, description in _SIGNATURES.items():
        if re.match(signature, head):
            return description
    return _text_description(_as_text(head)) or (
        f"not a GGUF or safetensors file: it starts with the bytes {head[:8].hex(' ')}. "
        "If it is one piece of a file that was cut into parts, join them first."
    )


def _text_description(text: str) -> str | None:
    if text.startswith("version https://git-lfs"):
        size = re.search(r"^size (\d{1,20})", text, re.MULTILINE)
        real = f" of {size_text(int(size[1]))}" if size else ""
        return f"a Git LFS pointer: the model{real} was never fetched. Run git lfs pull, or use hf download."
    if re.match(r"(?is)(<!--.*?-->\s*)?<(!doctype html|html|head|body|meta)", text):
        return (
            "an HTML page, not a model: a login, error or /blob/ page took its place. "
            "Download it from the /resolve/ address, or paste its Hub link."
        )
    if _JINJA_START.match(text):
        return "a chat template, not a model. Drop it on its open model in the page, or give it to chat --template."
    if text.startswith("{") and '"schemaVersion"' in text and '"layers"' in text:
        return (
            "an Ollama manifest, apart from the blobs that hold its model. Open it where it lies in the store, "
            "or by its name as ollama:NAME:TAG. In the page, drop the whole .ollama folder."
        )
    if text.startswith(("{", "[")):
        return "a JSON file, not a model. Open it together with the model's safetensors files, or open their folder."
    if start := re.match(r"[^\x00-\x08\x0e-\x1f\ufffd]+\Z", text[:1000]):
        return f'a text file, not a model. It starts: "{start[0].splitlines()[0][:100]}"'
    return None
