"""A LoRA adapter as a whole: the change to each target, and what it does beyond those."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.adapters import lora
from ggufscope.adapters.lora import Change, LoraPair
from ggufscope.adapters.lora_scaling import Scaling, has_own_alpha, scalings_of
from ggufscope.adapters.peft_config import setting
from ggufscope.compare.verdict import reading_place
from ggufscope.model import Model
from ggufscope.text import some
from ggufscope.weights.matrix import Unreadable

_DORA = re.compile(r"\.(lora_magnitude_vector|dora_scale|m$)")
_CHANGE_THE_BASE = ("pissa", "olora", "corda", "astra", "loftq", "lora_ga")  # values of init_lora_weights
_REMOTE_ALPHAS = 16  # each costs a request
_ALPHA_UNREAD = "Each target has its own alpha, which is downloaded when the target is drawn."


@dataclass(frozen=True)
class Target:
    pair: LoraPair
    scaling: Scaling
    change: Change  # unscaled, if the scale is not known

    @property
    def problem(self) -> str | None:
        return self.change.matrix.reason if isinstance(self.change.matrix, Unreadable) else None


@dataclass(frozen=True)
class Adapter:
    targets: dict[str, Target]
    is_dora: bool
    caveats: list[str]  # each a way in which the targets' changes are not all that it does


def short_name(name: str) -> str:
    return re.sub(r"^(base_model\.|model\.)+", "", name)


def _target(model: Model, pair: LoraPair, scaling: Scaling) -> Target:
    if scaling.experts is None:
        return Target(pair, scaling, Change(Unreadable((), scaling.caveat or "")))
    scale, transposed = 1 if scaling.scale is None else scaling.scale, bool(setting(model, "fan_in_fan_out"))
    return Target(pair, scaling, lora.change_of(model, pair, scale, scaling.experts, transposed=transposed))


def _meaning(model: Model, name: str) -> str:
    """Of a tensor that is in no pair, as a sentence with a place for the names of its like."""
    if lora.is_half(name):
        return "B has a bias, which is scaled and added too: {}." if name.endswith(".bias") else "Half a pair: {}."
    if model.format == "gguf":
        return "llama.cpp ignores the norms: {}." if name.endswith("_norm.weight") else "In no pair: {}."
    if "trainable_tokens_delta" in name:
        return "It replaces the rows of some tokens: {}."
    if not name.startswith("base_model.") or "lora_" in name:
        return "In no pair, and not drawn: {}."
    if name.endswith(".bias"):
        return "It replaces biases of the base model: {}."
    return "It replaces whole tensors of the base model, as saved modules: {}."


def _other_tensors(model: Model, pairs: list[LoraPair]) -> Iterator[str]:
    used = {tensor.name for pair in pairs for tensor in (pair.a, pair.b, pair.between) if tensor}
    used |= {f"{pair.module}.alpha" for pair in pairs}
    by_meaning = defaultdict(list)
    for key in model.tensors:
        if key not in used and not _DORA.search(key):
            by_meaning[_meaning(model, key)].append(short_name(key))
    return (meaning.format(some(names)) for meaning, names in by_meaning.items())


def _variants(model: Model, targets: list[Target]) -> Iterator[str]:
    if (start := str(setting(model, "init_lora_weights")).lower()).startswith(_CHANGE_THE_BASE):
        yield f"It was trained on a base that {start[:40]} had altered, so B·A is not the change from the original."
    if any(key.startswith("adapter_config.kasa_config.") for key in model.metadata):
        yield "KaSA also takes the smallest singular values out of the base weights, which is not drawn."
    if any(target.pair.between and not target.problem for target in targets):
        yield "A trained diagonal lies between B and A, and is multiplied in."
    if any((target.scaling.experts or 1) > 1 for target in targets):
        yield "A model that stores its experts as input × output, such as gpt-oss, gets the transpose for each."
    if setting(model, "alora_invocation_tokens") or model.get("adapter.alora.invocation_tokens"):
        yield "This is an activated LoRA: the change applies only from its invocation tokens on."
    if setting(model, "layer_replication"):
        yield "It also repeats layers of the base model, and numbers them after doing so."
    if any(key.startswith("adapter_config.arrow_config.") for key in model.metadata):
        yield "Arrow routes each token to other adapters, so B·A is not the change."
    if model.get("adapter.lora.use_rslora") is True:
        yield "A llama.cpp that does not know adapter.lora.use_rslora divides alpha by the rank itself."


async def adapter_of(model: Model) -> Adapter:
    pairs = sorted(lora.pairs_of(model), key=lambda pair: reading_place(pair.name))
    own = {pair.name: pair for pair in pairs if has_own_alpha(model, pair)}
    later = {} if model.local or len(own) <= _REMOTE_ALPHAS else own
    scalings = await scalings_of(model, [pair for pair in pairs if pair.name not in later])
    targets = {}
    for pair in pairs:
        targets[pair.name] = _target(model, pair, scalings.get(pair.name) or Scaling(pair.rank, caveat=_ALPHA_UNREAD))
        await jobs.progress("Listing the targets", len(targets), len(pairs))
    is_dora = bool(setting(model, "use_dora")) or any(map(_DORA.search, model.tensors))
    dora = (
        "This is DoRA, so B·A is not the whole change: after adding it, the weights of each output are rescaled to a "
        "trained magnitude. That depends on the base model, and is not drawn."
    )
    caveats = [*[dora] * is_dora, *_variants(model, list(targets.values())), *_other_tensors(model, pairs)]
    return Adapter(targets, is_dora, caveats)


async def with_own_alpha(model: Model, target: Target) -> Target:
    """The target, with its alpha read if `adapter_of` left that for later."""
    if target.scaling.caveat != _ALPHA_UNREAD:
        return target
    return _target(model, target.pair, (await scalings_of(model, [target.pair]))[target.pair.name])
