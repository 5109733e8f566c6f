"""Rules about adapters, control vectors and importance matrices: alone, and against the model that they go with."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from math import prod

from ggufscope.arch import key_types
from ggufscope.arch import keys as k
from ggufscope.arch.registry import architecture_name, hparams_of
from ggufscope.arch.shapes import ne_of
from ggufscope.checks.rule import Rules, Subject, error, gguf_base, key_faults, tensors_of, warning
from ggufscope.model import Finding, Model, Tensor
from ggufscope.text import plural, quoted, shape_text, some

rules = Rules[Subject]()

_DIRECTION = re.compile(r"direction\.(\d{1,9})", re.ASCII)
_LORA, _IMATRIX = (".lora_a", ".lora_b"), (".in_sum2", ".counts")
_CONVERT = "Convert it again with convert_lora_to_gguf.py."
_DROPS = "logs an error and runs without the control vector"
_OTHER_BASE = "Use the model that it was made for."


async def _halves(model: Model, suffixes: tuple[str, str]) -> dict[str, dict[str, Tensor]]:
    """By the name of the model's tensor, and then by suffix. A tensor with neither suffix is under ""."""
    found: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    async for tensor in tensors_of(model):
        suffix = next(filter(tensor.name.endswith, suffixes), "")
        found[tensor.name.removesuffix(suffix)][suffix] = tensor
    return found


async def _pairs(model: Model, suffixes: tuple[str, str]) -> list[tuple[str, Tensor, Tensor]]:
    first, second = suffixes
    halves = await _halves(model, suffixes)
    return [(name, both[first], both[second]) for name, both in halves.items() if first in both and second in both]


async def _unpaired(model: Model, suffixes: tuple[str, str]) -> list[str]:
    """The names of the halves that are missing."""
    halves = await _halves(model, suffixes) if model.is_whole else {}
    return [name + end for name, both in halves.items() if "" not in both for end in suffixes if end not in both]


def _is_for_llama_cpp(model: Model) -> bool:
    """Image runtimes keep LoRAs in GGUF too, under other names and without these keys."""
    return model.get("general.type") == "adapter" or any(name.endswith(_LORA) for name in model.tensors)


