"""Which steps an array of a dump may be, by llama.cpp's name for it or by that of a module of transformers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ggufscope.arch.registry import hparams_of
from ggufscope.arch.transforms import MisfitError
from ggufscope.forward.ops.pointwise import Activation, ClampedSwiglu, Norm
from ggufscope.forward.ops.products import Embed, ExpertLinear, Linear
from ggufscope.forward.plan import LOGITS, Plan, Step
from ggufscope.forward.weights import Weights, by_gguf_name, in_memory
from ggufscope.quants.block import Array

# llama.cpp gives some names to one tensor after another, and not the same ones in each architecture.
_ALSO = {
    "embd": "embd inp_scaled",
    "inp_embd": "embd inp_scaled",
    "Qcur": "Qcur Qcur_clamped Qcur_normed Qcur_pos Qcur_attn_temp_scaled",
    "Kcur": "Kcur Kcur_clamped Kcur_normed Kcur_pos",
    "Vcur": "Vcur Vcur_clamped Vcur_normed",
    "k_pe": "k_pe k_pe_pos",
    "attn_out": "attn_out ffn_inp",
    "attn_post_norm": "attn_post_norm ffn_norm",
    "sa_out": "ffn_inp",
    "attn_residual": "ffn_inp",
    "ffn_down": "ffn_down ffn_out",
    "ffn_out": "ffn_out ffn_moe_out l_out",
    "ffn_moe_out": "ffn_moe_out ffn_out",
    "logits": LOGITS,
}
_FINISHED = ("_scaled", "_norm", "_softmax", "_biased", "_b")  # endings under which llama.cpp finishes a step
_ACTIVATED = re.compile(r"(ffn(?:_moe)?)_(?:swiglu|geglu|reglu|gate_par|silu|gelu|relu|sqr\(relu\))(?:_\w+)?")
_STEP = re.compile(r"(.+?)(?:-([0-9]{1,9}))?")
_MODULE = re.compile(r"(?:.*\.)?(?:layers?|h|blocks)\.([0-9]{1,9})(?:\.(.+))?")
# Modules without weights of their own. Some add the residual themselves.
_BLOCKS = {
    "": "l_out",
    "self_attn|attn|attention|self_attention|linear_attn|mamba|conv": "attn_out ffn_inp",
    "mlp|feed_forward|ffn|block_sparse_moe": "ffn_down ffn_moe_out ffn_out l_out",
}
ACTIVATION = re.compile(r"(?:mlp|feed_forward)\.(?:act_fn|act|activation_fn|gelu_impl)")


@dataclass(frozen=True)
class Claim:
    entry: str
    step: Step
    width: int  # of the array
    columns: Array | None = None  # those that are the step's, in its order
    lacks_up: bool = False  # it is a gate's activation, before the product


def _steps(plan: Plan, roles: str, layer: str | None) -> list[Step]:
    names = (role if layer is None else f"{role}-{int(layer)}" for role in roles.split())
    return [plan.steps[name] for name in names if name in plan.steps]


def _activation(plan: Plan, prefix: str, layer: str) -> list[Step]:
    """Under any activation's name, since the other side may have another."""
    steps = (step for step in plan.steps.values() if step.layer == int(layer))
    found = (step for step in steps if isinstance(step.op, Activation | ClampedSwiglu))
    return [step for step in found if (own := _ACTIVATED.fullmatch(step.role)) and own[1] == prefix]


def _by_step_name(plan: Plan, names: Collection[str]) -> Iterator[tuple[str, list[Step]]]:
    for name in names:
        role, layer = match.groups() if (match := _STEP.fullmatch(name)) else ("", None)
        if name not in plan.steps:
            role = re.sub(f"({'|'.join(_FINISHED)})$", "", role) if role.startswith("ffn_") else role
        own = role if layer is None else f"{role}-{layer}"
        finished = (own.replace("-", f"{ending}-") for ending in _FINISHED if role.startswith("ffn_"))
        if name != next((each for each in finished if each in names and each not in plan.steps), name):
            continue
        steps = _steps(plan, _ALSO.get(role, role), layer)
        if not steps and layer and (activated := _ACTIVATED.fullmatch(role)):
            is_ungated = re.fullmatch(r"ffn(_moe)?_(silu|gelu\w*|relu|sqr.*)", role)
            steps = [
                step for step in _activation(plan, activated[1], layer) if (len(step.inputs) == 1) == bool(is_ungated)
            ]
        yield name, [step for step in steps if step.name in (name, own) or step.name not in names]


def _users(plan: Plan) -> dict[str, list[Step]]:
    """By a weight's name: the steps whose result its module gives."""
    found = defaultdict(list)
    for step in plan.steps.values():
        if isinstance(step.op, Embed):
            found[step.op.table.name].append(step)
        elif isinstance(step.op, Linear | Norm) and step.op.weight and not isinstance(step.op, ExpertLinear):
            found["output.weight" if step in plan.head[1:] else step.op.weight.name].append(step)
    return found


class Modules:
    """A module's outputs get what the converter does to its bias, which puts them in the GGUF's order."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._hparams, self._users = plan, hparams_of(plan.model), _users(plan)

    def tensors_of(self, names: Collection[str]) -> dict[str, str]:
        """By module: GGUF's name for its weight."""
        params = (in_memory(f"{name}.weight", np.zeros(1)).stored for name in names if "experts." not in name)
        named = by_gguf_name(self._hparams, params)[0]
        return {param.key.removesuffix(".weight"): name for name, param in named.items() if "ffn_gate_inp" not in name}

    async def claims(self, module: str, tensor: str, width: int) -> list[Claim]:
        places = in_memory(f"{module}.bias", np.arange(width)).stored
        try:
            parts = Weights(self._hparams, {tensor.replace(".weight", ".bias"): places}, converts=True)
            for split in self._plan.splits:
                if f"{split.whole}.bias" in parts.by_name and width == sum(split.parts.values()):
                    parts.split(split)
        except MisfitError:
            return []
        found = []
        for name, part in parts.by_name.items():
            for step in self._users.get(name.replace(".bias", ".weight"), ()):
                if isinstance(step.op, Linear) and step not in self._plan.head:
                    columns, picked = (await part.array()).astype(np.intp), step.op.weight.picked
                    if picked is None or picked.max() < len(columns):
                        found.append(Claim(module, step, width, columns if picked is None else columns[picked]))
                else:
                    scaled = _steps(self._plan, "inp_scaled", None) if step.role == "embd" else []
                    found += [Claim(module, each, each.width) for each in (step, *scaled)]
        return found


def claims_by_name(plan: Plan, names: Collection[str]) -> Iterator[list[Claim]]:
    """For each array, the steps that it may be. Names of steps come first."""
    for name, steps in sorted(_by_step_name(plan, names), key=lambda found: found[0] not in plan.steps):
        yield [Claim(name, step, step.width) for step in steps]


def claims_of_blocks(plan: Plan, names: Collection[str]) -> Iterator[list[Claim]]:
    for name in names:
        layer, part = match.groups("") if (match := _MODULE.fullmatch(name)) else ("", None)
        if part is not None and ACTIVATION.fullmatch(part):
            steps = _activation(plan, "ffn", layer)
            yield [Claim(name, step, step.width, lacks_up=len(step.inputs) > 1) for step in steps]
        for pattern, roles in _BLOCKS.items() if part is not None else ():
            if re.fullmatch(pattern, part or ""):
                yield [Claim(name, step, step.width) for step in _steps(plan, roles, layer)]
