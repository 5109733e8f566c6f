"""A checkpoint's tensors by module, and the marks that training leaves on their names and shapes."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ggufscope.checks.rule import tensors_of
from ggufscope.errors import Error
from ggufscope.formats import shards
from ggufscope.model import Model, Tensor
from ggufscope.weights.schemes.config import Quantization, quantization_of
from ggufscope.weights.schemes.registry import scheme_of
from ggufscope.weights.schemes.scheme import Scheme, member_of

SAFETENSORS = ("safetensors",)
FLOATS = ("F64", "F32", "F16", "BF16")
# A piece of a name: what puts it there.
WRAPPERS = {
    "_orig_mod.": "torch.compile",
    "_fsdp_wrapped_module.": "FSDP",
    "_checkpoint_wrapped_module.": "activation checkpointing",
    "_forward_module.": "Lightning",
    "_original_module.": "Lightning",
    "base_layer.": "PEFT",
    "base_model.model.": "PEFT",
    "module.": "DataParallel or DeepSpeed",
}
_WRAPPED = re.compile(
    "|".join(rf"(?<![^.]){re.escape(piece)}" for piece in WRAPPERS if piece != "module.") + r"|^module\."
)
_MATRIX = re.compile(r"((attn|mlp)\.([qkvo]|qkv|up|down|gate|gate_up)_proj|embed_tokens|lm_head)\.weight$")
_NUMBERED = re.compile(r"(.*\.(?:experts|norms|\w+_projections)\.)(0|[1-9]\d{0,8})(\.[^.]+|)$")
_LEGACY = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


@dataclass
class Stored:
    quantization: Quantization | None
    modules: dict[str, dict[str, Tensor]] = field(default_factory=dict)  # each with its members
    numbers: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # by module, with a *
    schemes: dict[str, Scheme] = field(default_factory=dict)  # by module
    wrapped: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # names, by WRAPPERS' piece
    ungathered: list[Tensor] = field(default_factory=list)

    def members(self, name: str) -> dict[str, Tensor]:
        """What stands for the tensor of that name: itself, or the parts of a packed weight."""
        module, member = member_of(name)
        found = self.modules.get(module, {})
        if member == "weight" and (module in self.schemes or (self.quantization and not self.quantization.is_known)):
            return {own: tensor for own, tensor in found.items() if not own.endswith("bias")}
        return {member: found[member]} if member in found else {}

    def numbered(self, name: str) -> list[int]:
        """The numbers that are stored in place of the name's *."""
        return self.numbers.get(member_of(name)[0], [])


_known: WeakKeyDictionary[Model, Stored] = WeakKeyDictionary()


async def stored_in(model: Model) -> Stored:
    if model in _known:
        return _known[model]
    found = Stored(quantization_of(model))
    method = found.quantization.method if found.quantization else None
    async for tensor in tensors_of(model):
        name = tensor.name
        name = next((name[: -len(old)] + new for old, new in _LEGACY.items() if name.endswith(old)), name)
        module, member = member_of(name)
        if module not in found.modules and (match := _NUMBERED.match(module)):
            found.numbers[f"{match[1]}*{match[3]}"].append(int(match[2]))
        members = found.modules.setdefault(module, {})
        members[member] = tensor
        if (member != "weight" or tensor.type not in FLOATS) and member != "bias":
            if scheme := scheme_of(members, method):
                found.schemes[module] = scheme
        elif tensor.shape == (0,) or ((len(tensor.shape) == 1 or not tensor.size) and _MATRIX.search(name)):
            found.ungathered.append(tensor)
        if "flat_param" in member:
            found.ungathered.append(tensor)
        for piece in _WRAPPED.findall(name) if "module." in name or "_mod." in name or "base_" in name else ():
            found.wrapped[piece].append(name)
    _known[model] = found
    return found


def has_own_code(model: Model) -> bool:
    return any(key.startswith("config.auto_map.AutoModel") for key in model.metadata)


def is_for_mlx(model: Model) -> bool:
    return model.get("format") == "mlx" or "config.quantization.bits" in model.metadata


def is_consolidated(model: Model) -> bool:
    """Mistral's own layout, which params.json describes."""
    return model.name.lower().startswith("consolidated")


async def is_beside(model: Model, name: str) -> bool:
    try:
        source = await model.location.folder.open(shards.beside(model.location.path, name))
    except Error:
        return False
    model.side_files.append(source)
    return True
