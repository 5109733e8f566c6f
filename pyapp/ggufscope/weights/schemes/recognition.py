"""Which of a model's tensors together hold one matrix, and whether its weights can be told from them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.model import Finding, Model, PackedTensor, Packing, Tensor
from ggufscope.text import listed, plural, quoted, shape_text, some
from ggufscope.weights.schemes import scaled
from ggufscope.weights.schemes.config import Quantization, quantization_of
from ggufscope.weights.schemes.reading import outline_of, small_bytes
from ggufscope.weights.schemes.registry import NUMBERED, scheme_of
from ggufscope.weights.schemes.scheme import (
    OTHER_SCALES,
    UNDECLARED,
    Members,
    Scheme,
    SchemeError,
    either,
    member_of,
    type_is,
    width,
)

_FLOATS = ("F16", "BF16", "F32", "F64")
# What holds the codes in schemes that we may not know: HQQ's, AQLM's, ExLlama's, quanto's and Marlin's among them.
_CODES = "qweight|weight_packed|blocks|W_q|codes|q_weight|trellis|weight._data|weight._data._data|B|weight"
_TENSORS_PER_YIELD, _MODULES_PER_YIELD = 1024, 128


@dataclass(frozen=True, eq=False)
class _Form:
    """What all modules of one role, shapes and settings have in common. It is worked out once."""

    members: Members
    declared: Packing | None


async def _modules(model: Model) -> Mapping[str, Members]:
    modules: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for count, (key, tensor) in enumerate(model.tensors.items()):
        module, member = member_of(key)
        if member != "bias":
            modules[module][member] = tensor
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Looking for packed weights", count, len(model.tensors))
    return modules


def _is_packed_in_checkpoint(model: Model, module: str, members: Members) -> bool:
    """FP8 numbers without a scale are the weights themselves."""
    if (name := either(_CODES, members)) is None or (len(members) == 1 and type_is(members, "weight", "F", "BF")):
        return False
    codes = members[name]
    if len(codes.shape) < 2 or (codes.type in _FLOATS and "weight.absmax" not in members):
        return False
    if "config.quantization_config.quant_method" in model.metadata or name in ("qweight", "weight_packed"):
        return True
    return (name == "weight" and (len(members) > 1 or codes.type == "U32")) or bool(members.keys() & {"scales", "zero"})


def _is_scaled_in_gguf(model: Model, module: str, members: Members) -> bool:
    """Gemma 4 keeps trained parameters of its router under the same names, for the router's input and each expert."""
    if not scaled.GGUF.is_stored(members) or len(members["weight"].shape) < 2:
        return False
    has_trained_scales = f"{module.rpartition('.')[0]}.ffn_gate_inp.scale" in model.tensors
    weight = members["weight"]
    is_trained = has_trained_scales and module.endswith(("ffn_gate_inp", "ffn_down_exps"))
    return weight.type in ("NVFP4", "F8_E4M3") or not is_trained


def _method(model: Model, declared: Quantization | None, members: Members) -> str:
    if "comfy_quant" in members or "_quantization_metadata" in model.metadata:
        return "comfyui"
    return declared.method if declared else UNDECLARED


def _scheme(model: Model, members: Members, method: str) -> Scheme:
    if model.format == "gguf":
        return scaled.GGUF
    scheme = scheme_of(members, method)
    if scheme and method in scheme.methods:
        return scheme
    if method:
        raise SchemeError(f"ggufscope does not know this form of {quoted(method)}")
    if scheme:
        raise SchemeError(f"it looks like {scheme.name}, whose settings are in config.json's quantization_config")
    raise SchemeError("ggufscope knows no scheme with these tensors")


