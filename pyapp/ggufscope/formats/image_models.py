"""Knowing an image or video model, which stable-diffusion.cpp and ComfyUI run. Text diffusion is llama.cpp's own."""

import re
from collections.abc import Iterable
from itertools import islice

_IMAGE_ARCHITECTURES = re.compile(
    r"flux.*|sd[0-9x].*|aura|hidream|cosmos|ltxv|hyvid|wan|lumina2|qwen_image|z_image|pig|chroma", re.IGNORECASE
)
_IMAGE_TENSORS = re.compile(
    r"diffusion_model\.|(^|\.)(double_blocks|single_blocks|joint_blocks|input_blocks|down_blocks|time_text_embed"
    r"|time_embedding|t_embedder|first_stage_model|adaln_single)\.|(^|\.)(post_)?quant_conv\."
)
_NAMES_LOOKED_AT = 2000


def makes_images(architecture_name: str, tensor_names: Iterable[str]) -> bool:
    names = islice(tensor_names, _NAMES_LOOKED_AT)
    return bool(_IMAGE_ARCHITECTURES.fullmatch(architecture_name)) or any(map(_IMAGE_TENSORS.search, names))
