"""What a file is for."""

import re
from typing import Literal

from ggufscope.architecture.summary import architecture
from ggufscope.model import Model

Kind = Literal["model", "vocabulary", "projector", "adapter", "imatrix", "control vector", "diffusion", "tensors"]

_STATED: dict[object, Kind] = {
    "adapter": "adapter",
    "imatrix": "imatrix",
    "mmproj": "projector",
    "clip-vision": "projector",
}
# Image and video models, which stable-diffusion.cpp and ComfyUI run. Text diffusion models are llama.cpp's own.
_IMAGE_ARCHITECTURES = re.compile(
    r"flux.*|sd[0-9x].*|aura|hidream|cosmos|ltxv|hyvid|wan|lumina2|qwen_image|z_image|pig|chroma", re.IGNORECASE
)
_IMAGE_TENSORS = re.compile(
    r"diffusion_model\.|(^|\.)(double_blocks|single_blocks|joint_blocks|input_blocks|down_blocks|time_text_embed"
    r"|time_embedding|t_embedder|first_stage_model|adaln_single)\.|(^|\.)(post_)?quant_conv\."
)
_ADAPTER_TENSORS = re.compile(r"[._]lora[._]?(a|b|up|down)([._]|$)", re.IGNORECASE)
_NAMES_LOOKED_AT = 2000


def kind_of(model: Model) -> Kind:
    """A file that says nothing about itself and has no layers is just tensors."""
    stated, name = model.get("general.type"), architecture(model) or ""
    names = [key for key, _ in zip(model.tensors, range(_NAMES_LOOKED_AT), strict=False)]
    if isinstance(stated, str) and stated in _STATED:
        return _STATED[stated]
    if model.format == "gguf" and name in ("clip", "controlvector"):
        return "projector" if name == "clip" else "control vector"
    if names and 2 * len(list(filter(_ADAPTER_TENSORS.search, names))) > len(names):
        return "adapter"
    if names and all(key.endswith((".in_sum2", ".counts")) for key in names):
        return "imatrix"
    is_diffusers = "config._diffusers_version" in model.metadata
    if is_diffusers or _IMAGE_ARCHITECTURES.fullmatch(name) or any(map(_IMAGE_TENSORS.search, names)):
        return "diffusion"
    if not names and "tokenizer.ggml.tokens" in model.metadata and model.is_whole:
        return "vocabulary"
    return "model" if name or not model.is_whole or any(re.search(r"(^|\.)\d+\.", key) for key in names) else "tensors"
