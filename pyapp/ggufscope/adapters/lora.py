"""A LoRA's pairs of matrices, and the product B·A of each, laid out as the weights that it is added to."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ggufscope.model import Model, Tensor
from ggufscope.text import shape_text
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.parameters import matrix_of
from ggufscope.weights.views import Computed, Product, Repeated, Reshaped, Transposed

# llama.cpp's and MLX's names, PEFT's, and those of image models.
_HALF = re.compile(r"(.+)([._]lora[._]?(?:embedding_)?)(a|A|down|b|B|up)((?:\.\w+){0,2})")
_SECOND_HALF = {"a": "b", "A": "B", "down": "up"}

# With the shapes of A and B.
Layout = Literal[
    "linear",  # (rank, input), (output, rank); llama.cpp puts an axis of experts before both
    "kernel",  # (rank, input, *kernel), (output, rank, 1...)
    "PEFT embedding",  # (rank, tokens), (width, rank)
    "llama.cpp embedding",  # (tokens, rank), (width, rank)
    "MLX",  # (input, rank), (rank, output)
]


@dataclass(frozen=True)
class LoraPair:
    name: str
    module: str  # the same, unless the file holds several adapters for it
    a: Tensor
    b: Tensor
    layout: Layout
    between: Tensor | None  # AdaLoRA's and KaSA's diagonal, or the core of a Tucker decomposition

    @property
    def rank(self) -> int:
        if self.layout in ("llama.cpp embedding", "MLX"):
            return self.a.cols
        return self.a.shape[0 if self.layout == "kernel" else -2]

    @property
    def has_peft_names(self) -> bool:
        return self.a.name.startswith((".lora_A", ".lora_embedding_A"), len(self.module))


@dataclass(frozen=True)
class Change:
    matrix: Matrix
    axes: str = ""


def _half(name: str) -> re.Match[str] | None:
    return _HALF.fullmatch(name) if len(name) < 1024 else None


def is_half(name: str) -> bool:
    return bool(_half(name))


def other_half(name: str) -> str | None:
    """The name of a half's partner."""
    if not (match := _half(name)):
        return None
    module, infix, half, ending = match.groups()
    partners = _SECOND_HALF | {second: first for first, second in _SECOND_HALF.items()}
    return f"{module}{infix}{partners[half]}{ending}"


def _layout(model: Model, a: Tensor) -> Layout:
    if a.name.endswith("token_embd.weight.lora_a"):
        return "llama.cpp embedding"
    if ".lora_embedding_A" in a.name:
        return "PEFT embedding"
    if len(a.shape) > (3 if a.name.endswith(".lora_a") else 2):
        return "kernel"
    return "MLX" if model.format == "safetensors" and a.name.endswith(".lora_a") and len(a.shape) == 2 else "linear"


def pairs_of(model: Model) -> list[LoraPair]:
    pairs: dict[str, LoraPair] = {}
    for key, a in model.tensors.items():
        if not (match := _half(key)) or match[3] not in _SECOND_HALF:
            continue
        module, infix, half, ending = match.groups()
        b = model.tensors.get(f"{module}{infix}{_SECOND_HALF[half]}{ending}")
        if b and min(len(a.shape), len(b.shape)) > 1:
            middles = (f"{module}{infix}{word}{end}" for word in ("E", "diag", "mid") for end in (ending, ""))
            between = next((model.tensors[each] for each in middles if each in model.tensors), None)
            name = key if module in pairs else module
            pairs[name] = LoraPair(name, module, a, b, _layout(model, a), between)
    return list(pairs.values())


def _by_expert(a: Matrix, b: Matrix, experts: int) -> tuple[Matrix, Matrix]:
    """PEFT stores A as (experts × rank, input), and B as (output, rank × experts)."""
    rank = a.rows // experts
    turned = Transposed(Reshaped(b, (b.rows * rank, experts)))
    return Reshaped(a, (experts, rank, a.cols)), Reshaped(turned, (experts, b.rows, rank))


def change_of(model: Model, pair: LoraPair, scale: float, experts: int = 1, *, transposed: bool = False) -> Change:
    """`experts` is how many PEFT has packed into the pair, and `transposed` is its `fan_in_fan_out`."""
    a, b = matrix_of(model, pair.a), matrix_of(model, pair.b)
    between = pair.between and matrix_of(model, pair.between)
    if unread := next((each for each in (a, b, between) if isinstance(each, Unreadable)), None):
        return Change(Unreadable((), unread.reason))
    if not (a.size and b.size):
        return Change(Unreadable((), f"The halves of {pair.name} hold no values."))
    axes = "output × input"
    if pair.layout == "kernel":
        a, b = (Reshaped(half, (half.shape[0], half.size // half.shape[0])) for half in (a, b))
        axes = "output × (input × kernel)"
    elif pair.layout == "llama.cpp embedding":
        a = Transposed(a)
    elif pair.layout == "MLX":
        a, b = Transposed(a), Transposed(b)
    if b.shape[:-2] != a.shape[:-2] or b.cols != a.slice_rows:
        shapes = f"{shape_text(pair.b.shape)} and {shape_text(pair.a.shape)}"
        return Change(Unreadable((), f"The halves of {pair.name} cannot be multiplied: they are {shapes}."))
    if between and (between.size != b.cols or len(b.shape) > 2):
        return Change(Unreadable((), f"{pair.name} has a third factor that is not a diagonal, which is not read."))
    if between:
        b = Computed(np.multiply, b, Repeated(Reshaped(between, (1, b.cols)), b.shape, (b.rows, 1)))
    if experts > 1:
        a, b = _by_expert(a, b, experts)
    if pair.layout.endswith("embedding"):
        return Change(Product(Transposed(a), Transposed(b), scale), "token × dimension")
    if transposed and pair.layout == "linear" and len(a.shape) == 2:
        return Change(Product(Transposed(a), Transposed(b), scale), "input × output")
    return Change(Product(b, a, scale), "expert × " * (len(a.shape) > 2) + axes)
