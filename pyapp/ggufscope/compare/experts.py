"""Experts of two checkpoints that keep them differently: one by one, stacked, or with gate and up fused."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ggufscope.arch import conversion
from ggufscope.arch.record import Architecture
from ggufscope.arch.tensor_names import layer_number, tower_of
from ggufscope.arch.transforms import MisfitError
from ggufscope.compare.assembly import fused, merged, stacked
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.views import Transposed

_ROLES = {"gate": "gate_proj|w1", "up": "up_proj|w3|fc1", "down": "down_proj|w2|fc2", "gate_up": "gate_up_proj"}
_NAMES = "|".join(f"(?P<{role}>{names})" for role, names in _ROLES.items())
_EXPERT = re.compile(rf"\.(?:experts(?P<one>\.\d+)?|switch_mlp)\.(?:{_NAMES})(?:\.weight|[._]bias)?$")

_Place = tuple[str, int | None, bool]  # the tower, the layer, and whether it is a bias


def _role(name: str) -> tuple[_Place, str] | None:
    match = _EXPERT.search(name)
    return match and ((tower_of(name), layer_number(name), name.endswith("bias")), match.lastgroup or "")


def gathering(names: Iterable[str]) -> int:
    """0 with a matrix for each expert, 1 if they are stacked, and 2 if gate and up are fused as well."""
    matches = (_EXPERT.search(name) for name in names if "experts." in name or "switch_mlp." in name)
    return max((1 + bool(match["gate_up"]) for match in matches if match and not match["one"]), default=0)


def _gathered(own: Parameter, parts: list[Parameter], record: Architecture | None) -> Parameter:
    """gpt-oss and Llama 4 keep their fused experts transposed, and gpt-oss lets gate and up alternate."""
    shape, is_bias = own.matrix.shape, own.key.endswith("bias")
    is_turned = own.key.endswith("_proj") and len(shape) == 3 and not parts[0].key.endswith("_proj")
    is_turned = is_turned and conversion.TRANSPOSE_EXPERTS in ((record and record.conversion) or ())
    other = parts[0]
    if parts[1:]:
        alternate = record is not None and record.interleaved.get("ffn_gate_up_exps") == 0
        try:
            other = fused(parts, (shape[0], *shape[:0:-1]) if is_turned else shape, is_bias, alternate=alternate)
        except MisfitError:
            return merged(parts, other.matrix, "fused")
    if is_turned and len(other.matrix.shape) == 3:
        return replace(other, matrix=Transposed(other.matrix), said=(*other.said, "transposed"))
    return other


def partners(
    own: dict[str, Parameter], free: dict[str, Parameter], record: Architecture | None
) -> dict[str, Parameter]:
    """For each of `own` that holds all experts of a layer, those of `free` in its layout."""
    by_role: defaultdict[tuple[_Place, str] | None, list[Parameter]] = defaultdict(list)
    for name, param in free.items():
        by_role[_role(name)].append(param)
    found = {}
    for name, param in own.items():
        if (role := _role(name)) and gathering([name]):
            roles = [role] if role in by_role or role[1] != "gate_up" else [(role[0], "gate"), (role[0], "up")]
            if all(each in by_role for each in roles):
                found[name] = _gathered(param, [stacked(by_role.pop(each)) for each in roles], record)
    return found
