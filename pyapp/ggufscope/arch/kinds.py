"""What a file is for."""

import re
from itertools import islice
from typing import Literal

from ggufscope.arch.registry import architecture_name, config_of
from ggufscope.formats.image_models import makes_images
from ggufscope.model import Model

Kind = Literal["model", "vocabulary", "projector", "adapter", "imatrix", "control vector", "diffusion", "tensors"]

_STATED: dict[object, Kind] = {
    "adapter": "adapter",
    "imatrix": "imatrix",
    "mmproj": "projector",
    "clip-vision": "projector",
}
_ADAPTER_TENSORS = re.compile(r"[._]lora[._]?(embedding_)?(a|b|up|down)([._]|$)", re.IGNORECASE)
_NAMES_LOOKED_AT = 2000


def kind_of(model: Model) -> Kind:
    """A file that says nothing about itself and has no layers is just tensors."""
    stated, name = model.get("general.type"), architecture_name(model) or ""
    names = list(islice(model.tensors, _NAMES_LOOKED_AT))
    if model.format in ("npy", "imatrix"):
        return "imatrix" if model.format == "imatrix" else "tensors"
    if isinstance(stated, str) and stated in _STATED:
        return _STATED[stated]
    if model.format == "gguf" and name in ("clip", "controlvector"):
        return "projector" if name == "clip" else "control vector"
    if "adapter_config.peft_type" in model.metadata:
        return "adapter"
    is_mostly_lora = 2 * len(list(filter(_ADAPTER_TENSORS.search, names))) > len(names)
    # A model may have its adapters built in, or left unmerged.
    holds_model = "token_embd.weight" in model.tensors or (config_of(model) and any("norm" in key for key in names))
    if is_mostly_lora and not holds_model:
        return "adapter"
    if names and all(key.endswith((".in_sum2", ".counts")) for key in names):
        return "imatrix"
    if "config._diffusers_version" in model.metadata or (makes_images(name, names) and not config_of(model)):
        return "diffusion"
    if not names and "tokenizer.ggml.tokens" in model.metadata and model.is_whole:
        return "vocabulary"
    return "model" if name or not model.is_whole or any(re.search(r"(^|\.)\d+\.", key) for key in names) else "tensors"
