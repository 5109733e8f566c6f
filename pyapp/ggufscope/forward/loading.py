"""Whether a model can be traced, and its weights as the program that it is meant for would load them."""

import re
from dataclasses import dataclass

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.layers import Layout
from ggufscope.arch.registry import architecture_name, config_of, hparams_of
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.running import NotTraceableError, Running
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.checks import expected
from ggufscope.checks.checkpoint.comparison import compared
from ggufscope.checks.checkpoint.stored import is_for_mlx
from ggufscope.checks.hparam_values import value_faults
from ggufscope.compare.set_aside import SetAside
from ggufscope.forward.weights import Weights, by_gguf_name
from ggufscope.model import Model
from ggufscope.text import quoted, shape_text, some
from ggufscope.weights.parameters import Parameter, named_parameters

_SEE_CHECK = "The checks say more"
# For a quantized cache or quantized inputs, and for heads that give no tokens.
_NO_PART = re.compile(r"\.(input_scale|[kv]_scale)$|^(cls|dense_[23])\.")


@dataclass(frozen=True)
class Loaded:
    settings: Running
    hparams: HParams
    weights: Weights
    notes: list[str]


def settings_of(model: Model) -> Running:
    """Refuses at once what has no forward pass."""
    name, record = architecture_name(model), hparams_of(model).architecture
    if kind_of(model) not in ("model", "tensors"):
        raise NotTraceableError(model, f"it is no whole language model, but of the kind {quoted(kind_of(model))}")
    if not name:
        raise NotTraceableError(model, "it names no architecture, in its keys or in a config.json beside it")
    if not (record and record.forward):
        raise NotTraceableError(model, f"the forward pass of {quoted(name)} is not implemented")
    if model.format != "gguf" and not config_of(model):
        raise NotTraceableError(model, f"how transformers runs {quoted(name)} is not known. Its GGUF can be traced")
    if (config := config_of(model)) and config.is_in_unknown_wrapper:
        raise NotTraceableError(model, f"how {quoted(name)} runs its text model is not known")
    if record.forward.changed_by_mlx and is_for_mlx(model):
        raise NotTraceableError(model, f"what MLX does to the weights of {quoted(name)} is not implemented")
    if not model.is_whole:
        raise NotTraceableError(model, f"some of its files or tensors are missing. {_SEE_CHECK}")
    return Running(model, record, record.forward)


def _why_refused(hparams: HParams, layout: Layout) -> str | None:
    if missing := [hparams.full(key) for key in hparams.required if not hparams.has(key)]:
        return f"it lacks {some(missing)}"
    if not expected.usable_hparams(hparams.model):
        return "a key that sizes its tensors is no whole number"
    if fault := next((each for each in value_faults(hparams) if each.severity == "error"), None):
        return f"{fault.key} has a value that it cannot run with"
    for wanted, tensor in expected.misfits(hparams, layout):
        if tensor is None:
            return f"it lacks {wanted.name}"
        needed = shape_text(wanted.shape_for(tensor))
        return f"{tensor.name} is {shape_text(tensor.shape)}, where the keys call for {needed}"
    known = {each.name for each in expected.expected_tensors(hparams, layout)}
    return (
        f"it has no place for {some(extra)}"
        if (extra := [n for n in hparams.model.tensors if n not in known])
        else None
    )


async def _of_gguf(hparams: HParams, layout: Layout) -> dict[str, Parameter]:
    model = hparams.model
    if why := _why_refused(hparams, layout):
        raise NotTraceableError(model, f"llama.cpp would refuse it, since {why}. {_SEE_CHECK}")
    params = await named_parameters(model)
    return {name: param for name, param in params.items() if (layer_number(name) or 0) < hparams.n_main_layer}


