"""A LoRA or a control vector, as what it adds to a model's weights or to its layers' outputs."""

from dataclasses import dataclass, field

import numpy as np

from ggufscope.adapters.adapter import adapter_of, with_own_alpha
from ggufscope.adapters.control_vector import control_vector_of
from ggufscope.adapters.peft_config import unwrapped
from ggufscope.arch.hparams import HParams
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_name
from ggufscope.errors import Error
from ggufscope.forward.weights import Weight, Weights, by_gguf_name, in_memory
from ggufscope.model import Model
from ggufscope.text import quoted, some
from ggufscope.weights.parameters import Parameter


@dataclass
class AddOns:
    changes: dict[str, Weights] = field(default_factory=dict)  # by the adapter's name
    directions: dict[int, Weight] = field(default_factory=dict)  # by layer


def misfit(name: str, why: str) -> Error:
    return Error(f"{name} cannot be applied: {why[0].lower()}{why[1:].rstrip('.')}.")


async def _changes(lora: Model, base: HParams) -> Weights:
    adapter, is_gguf = await adapter_of(lora), lora.format == "gguf"
    targets = [await with_own_alpha(lora, target) for target in adapter.targets.values()]
    unscaled = (target.scaling.caveat or "its scale is not known" for target in targets if target.scaling.scale is None)
    if why := next(filter(None, (*adapter.caveats, *(target.problem for target in targets), *unscaled)), None):
        raise misfit(lora.name, why)
    if not targets:
        raise misfit(lora.name, "it has no pair of matrices")
    if is_gguf and architecture_name(lora) != base.record.name:
        raise misfit(lora.name, f"it is for {quoted(str(architecture_name(lora)))}, not for {quoted(base.record.name)}")
    params = [
        Parameter(
            (each.pair.module if is_gguf else f"{unwrapped(each.pair.module)}.weight",), each.pair.a, each.change.matrix
        )
        for each in targets
    ]
    named, unnamed = ({param.key: param for param in params}, []) if is_gguf else by_gguf_name(base, params)
    if unnamed:
        raise misfit(lora.name, f"the model has nothing like {some([param.key for param in unnamed])}")
    return Weights(base, named, converts=not is_gguf)


async def add_ons_of(models: list[Model], base: HParams, n_embd: int, n_layer: int) -> AddOns:
    found = AddOns()
    for model in models:
        if kind_of(model) == "adapter":
            found.changes[f"{model.name}{' ' * len(found.changes)}"] = await _changes(model, base)
            continue
        if kind_of(model) != "control vector":
            raise misfit(model.name, "it is neither a LoRA nor a control vector")
        vector = await control_vector_of(model)
        if vector.unread or vector.strays:
            raise misfit(model.name, next(iter(vector.unread.values()), f"{some(vector.strays)} is no direction"))
        if vector.width != n_embd or not all(0 < layer < n_layer for layer in vector.directions):
            own = f"{vector.width:,} values, for layers {min(vector.directions)} to {max(vector.directions)}"
            raise misfit(model.name, f"its directions have {own}. The model takes {n_embd:,}, for 1 to {n_layer - 1}")
        for layer, direction in vector.directions.items():
            earlier = await found.directions[layer].array() if layer in found.directions else np.float32(0)
            found.directions[layer] = in_memory(f"direction.{layer}", direction + earlier)
    return found
