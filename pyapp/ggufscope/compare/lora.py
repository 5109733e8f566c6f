"""A LoRA adapter's targets, and the change B·A that it makes to each."""

import math
import re
from dataclasses import dataclass

from ggufscope.compare.entries import matrix_of
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.text import shape_text
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.views import Product, Reshaped, Transposed

# llama.cpp's names, PEFT's, and those of image models.
_FIRST_HALF = re.compile(r"(.+)([._]lora[._]?(?:embedding_)?)(a|A|down)((?:\.\w+){0,2})")
_SECOND_HALF = {"a": "b", "A": "B", "down": "up"}


@dataclass(frozen=True)
class Target:
    name: str
    a: Tensor
    b: Tensor

    @property
    def is_lookup(self) -> bool:
        """llama.cpp stores an embedding's A with a row for each token."""
        return self.a.name.endswith("token_embd.weight.lora_a")

    @property
    def is_kernel(self) -> bool:
        return len(self.a.shape) > 3

    @property
    def rank(self) -> int:
        return self.a.cols if self.is_lookup else self.a.shape[0 if self.is_kernel else -2]


def targets_of(model: Model) -> dict[str, Target]:
    targets = {}
    for key, a in model.tensors.items():
        match = _FIRST_HALF.fullmatch(key) if len(key) < 1024 else None
        b = match and model.tensors.get(f"{match[1]}{match[2]}{_SECOND_HALF[match[3]]}{match[4]}")
        if match and b and min(len(a.shape), len(b.shape)) > 1 and a.size and b.size:
            targets[match[1]] = Target(match[1], a, b)
    return targets


async def alpha_of(model: Model, target: Target) -> float | None:
    if (own := model.tensors.get(f"{target.name}.alpha")) and own.size == 1:
        return float((await matrix_of(model, own).values(range(1), range(1)))[0, 0].real)
    prefix = "adapter_config.alpha_pattern."
    patterns = [key for key in model.metadata if key.startswith(prefix) and target.name.endswith(key[len(prefix) :])]
    stated = map(model.get, [*patterns, "adapter.lora.alpha", "adapter_config.lora_alpha"])
    return next((float(value) for value in stated if type(value) in (int, float) and 0 < abs(value) < 1e30), None)


def scale_of(model: Model, target: Target, alpha: float | None) -> float:
    """What B·A is multiplied by. Without an alpha it is 1, as in llama.cpp."""
    divisor = math.sqrt(target.rank) if model.get("adapter_config.use_rslora") is True else target.rank
    return alpha / divisor if alpha else 1.0


def change_of(model: Model, target: Target, scale: float) -> Matrix:
    """What is added to the target's weights."""
    right, left = matrix_of(model, target.a), matrix_of(model, target.b)
    if target.is_lookup:
        left, right = right, Transposed(left)
    elif target.is_kernel:
        left, right = (Reshaped(half, (half.shape[0], half.size // half.shape[0])) for half in (left, right))
    if left.shape[:-2] != right.shape[:-2] or left.cols != right.slice_rows:
        shapes = f"{shape_text(target.b.shape)} and {shape_text(target.a.shape)}"
        raise Error(f"The halves of {target.name} cannot be multiplied: they are {shapes}.")
    return Product(left, right, scale)