async def _of_checkpoint(hparams: HParams, layout: Layout, n_layer: int, notes: list[str]) -> dict[str, Parameter]:
    model = hparams.model
    found = await compared(model, layout)
    if found.matching and found.matching.absent:
        absent = some([each.name for each in found.matching.absent])
        raise NotTraceableError(model, f"it lacks {absent}, which config.json calls for. {_SEE_CHECK}")
    if found.matching and found.matching.misfits:
        raise NotTraceableError(model, f"the shapes of its tensors disagree with config.json. {_SEE_CHECK}")
    aside, strays = SetAside((hparams, hparams), hparams.record), set(found.strays)
    params = [
        param
        for name, param in (await named_parameters(model)).items()
        if not param.serves and not aside.by_name(name) and (layer_number(name) or 0) < n_layer
    ]
    if ignored := [param.key for param in params if param.key in strays]:
        notes.append(f"transformers ignores {some(ignored)}, and so does the trace.")
    named, unnamed = by_gguf_name(hparams, (param for param in params if param.key not in strays))
    drops = [each.pattern for each in conversion.entries_of(hparams.record, conversion.Drop)]
    unknown = [p.key for p in unnamed if split_layer(p.key)[0] and not any(re.search(each, p.key) for each in drops)]
    if unknown and not found.matching:
        raise NotTraceableError(model, f"what {some(unknown)} does is not known")
    for key, pattern in hparams.record.settings.tensors.items():  # which the converter makes keys of
        named |= {f"blk.{layer_number(p.key)}.{key}": p for p in unnamed if re.search(pattern, p.key)}
    return named | {param.key: param for param in unnamed if param.key in unknown and param.key not in found.others}


def _is_empty_shared(name: str, param: Parameter) -> bool:
    """transformers saves matrices without values for a model without shared experts."""
    return "_shexp." in name and not param.matrix.size


def require_not_plain(settings: Running, names: list[str]) -> None:
    """Of tensors that change a matrix."""
    pattern = "|".join(filter(None, ["^position_embd|^per_layer_token_embd", settings.decoder.plain_products]))
    if settings.is_gguf and (lost := [name for name in names if re.search(pattern, name)]):
        raise settings.refuse(f"llama.cpp would not apply {some(lost)} in the usual way, which is not implemented")


def _as_converted(settings: Running, hparams: HParams) -> HParams:
    """With the keys that the converter derives, and goes by in changing tensors."""
    reading, record = settings.reading, settings.record
    keys = [k.D_INNER] * reading.reads(k.D_INNER)
    if k.ROPE_SECTIONS in record.settings.reads and rope.has_sections(reading):
        keys += [k.ROPE_SECTIONS, k.N_ROT]
    return hparams.suppose({key: settings.value(key) for key in keys})


def _zero_row(settings: Running, weights: Weights, token: int) -> None:
    table = weights.by_name["token_embd.weight"]
    if not (isinstance(token, int) and -table.matrix.rows <= token < table.matrix.rows):
        raise settings.refuse(f"its embedding has no row for the padding token {quoted(str(token))}")
    weights.by_name[table.name] = table.with_zeros_in(token % table.matrix.rows)


async def load(settings: Running, layout: Layout) -> Loaded:
    hparams, notes = hparams_of(model := settings.model), list[str]()
    if settings.is_gguf:
        params = await _of_gguf(hparams, layout)
    else:
        params = await _of_checkpoint(hparams, layout, len(settings.reading.layers), notes)
    params = {
        name: param for name, param in params.items() if not _NO_PART.search(name) and not _is_empty_shared(name, param)
    }
    require_not_plain(settings, [name for name in model.tensors if name.endswith(".scale")])
    if settings.is_gguf and (pattern := settings.decoder.ignored):
        ignored = [name for name in params if re.search(pattern, name)]
        notes += [f"llama.cpp ignores {some(ignored)}, and so does the trace."] if ignored else []
        params = {name: param for name, param in params.items() if name not in ignored}
    if packed := next((param for param in params.values() if param.problem), None):
        raise NotTraceableError(model, f"{packed.key} is packed, and {packed.problem}")
    for param in params.values():
        param.matrix.require(range(param.matrix.rows), range(param.matrix.cols))
    hparams = hparams if settings.is_gguf else _as_converted(settings, hparams)
    weights = Weights(hparams, params, converts=not settings.is_gguf)
    if (token := settings.choice(settings.decoder.zeroed_token)) is not None:
        _zero_row(settings, weights, token)
        notes.append(f"transformers sets the embedding of token {token} to 0 on loading, and so does the trace.")
    return Loaded(settings, hparams, weights, notes)
