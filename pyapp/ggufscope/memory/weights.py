"""The bytes of the weights, in the groups that llama.cpp places together."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.arch.tensor_names import is_output, is_token_embedding, layer_number
from ggufscope.model import Model, Tensor

# Tables that are only looked up stay with the CPU.
_LOOKED_UP = re.compile(r"(token_embd|position_embd|value_embd|token_types|embed_tokens_per_layer)\.weight$")
_EXPERTS = re.compile(r"\.ffn_(up|down|gate|gate_up)_(ch)?exps|\.experts\.|_moe\.(in|out)put_linear")
_TOWER = re.compile(r"vision|visual|audio|^mtp\.")


@dataclass(frozen=True)
class Weights:
    inputs: int
    layers: list[int]  # without their experts
    experts: list[int]
    output: int  # and whatever else is outside the layers
    tied: int  # the embedding, if a GPU needs its own copy as the output matrix

    @property
    def total(self) -> int:
        return self.inputs + sum(self.layers) + sum(self.experts) + self.output

    def scaled(self, factor: float) -> "Weights":
        inputs, output, tied = (round(size * factor) for size in (self.inputs, self.output, self.tied))
        layers, experts = ([round(size * factor) for size in sizes] for sizes in (self.layers, self.experts))
        return Weights(inputs, layers, experts, output, tied)


async def weights_of(
    model: Model, layer_count: int, loaded: int, *, predicts: bool, sized: Callable[[Tensor], int] | None = None
) -> Weights:
    """Layers after the `loaded` ones are left in the file. A model that `predicts` tokens has an output matrix.

    `sized` gives the bytes of each real matrix, where those are not the stored ones.
    """
    model = model.unpacked if sized else model
    layers, experts = [0] * layer_count, [0] * layer_count
    inputs = output = embedding = 0
    for i, tensor in enumerate(model.tensors.values()):
        name, layer, size = tensor.name, layer_number(tensor.name), sized(tensor) if sized else tensor.bytes
        if layer is not None and layer < layer_count and not _TOWER.search(name):
            if layer < loaded:
                (experts if _EXPERTS.search(name) else layers)[layer] += size
        elif is_token_embedding(name):
            embedding += size
        elif _LOOKED_UP.search(name):
            inputs += size
        else:
            output += size
        await jobs.progress("Adding up the weights", i, len(model.tensors))
    is_tied = predicts and not any(map(is_output, model.tensors))
    return Weights(inputs + embedding, layers, experts, output, embedding * is_tied)
