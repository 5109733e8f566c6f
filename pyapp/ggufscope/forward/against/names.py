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
    "kv_cmpr": "kv_cmpr kv_cmpr_normed",
    "k_pe": "k_pe k_pe_pos",
    "attn_out": "attn_out ffn_inp",
    "attn_post_norm": "attn_post_norm ffn_norm",
    "sa_out": "ffn_inp",
    "attn_residual": "ffn_inp",
    "ffn_down": "ffn_down ffn_out",
    "ffn_out": "ffn_out ffn_moe_out l_out",
    "ffn_moe_out": "ffn_moe_out ffn_latent_up ffn_out",
    "logits": LOGITS,
}
# And it may show one step in several forms, of which one has to fit.
_FORMS = {
    r"^(ffn_\w+?)_(scaled|norm|softmax|biased|b)$": r"\1",
    "^ffn_moe_probs$": "ffn_moe_logits",
    r"^\w+_block_out$": "l_out",
}
_ACTIVATED = re.compile(r"(ffn(?:_moe)?)_(?:swiglu|geglu|reglu|gate_par|silu|gelu|relu|sqr\(relu\))(?:_\w+)?")
_STEP = re.compile(r"(\S+?)(?:-([0-9]{1,9}))?")
_MODULE = re.compile(r"(?:.*\.)?(?:layers?|h|blocks)\.([0-9]{1,9})(?:\.(.+))?")
# Modules without weights of their own. Some add the residual themselves.
_BLOCKS = {
    "": "l_out",
    "self_attn|attn|attention|self_attention|linear_attn|mamba|conv": "attn_out ffn_inp",
    "mlp|feed_forward|ffn|block_sparse_moe": "ffn_down ffn_moe_out ffn_out l_out",
}
_GIVES_MORE = re.compile("ffn_gate_inp|ssm_norm")  # than its weight's step: these modules also choose or gate
_ACTIVATION = re.compile(r"(?:mlp|feed_forward)\.(?:act_fn|act|activation_fn|gelu_impl)")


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


def _usual_name(plan: Plan, name: str) -> tuple[str, str | None]:
    """Its role and its layer."""
    role, layer = match.groups() if (match := _STEP.fullmatch(name)) else ("", None)
    for pattern, usual in () if name in plan.steps else _FORMS.items():
        role = re.sub(pattern, usual, role)
    return role, layer


def _may_be(plan: Plan, role: str, layer: str | None) -> list[Step]:
    steps = _steps(plan, _ALSO.get(role, role), layer)
    if steps or not (layer and (activated := _ACTIVATED.fullmatch(role))):
        return steps
    is_gated = "glu" in role or "gate_par" in role
    return [step for step in _activation(plan, activated[1], layer) if (len(step.inputs) > 1) == is_gated]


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
        return {
            param.key.removesuffix(".weight"): name for name, param in named.items() if not _GIVES_MORE.search(name)
        }

    async def _columns(self, module: str, tensor: str, width: int, *, converts: bool) -> dict[str, Array]:
        """By the weight of each part of the tensor."""
        places = in_memory(f"{module}.bias", np.arange(width)).stored
        try:
            parts = Weights(self._hparams, {tensor.replace(".weight", ".bias"): places}, converts=converts)
            for split in self._plan.splits:
                if f"{split.whole}.bias" in parts.by_name and width == sum(split.parts.values()):
                    parts.split(split)
        except MisfitError:
            return {}
        return {name.replace(".bias", ".weight"): await part.array() for name, part in parts.by_name.items()}

    async def claims(self, module: str, tensor: str, width: int) -> list[Claim]:
        parts = await self._columns(module, tensor, width, converts=True)
        if not all(np.isin(columns, np.arange(width)).all() for columns in parts.values()):  # it does more than move
            parts = await self._columns(module, tensor, width, converts=False)
        found = []
        for name, columns in parts.items():
            for step in self._users.get(name, ()):
                if not isinstance(step.op, Linear) or step in self._plan.head:
                    scaled = _steps(self._plan, "inp_scaled inp_norm", None) if step.role == "embd" else []
                    found += [Claim(module, each, each.width) for each in (step, *scaled)]
                elif step.role == "attn_out":  # the converter may reorder its inputs, which is nothing to its bias
                    found.append(Claim(module, step, step.width))
                elif (picked := step.op.weight.picked) is None or picked.max() < len(columns):
                    own = columns if picked is None else columns[picked]
                    found.append(Claim(module, step, width, own.astype(np.intp)))
        return found


def claims_by_name(plan: Plan, names: Collection[str]) -> Iterator[list[Claim]]:
    """Each list is of one result of the other side: its forms, and the steps that it may be. Own names come first."""
    forms = defaultdict(list)
    for name in sorted(names, key=lambda name: name not in plan.steps):
        forms[_usual_name(plan, name)].append(name)
    for (role, layer), entries in forms.items():
        steps = _may_be(plan, role, layer)
        free = [step for step in steps if step.name not in names or step.role in (role, f"{role}_clamped")]
        yield [Claim(name, step, step.width) for step in free for name in entries]


def claims_of_blocks(plan: Plan, names: Collection[str]) -> Iterator[list[Claim]]:
    for name in names:
        layer, part = match.groups("") if (match := _MODULE.fullmatch(name)) else ("", None)
        if part is not None and _ACTIVATION.fullmatch(part):
            steps = _activation(plan, "ffn", layer)
            yield [Claim(name, step, step.width, lacks_up=len(step.inputs) > 1) for step in steps]
        for pattern, roles in _BLOCKS.items() if part is not None else ():
            if re.fullmatch(pattern, part or ""):
                yield [Claim(name, step, step.width) for step in _steps(plan, roles, layer)]
