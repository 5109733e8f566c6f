"""Rules about a PEFT adapter on its own. An error is what PEFT refuses or fills at random; the rest it leaves out."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from ggufscope.adapters import lora, peft_config
from ggufscope.adapters.lora_scaling import from_config
from ggufscope.adapters.peft_config import PREFIX, Targets, ends_in, is_lora, is_peft, names_in, setting, unwrapped
from ggufscope.arch.kinds import Kind
from ggufscope.arch.tensor_names import is_output, is_token_embedding
from ggufscope.checks.rule import Rules, Subject, error, finding, info, warning
from ggufscope.errors import Error, LimitError
from ggufscope.model import Finding, Model
from ggufscope.text import quoted, shape_text, some

rules = Rules[Subject]()

KINDS: tuple[Kind, ...] = ("adapter", "tensors")  # an empty one may have nothing that says what it is
FORMATS = ("safetensors",)
SAVE = "Save it again with save_pretrained."
_OWN_CONFIG = "Use the adapter_config.json that was saved with these weights."
_STARTS_AT_ZERO = re.compile(r"\.lora_(B|embedding_A)(\.|$)")
_ADAPTER_NAME = re.compile(r"\.lora_(?:embedding_)?[AB]\.(?!weight$|bias$)(\w+)")
# A model that has one of a group has the others. Of other stated targets, PEFT ignores those that a model lacks.
_FOUND_TOGETHER = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"), ("query", "key", "value"))


@rules.rule("adapter-empty", KINDS, FORMATS)
def adapter_holds_tensors(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if is_peft(model) and model.is_whole and not model.tensors:
        yield warning(
            "The adapter is empty: it holds no tensors, so PEFT loads it and changes nothing. That happens when the "
            "LoRA weights are filtered out of the state dict twice, or are saved after a merge. Save it again from "
            "the last training checkpoint."
        )


@rules.rule("adapter-tensor", KINDS, FORMATS)
def matrices_were_gathered(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    may_be_pruned = setting(model, "peft_type") == "ADALORA"

    def is_shard(name: str, shape: tuple[int, ...]) -> bool:
        is_matrix = not name.endswith(".bias") and (lora.is_half(name) or is_output(name) or is_token_embedding(name))
        return (is_matrix and len(shape) < 2) or (0 in shape and not (may_be_pruned and len(shape) == 2))

    tensors = model.tensors.items() if is_peft(model) else ()
    if odd := [name for name, tensor in tensors if is_shard(name, tensor.shape) or "flat_param" in name]:
        first = model.tensors[odd[0]]
        yield error(
            f"{some(odd, 1)} is {'flattened' if first.size else 'empty'}, with the shape {list(first.shape)}, so PEFT "
            "cannot load the adapter. ZeRO-3 and FSDP leave this when the LoRA weights are not gathered from all "
            "devices. Gather them, or rebuild them from the training checkpoint, and save again.",
            tensor=odd[0],
        )


@rules.rule("adapter-tensor", KINDS, FORMATS)
def halves_make_pairs(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if not is_lora(model):
        return
    halves = {name: lora.other_half(name) for name in model.tensors if model.is_whole and not name.endswith(".bias")}
    lacking = {other: name for name, other in halves.items() if other and other not in model.tensors}
    for is_zero in (False, True):
        if names := [name for name in lacking if bool(_STARTS_AT_ZERO.search(name)) == is_zero]:
            effect = "leaves it at zero, so that the pair changes nothing" if is_zero else "fills it at random"
            yield finding(
                "warning" if is_zero else "error",
                f"The adapter lacks {some(names, 2)}, the other half of a pair. PEFT {effect}, and llama.cpp's "
                f"converter stops. {SAVE}",
                tensor=lacking[names[0]],
            )
    for pair in lora.pairs_of(model):
        rank = pair.b.shape[1]  # a convolution in groups has a share of it
        if rank != pair.rank and not (pair.layout == "kernel" and rank and pair.rank % rank == 0):
            yield error(
                f"{pair.a.name} is {shape_text(pair.a.shape)} and {pair.b.name} is {shape_text(pair.b.shape)}. Their "
                f"ranks differ, so PEFT refuses the adapter. {SAVE}",
                tensor=pair.a.name,
            )
            return


@rules.rule("adapter-names", KINDS, FORMATS)
def names_are_those_that_peft_looks_for(subject: Subject) -> Iterator[Finding]:
    model, faults = subject.model, defaultdict(list)
    for name in filter(lora.is_half, model.tensors if is_lora(model) else ()):
        if wrapper := peft_config.WRAPPER.search(name):
            faults[f"holds {wrapper[1]}, from a wrapper around the model"].append(name)
        elif name != PREFIX + unwrapped(name):
            start = name.removesuffix(unwrapped(name))
            faults[f"starts with {quoted(start)} and not {PREFIX}" if start else f"lacks the prefix {PREFIX}"].append(
                name
            )
        elif own := _ADAPTER_NAME.search(name):
            faults[f"holds the adapter's own name, {quoted(own[1])}"].append(name)
    for fault, names in list(faults.items())[:3]:
        said = f"The name of {some(names, 1)} {fault}"
        if fault.endswith('name, "default"'):
            effect = "PEFT takes that only under this name, and llama.cpp's converter does not"
            yield info(f"{said}. {effect}. {SAVE}", tensor=names[0])
        else:
            effect = "so PEFT matches it with no module, and the model runs without it"
            yield warning(f"{said}, {effect}. Rename the tensors, or save the unwrapped model.", tensor=names[0])


@rules.rule("adapter-config", KINDS, FORMATS)
async def ranks_are_those_stated(subject: Subject) -> AsyncIterator[Finding]:
    model = subject.model
    if not is_lora(model) or not peft_config.has_config(model):
        return
    pairs = {pair.name: pair for pair in lora.pairs_of(model) if pair.has_peft_names and pair.a.size}
    try:
        scalings = await from_config(model, list(pairs.values()))
    except Error as unusable:
        yield error(f"{unusable} PEFT cannot load the adapter with that. {_OWN_CONFIG}")
        return
    if odd := [name for name, scaling in scalings.items() if scaling.stated_rank is not None]:
        first = scalings[odd[0]]
        yield error(
            f"adapter_config.json gives {some(list(map(unwrapped, odd)), 1)} another rank than the tensors have, "
            f"{first.stated_rank:g} against {first.rank}, by r and rank_pattern. PEFT refuses the adapter. "
            f"{_OWN_CONFIG}",
            tensor=pairs[odd[0]].a.name,
        )


def _paths(model: Model) -> dict[str, str]:
    """The modules that have a half, each with its name."""
    halves = (name for name in model.tensors if lora.is_half(name))
    return {peft_config.module_path(name.rpartition(".lora_")[0]): name for name in halves}


@rules.rule("adapter-config", KINDS, FORMATS)
def pairs_are_for_stated_targets(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if not is_lora(model):
        return
    paths, parameters = _paths(model), [name.rpartition(".")[0] for name in names_in(model, "target_parameters")]

    def is_implied(path: str) -> bool:
        is_table = is_output(f"{path}.weight") or is_token_embedding(f"{path}.weight")
        is_tied = is_table and setting(model, "ensure_weight_tying")
        return is_tied or any(not module or ends_in(path, module) for module in parameters)

    try:
        with peft_config.in_time():
            targets = Targets(model)
            others = [path for path in paths if targets.are_stated and path not in targets and not is_implied(path)]
    except LimitError as slow:
        yield error(f"{slow} PEFT would hang on it. {_OWN_CONFIG}")
        return
    except Error:
        return  # it is reported with the ranks
    if others:
        yield warning(
            f"The adapter has a pair for {some(others, 2)}, which adapter_config.json does not select with its "
            f"target_modules, so PEFT leaves that out. {_OWN_CONFIG}",
            tensor=paths[others[0]],
        )


@rules.rule("adapter-config", KINDS, FORMATS)
def magnitudes_go_with_dora(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if is_lora(model) and peft_config.has_config(model) and model.is_whole and lora.pairs_of(model):
        stored = next((name for name in model.tensors if ".lora_magnitude_vector" in name), None)
        if bool(stored) != bool(setting(model, "use_dora")):
            said = (
                "has DoRA's magnitudes, but use_dora is false" if stored else "has no magnitudes, but use_dora is true"
            )
            yield warning(f"The adapter {said}, so PEFT applies it otherwise than it was trained. {_OWN_CONFIG}")


def _must_exist(target: str, paths: list[str], absent: list[str]) -> bool:
    """Whether the adapter itself shows that its model has such a module."""
    present, last = {path.rpartition(".")[2] for path in paths}, target.rpartition(".")[2]
    if target in ("k_proj", "v_proj") and {"k_proj", "v_proj"} <= set(absent) and "o_proj" in present:
        return False  # latent attention has only Q and O
    return last in present or any(last in group and present.intersection(group) for group in _FOUND_TOGETHER)


@rules.rule("adapter-empty", KINDS, FORMATS)
def stated_targets_have_tensors(subject: Subject) -> Iterator[Finding]:
    """A checkpoint as base settles this, in the rules about the base."""
    model = subject.model
    if not (is_lora(model) and model.is_whole and model.tensors):
        return
    paths = list(_paths(model))
    if not paths:
        yield warning(f"The adapter holds no LoRA matrix, so PEFT changes none of its targets. {SAVE}")
    if not paths or (subject.base and subject.base.format == "safetensors"):
        return
    endings = {
        ".".join(parts[start:]) for parts in (path.split(".")[-32:] for path in paths) for start in range(len(parts))
    }
    absent = sorted(set(names_in(model, "target_modules")) - endings - set(names_in(model, "modules_to_save")))
    is_narrowed = any(setting(model, name) not in (None, []) for name in ("exclude_modules", "layers_to_transform"))
    if sure := [target for target in absent[:256] if not is_narrowed and _must_exist(target, paths, absent)]:
        said = f"target_modules names {some(sure)}, but the adapter has no tensors for that"
        yield warning(f"{said}, so PEFT leaves it unchanged. {SAVE}", key="adapter_config.target_modules")
    elif absent:
        said = f"target_modules names {some(absent)}, for which the adapter has no tensors"
        yield info(f"{said}. That is right if its model has no such module.", key="adapter_config.target_modules")


@rules.rule("adapter-empty", KINDS, FORMATS)
def saved_modules_are_there(subject: Subject) -> Iterator[Finding]:
    """PEFT itself adds the names of heads that a model may lack, so only a module that is known to exist counts."""
    model, base = subject.model, subject.base
    if not is_peft(model) or not model.is_whole:
        return
    known = list(base.tensors) if base and base.format == "safetensors" else []
    if setting(model, "task_type") == "CAUSAL_LM" and any(".model.layers." in name for name in model.tensors):
        known += ["lm_head.weight", "model.embed_tokens.weight"] * (not known) + ["lm_head.weight"]
    stated = names_in(model, "modules_to_save")[:256]
    lacking = [name for name in stated if not any(f"{name}." in own for own in model.tensors)]
    if lacking := [name for name in lacking if any(f".{name}." in f".{other}" for other in known)]:
        yield error(
            f"modules_to_save names {some(lacking)}, but the adapter has none of that, so PEFT refuses it. {SAVE}",
            key="adapter_config.modules_to_save",
        )
