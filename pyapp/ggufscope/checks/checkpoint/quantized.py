"""Rules that hold what a config.json declares about quantization against what is stored."""

from collections.abc import AsyncIterator
from dataclasses import replace

from ggufscope import jobs
from ggufscope.arch.registry import architecture_name
from ggufscope.arch.tensor_names import role_of, split_layer
from ggufscope.checks.checkpoint.comparison import comparison_of
from ggufscope.checks.checkpoint.matching import PackedMisfit
from ggufscope.checks.checkpoint.stored import FLOATS, SAFETENSORS, Stored, is_beside, is_consolidated, stored_in
from ggufscope.checks.rule import Rules, Subject, error, finding
from ggufscope.model import Finding, Model, Packing
from ggufscope.text import listed, plural, quoted, shape_text, some
from ggufscope.weights.schemes.config import Quantization
from ggufscope.weights.schemes.registry import SCHEMES
from ggufscope.weights.schemes.scheme import Members

rules = Rules[Subject]()

_SIDE_FILES = ("quantize_config.json", "quant_config.json", "hf_quant_config.json")
_BITS, _GROUPS = (4, 8, 2, 3, 5, 6), (128, 64, 32, 16, 256, 0)


def _a_tensor(stored: Stored, module: str) -> str:
    return next(iter(stored.modules[module].values())).name


def _is_only_narrow(members: Members) -> bool:
    """FP8 numbers without a scale are the weights themselves, and loaders widen them."""
    return members.keys() <= {"weight", "bias"} and members["weight"].type.startswith("F8")


async def _undeclared(model: Model, stored: Stored) -> AsyncIterator[Finding]:
    if not (modules := [module for module in stored.schemes if not _is_only_narrow(stored.modules[module])]):
        return
    members = stored.modules[modules[0]]
    schemes = listed(list(dict.fromkeys(scheme.name for scheme in SCHEMES if scheme.is_stored(members))), "or")
    said = f"{some(modules, 1)} are stored as {schemes}, but config.json has no quantization_config"
    for name in _SIDE_FILES:
        if await is_beside(model, name):
            yield finding("info", f"{said}. Only loaders that read {name} can use the checkpoint.")
            return
    yield error(
        f"{said}, so transformers never applies their scales: it gives garbage or refuses the checkpoint. Restore the "
        "quantization_config that the quantizer wrote.",
        tensor=_a_tensor(stored, modules[0]),
    )


async def _by_module(stored: Stored, declared: Quantization) -> AsyncIterator[Finding]:
    """Where the configuration and the tensors disagree on which modules are quantized."""
    roles = {role_of(module) for module in stored.schemes}
    skipped, left = [], []
    for count, (module, members) in enumerate(stored.modules.items()):
        await jobs.progress("Checking the quantization", count, len(stored.modules))
        if module in stored.schemes:
            skipped += [module] if declared.skips(module) else []
        elif "weight" in members and members["weight"].type in FLOATS and split_layer(module)[0]:
            left += [module] if role_of(module) in roles and declared.packs(module) else []
    for modules, said in (
        (skipped, "is quantized, but {} leaves it out, so its stored numbers are taken for weights"),
        (left, "is not quantized, but {} does not leave it out, so loaders look for tensors that are not there"),
    ):
        if modules:
            more = f" So it is with {len(modules) - 1:,} more." * (len(modules) > 1)
            yield error(
                f"{modules[0]} {said.format(f'{declared.name} in config.json')}.{more} Correct its list of modules.",
                tensor=_a_tensor(stored, modules[0]),
            )


@rules.rule("quantization-config", formats=SAFETENSORS)
async def quantization_is_as_declared(subject: Subject) -> AsyncIterator[Finding]:
    model, stored = subject.model, await stored_in(subject.model)
    declared = stored.quantization
    if not architecture_name(model) or not subject.layout.stacks or is_consolidated(model):
        return
    if not declared:
        async for found in _undeclared(model, stored):
            yield found
        return
    is_plain = all(tensor.type in FLOATS for tensor in model.tensors.values())
    if not declared.packs_weights and not (declared.packs_in_an_unknown_way and is_plain):
        return
    said = f"{declared.name} in config.json declares {quoted(declared.method)}"
    if not any(declared.method in scheme.methods for scheme in stored.schemes.values()):
        if module := next(iter(stored.schemes), None):
            yield error(
                f"{said}, but {module} is stored as {stored.schemes[module].name}, so loaders do not find the tensors "
                "that they look for. Restore the config.json that the quantizer wrote.",
                tensor=_a_tensor(stored, module),
            )
        elif model.is_whole and (await comparison_of(subject)).is_whole:
            is_mlx = declared.method == "mlx"  # mlx-lm goes by the tensors
            effect = "Loaders other than mlx-lm may refuse it" if is_mlx else "The model fails when it is loaded or run"
            yield finding(
                "warning" if is_mlx else "error",
                f"{said}, but no weight is stored so, as after merging an adapter or dequantizing. {effect}. Remove "
                f"{declared.name} from config.json.",
            )
        return
    if model.is_whole:
        async for found in _by_module(stored, declared):
            yield found


def _as_stored(misfit: PackedMisfit, members: Members) -> Packing | None:
    own = misfit.settings
    for bits in (own.bits, *_BITS):
        for group in (own.group, *_GROUPS):
            rows = group or 1 if own.group_rows > 1 else 1
            other = replace(own, bits=bits, group=group, group_rows=rows)
            if not any(misfit.scheme.faults(members, misfit.matrix, other)):
                return other
    return None


@rules.rule("packed-shape", formats=SAFETENSORS)
async def packed_tensors_have_their_shapes(subject: Subject) -> AsyncIterator[Finding]:
    matching = (await comparison_of(subject)).matching
    if not matching or not matching.packed_misfits or not (declared := matching.stored.quantization):
        return
    first, modules = matching.packed_misfits[0], {each.module for each in matching.packed_misfits}
    stored = _as_stored(first, matching.stored.modules[first.module])
    mend = f"It is stored with {stored}: correct {declared.name}." if stored else ""
    yield error(
        f"{first.tensor.name} is {shape_text(first.tensor.shape)}, but config.json calls for "
        f"{shape_text([size or 0 for size in first.shape])}: a matrix of {shape_text([s or 0 for s in first.matrix])} "
        f"with {first.settings}, by its {declared.name}. {first.scheme.loader} refuses the checkpoint."
        + f" So it is with {plural(len(modules) - 1, 'more module')}." * (len(modules) > 1)
        + f" {mend or 'Use the config.json that the quantizer wrote.'}",
        tensor=first.tensor.name,
    )