@rules.rule("adapter-key", ("adapter",))
def adapter_says_what_it_is(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if not _is_for_llama_cpp(model):
        return
    types = key_types.ADAPTER | {
        key: wanted for key, wanted in key_types.ADAPTER_OPTIONAL.items() if key in model.metadata
    }
    yield from key_faults(model, types, f"llama.cpp refuses the adapter. {_CONVERT}")
    for key, wanted in (("general.type", "adapter"), ("adapter.type", "lora")):
        if isinstance(value := model.get(key), str) and value != wanted:
            yield error(f'{key} is {quoted(value)}, and llama.cpp takes only "{wanted}". {_CONVERT}', key=key)


@rules.rule("adapter-tensor", ("adapter",))
async def adapter_holds_pairs(subject: Subject) -> AsyncIterator[Finding]:
    model, refuses = subject.model, f"so llama.cpp refuses the adapter. {_CONVERT}"
    if not _is_for_llama_cpp(model):
        return
    if lacking := await _unpaired(model, _LORA):
        yield error(f"The adapter lacks {some(lacking)}, the other half of a pair, {refuses}")
    if stray := [t.name async for t in tensors_of(model) if not t.name.endswith((*_LORA, "_norm.weight"))]:
        yield error(f"{some(stray)} is neither a lora_a nor a lora_b, {refuses}", tensor=stray[0])
    pairs = [(a, b) for name, a, b in await _pairs(model, _LORA) if not name.endswith("token_embd.weight")]
    if odd := [(a, b) for a, b in pairs if ne_of(a.shape)[1] != ne_of(b.shape)[0]]:
        a, b = odd[0]
        yield error(
            f"{a.name} has rank {ne_of(a.shape)[1]} but {b.name} has rank {ne_of(b.shape)[0]}, {refuses}", tensor=a.name
        )


def _adapted(name: str, a: Tensor, b: Tensor) -> tuple[int, int]:
    """The `ne` of the matrix that a pair changes. An embedding is looked up, so its halves lie the other way."""
    return (
        (ne_of(b.shape)[1], ne_of(a.shape)[1])
        if name.endswith("token_embd.weight")
        else (ne_of(a.shape)[0], ne_of(b.shape)[1])
    )


@rules.rule("adapter-base", ("adapter",))
async def adapter_fits_the_model(subject: Subject) -> AsyncIterator[Finding]:
    if not (base := gguf_base(subject)):
        return
    own, theirs, refuses = (
        architecture_name(subject.model),
        architecture_name(base),
        f"so llama.cpp refuses it. {_OTHER_BASE}",
    )
    if own and theirs and own != theirs:
        message = f"The adapter is for {quoted(own)} but {base.name} is {quoted(theirs)}, {refuses}"
        yield error(message, key="general.architecture")
        return
    pairs = await _pairs(subject.model, _LORA)
    if base.is_whole and (absent := [(name, a) for name, a, _ in pairs if name not in base.tensors]):
        names = some([name for name, _ in absent])
        yield error(f"The adapter changes {names}, which {base.name} lacks, {refuses}", tensor=absent[0][1].name)
    for name, a, b in pairs:
        if (target := base.tensors.get(name)) and ne_of(target.shape)[:2] != _adapted(name, a, b):
            yield error(
                f"The adapter is for a {name} of {shape_text(_adapted(name, a, b)[::-1])}, but that of {base.name} "
                f"is {shape_text(target.shape)}, {refuses}",
                tensor=a.name,
            )
            return


@rules.rule("control-vector", ("control vector",))
async def directions_are_vectors(subject: Subject) -> AsyncIterator[Finding]:
    model, refuses = subject.model, f"so llama.cpp {_DROPS}."
    first, faults = next(iter(model.tensors.values()), None), defaultdict(list)
    if not first and model.is_whole:
        yield error(f"There is no direction in the file, {refuses} Generate it again.")
    async for tensor in tensors_of(model):
        if not (match := _DIRECTION.match(tensor.name)):
            faults["is not named direction.N, after its layer", "Rename or remove it."].append(tensor.name)
        elif int(match[1]) == 0:
            faults["is for layer 0, and directions start at layer 1", "Remove it."].append(tensor.name)
        elif tensor.type != "F32":
            faults["is not F32", "Store it as F32."].append(tensor.name)
        elif tensor.rows != 1:
            faults["is not a vector", "Store one row for each layer."].append(tensor.name)
        elif first and tensor.cols != first.cols:
            faults[f"differs in length from {first.name}", "Generate it again."].append(tensor.name)
    for (problem, advice), names in faults.items():
        yield error(f"{some(names)} {problem}, {refuses} {advice}", tensor=names[0])


@rules.rule("control-vector-base", ("control vector",))
def directions_fit_the_model(subject: Subject) -> Iterator[Finding]:
    model, base, key = subject.model, gguf_base(subject), "controlvector.model_hint"
    if not base or not (first := next(iter(model.tensors.values()), None)):
        return
    hparams, hint = hparams_of(base), model.get(key)
    width, layers = hparams.count(k.N_EMBD), hparams.number(k.N_LAYER) - hparams.number(k.N_NEXTN)
    numbers = {name: int(match[1]) for name in model.tensors if (match := _DIRECTION.match(name))}
    if isinstance(width, int) and first.cols != width:
        yield error(
            f"{first.name} has {first.cols} values but the hidden size of {base.name} is {width}, so llama.cpp "
            f"{_DROPS}. {_OTHER_BASE}",
            tensor=first.name,
        )
    elif layers > 0 and (past := [name for name, number in numbers.items() if number > layers]):
        said = f"{some(past)} is past the {plural(layers, 'layer')} of {base.name}"
        yield error(f"{said}, so llama.cpp {_DROPS}. {_OTHER_BASE}", tensor=past[0])
    elif isinstance(hint, str) and (name := architecture_name(base)) and hint != name:
        said = f"The control vector was made for {quoted(hint)} but {base.name} is {quoted(name)}"
        yield warning(f"{said}. llama.cpp applies it all the same, to no good effect. {_OTHER_BASE}", key=key)


@rules.rule("imatrix-incomplete", ("imatrix",))
async def imatrix_is_complete(subject: Subject) -> AsyncIterator[Finding]:
    model, refuses = subject.model, "llama-quantize refuses the file. Run llama-imatrix again."
    for fault in key_faults(model, key_types.IMATRIX, refuses):
        yield fault
    if model.is_whole and not model.tensors:
        yield error(f"The importance matrix holds no data, so {refuses}")
    if lacking := await _unpaired(model, _IMATRIX):
        yield error(f"The file lacks {some(lacking)}. Sums and counts go in pairs, so {refuses}")
    pairs = await _pairs(model, _IMATRIX)
    if odd := [s.name for _, s, counts in pairs if s.rows != counts.size or {s.type, counts.type} != {"F32"}]:
        yield error(
            f"{some(odd)} must be F32 with one F32 count for each row, or llama-quantize reads wrong numbers. "
            "Run llama-imatrix again.",
            tensor=odd[0],
        )


@rules.rule("imatrix-base", ("imatrix",), ("gguf", "imatrix"))
async def imatrix_fits_the_model(subject: Subject) -> AsyncIterator[Finding]:
    if not (base := gguf_base(subject)):
        return
    pairs = await _pairs(subject.model, _IMATRIX)
    for name, sums, _ in pairs:
        target = base.tensors.get(name)
        if target and name != "token_embd.weight" and sums.size != (needed := target.cols * prod(target.shape[:-2])):
            yield error(
                f"{sums.name} has {sums.size} values but {name} in {base.name} needs {needed}, so llama-quantize "
                f"stops. {_OTHER_BASE}",
                tensor=sums.name,
            )
            return
    if base.is_whole and (absent := [(name, sums) for name, sums, _ in pairs if name not in base.tensors]):
        yield warning(
            f"The importance matrix covers {some([name for name, _ in absent])}, which {base.name} lacks. "
            f"llama-quantize ignores that, but it suggests another model. {_OTHER_BASE}",
            tensor=absent[0][1].name,
        )
