"""From a file to a Model: its headers, and then the matrices that its tensors hold together."""

from ggufscope.formats.opening import read_model
from ggufscope.model import Model, by_severity
from ggufscope.sources.base import Folder


async def open_model(folder: Folder, path: str) -> Model:
    model = await read_model(folder, path)
    if _may_be_packed(model):
        from ggufscope.weights.schemes import recognition  # most models open sooner without it

        model.packed = await recognition.packed_tensors(model)
        model.findings = by_severity([*model.findings, *recognition.findings(model)])
    return model


def _may_be_packed(model: Model) -> bool:
    if model.format == "gguf":
        return any(name.endswith(".scale") for name in model.tensors)
    types = {tensor.type for tensor in model.tensors.values()}
    return model.format == "safetensors" and not types <= {"F16", "BF16", "F32"}