async def _decodable(model: Model, form: _Form, method: str) -> PackedTensor:
    members = form.members
    scheme = _scheme(model, members, method)
    how, codes = scheme.packing_for(form.declared), members.get(scheme.codes)
    if not how or (how.group is None and not scheme.packing and not scheme.stating):
        raise SchemeError("config.json does not give its bits and group size")
    if how.bits not in (*scheme.widths, scheme.packing and scheme.packing.bits):
        raise SchemeError(f"config.json gives it {plural(how.bits, 'bit')}, which ggufscope's {scheme.name} lacks")
    if not codes or not codes.size or len(codes.shape) < 2 + (scheme.codes == "blocks"):
        raise SchemeError(f"it has no matrix of codes in {scheme.codes}")
    stating = members.get(scheme.stating)
    if scheme.stating in scheme.settling and not stating:
        raise SchemeError(f"it has no {scheme.stating}")
    shape, how = scheme.unpacked(codes, how, await small_bytes(model, stating) if stating else b"")
    for name, wanted in scheme.faults(members, shape, how):
        if wanted is None:
            raise SchemeError(f"it has no {name}")
        stored, right = shape_text(members[name].shape), shape_text([size or 0 for size in wanted])
        raise SchemeError(f"{members[name].name} is {stored}, where {how} would make it {right}")
    held = [sorted(members.keys() & names.split("|")) for names in scheme.shapes(1, 1, how, members)]
    if rivals := next((names for names in held if names[1:]), None):
        raise SchemeError(f"it has both {rivals[0]} and {rivals[1]}")
    if unknown := members.keys() - {*(names[0] for names in held), *scheme.optional, *OTHER_SCALES}:
        raise SchemeError(f"{scheme.name} does not have {listed(sorted(unknown)[:3], 'or')}")
    if min(shape) < 1:
        raise SchemeError(f"its shape is given as {shape_text(shape)}")
    label = scheme.type.format(bits=how.bits, stored=codes.type, microscaling="NV" if how.group == 16 else "MX")
    shape = (*shape[:-2], *shape[:-3:-1]) if scheme.is_turned else shape
    found = PackedTensor("", label, shape, "", None, 0, members, scheme.codes, NUMBERED.index(scheme), how)
    outline_of(model, found)
    return found


async def _pattern(model: Model, form: _Form, method: str) -> PackedTensor:
    """Without a name or a place."""
    try:
        return await _decodable(model, form, method)
    except SchemeError as error:
        problem = str(error)
    except Error as error:  # a member cannot be read
        if model.is_whole and all(model.bytes_present(each) == each.bytes for each in form.members.values()):
            raise
        problem = str(error).rstrip(".")
    name = either(_CODES, form.members) or ""
    codes, how = form.members[name], form.declared
    if not how or width(codes) <= how.bits:
        how = Packing(width(codes))
    return PackedTensor("", codes.type, codes.shape, "", None, 0, form.members, name, None, how, problem)


def _named(module: str, members: Members, pattern: PackedTensor) -> PackedTensor:
    codes = members[pattern.codes]
    members = {pattern.codes: codes, **members}
    is_bare = not codes.name.startswith(f"{module}.") or pattern.codes == "blocks"
    name = module if is_bare else f"{module}.weight"
    size = sum(member.bytes for member in members.values())
    listed_as = name if module else "weight", pattern.type, pattern.shape, codes.file, codes.offset, size
    return PackedTensor(*listed_as, members, pattern.codes, pattern.scheme, pattern.packing, pattern.problem)


async def packed_tensors(model: Model) -> dict[str, PackedTensor]:
    """Only schemes that keep the shape in a tensor cost a read, once for each role."""
    declared = quantization_of(model)
    forms: dict[object, _Form] = {}
    modules, form_of = await _modules(model), {}
    is_packed = _is_scaled_in_gguf if model.format == "gguf" else _is_packed_in_checkpoint
    for count, (module, members) in enumerate(modules.items()):
        if count % _MODULES_PER_YIELD == 0:
            await jobs.progress("Looking for packed weights", count, len(modules))
        if not is_packed(model, module, members):
            continue
        how = declared.settings(module) if declared else None
        # A text's length varies, and a member that is cut short must not speak for the others.
        shapes = [
            (name, each.type, "quant_state" in name or each.shape, model.bytes_present(each) == each.bytes)
            for name, each in members.items()
        ]
        key = (module.encode(errors="replace").translate(None, b"0123456789"), how, *shapes)
        form_of[module] = forms.get(key) or forms.setdefault(key, _Form(members, how))
    found = await jobs.all_of(_pattern(model, form, _method(model, declared, form.members)) for form in forms.values())
    patterns, packed = dict(zip(forms.values(), found, strict=True)), {}
    for count, (module, form) in enumerate(form_of.items()):
        tensor = _named(module, modules[module], patterns[form])
        if (namesake := model.tensors.get(tensor.name)) is None or namesake in tensor.members.values():
            packed[tensor.name] = tensor
        if count % _MODULES_PER_YIELD == 0:
            await jobs.progress("Looking for packed weights", count, len(form_of))
    return packed


def findings(model: Model) -> Iterator[Finding]:
    if left := [tensor for tensor in model.packed.values() if tensor.problem]:
        first, names = left[0], [tensor.name for tensor in left]
        yield Finding(
            "info",
            "packed-weights",
            f"The weights of {some(names, 1)} cannot be unpacked: {first.problem}. Their shapes and values are those "
            "of the stored numbers, and the count of parameters is an estimate.",
            tensor=first.stored.name,
        )
