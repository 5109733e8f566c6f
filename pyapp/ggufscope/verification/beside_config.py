"""What a checkpoint says of keys outside config.json: in sentence-transformers' files, and in small tensors."""

import re
from typing import Any

from ggufscope.arch import keys as k
from ggufscope.arch.record import Architecture
from ggufscope.arch.tensor_names import layer_number
from ggufscope.errors import Error, NotFoundError, RefusedError
from ggufscope.formats import shards
from ggufscope.model import Model, Tensor
from ggufscope.weights.parameters import matrix_of

_MOST_VALUES = 2**16  # in the tensors that one key is made from
_POOLINGS = {"mean": 1, "cls": 2, "lasttoken": 3, "last_token": 3}
_SWITCHES = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls", "pooling_mode_lasttoken": "lasttoken"}


async def small_values(model: Model, tensors: list[Tensor]) -> list[Any]:
    if sum(tensor.size for tensor in tensors) > _MOST_VALUES:
        raise Error(f"{tensors[0].name} is far too large.")
    values = []
    for tensor in tensors:
        matrix = matrix_of(model, tensor)
        values += (await matrix.values(range(matrix.rows), range(matrix.cols))).ravel().tolist() if matrix.size else []
    return values


async def _json(checkpoint: Model, name: str) -> Any:
    """None if there is no such file."""
    try:
        source = await checkpoint.location.folder.open(shards.beside(checkpoint.location.path, name))
    except NotFoundError as error:
        if isinstance(error, RefusedError):
            raise
        return None
    return await shards.read_json(source)


async def _pooling_name(checkpoint: Model) -> object:
    modules = await _json(checkpoint, "modules.json")
    for module in modules if isinstance(modules, list) else ():
        if isinstance(module, dict) and str(module.get("type")).endswith("Pooling"):
            if not re.fullmatch(r"\w[\w-]*", folder := str(module.get("path"))):
                raise Error("modules.json names no folder beside it for the pooling.")
            settings = await _json(checkpoint, f"{folder}/config.json")
            if not isinstance(settings, dict):
                raise Error(f"{folder}/config.json is missing, or holds no object.")
            switched = (name for name, is_on in settings.items() if name.startswith("pooling_mode_") and is_on)
            return "+".join(_SWITCHES.get(name, name) for name in switched) or settings.get("pooling_mode")
    settings = await _json(checkpoint, "embedding_config.json")
    return settings.get("pooling") if isinstance(settings, dict) else None


async def read_beside(checkpoint: Model, record: Architecture | None, gaps: list[str]) -> dict[str, Any]:
    """By key. Adds to `gaps` what cannot be read."""
    found: dict[str, Any] = {}
    try:
        if (name := await _pooling_name(checkpoint)) is not None:
            if str(name) not in _POOLINGS:
                raise Error("llama.cpp has none of its kind.")
            found[k.POOLING] = _POOLINGS[str(name)]
    except Error as error:
        gaps.append(f"The checkpoint's pooling was not compared: {error}")
    for key, pattern in record.settings.tensors.items() if record else ():
        tensors = [tensor for name, tensor in checkpoint.tensors.items() if re.search(pattern, name)]
        try:
            values = await small_values(checkpoint, sorted(tensors, key=lambda each: layer_number(each.name) or 0))
        except Error as error:
            gaps.append(f"The tensors that give {key} were not read: {error}")
            continue
        if values:
            found[key] = values[0] if key in k.KEYS and k.KEYS[key].form == "one" else values
    return found
