"""Whether llama.cpp converts a checkpoint or a PEFT adapter, what to do if not, and the size of the result."""

import posixpath
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Literal

from ggufscope import safe_json
from ggufscope.arch.converter_classes import PROJECTORS_BY_CLASS, projector_class, text_class
from ggufscope.arch.converter_schemes import Converter, ObjectionError
from ggufscope.arch.registry import ARCHITECTURE_BY_CLASS, architecture_of
from ggufscope.errors import Error
from ggufscope.formats import shards
from ggufscope.formats.base_models import base_models, repo_in
from ggufscope.memory import gaps
from ggufscope.memory.dequantizers import DEQUANTIZERS
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.text import listed, quoted
from ggufscope.weights.schemes.config import quantization_of

_FOR_TEXT = re.compile(r"embed_tokens|embeddings?\.weight$|wte|embed_in|^shared|(^|\.)(layers|h)\.\d+\..*lora_")
_IN_A_LORA = re.compile(r"\.lora_([AB]\.weight|embedding_[AB])|\.base_layer\.weight|_layernorm|\.norm")
_ALWAYS_F32 = re.compile(r"bias$|\.(gate|router|shared_expert_gate|conv1d|conv\.conv)\.weight$")
_BITS = {"NVFP4": 4.5, "MXFP4": 4.25, "F8_E4M3": 8, "Q8_0": 8.5, None: 16}
_BASE_IN_CARD = re.compile(r"^base_model:\s*(?:- *)?[\"']?([^\s\"']+)", re.MULTILINE)
_CARD_BYTES = 2**14
_MODELOPT, _MODELOPT_BYTES = "hf_quant_config.json", 2**24
# mlx-lm gives other models names, or norms, that the converter does not expect.
_SAME_IN_MLX = ("llama", "mistral", "qwen2", "qwen3")
_CONVERTER = "llama.cpp's converter"


@dataclass(frozen=True)
class Conversion:
    """Whether llama.cpp's converter writes the right weights. Its tokenizer and its tensors' names are not judged."""

    converts: Literal["yes", "no", "unknown"]
    reason: str
    advice: str | None = None
    wrong_weights: bool = False  # it runs without complaint all the same
    source: str | None = None  # the Hub repo to convert instead


@dataclass(frozen=True)
class Route:
    """From a checkpoint to a GGUF."""

    conversion: Conversion | None  # None for what is no language model
    dequantizer: tuple[str, str] | None = None  # the packages that it needs, and a Python program
    flags: tuple[str, ...] = ()  # that the converter needs
    sized: Callable[[Tensor], int] | None = None  # a tensor's bytes in the GGUF, if the checkpoint is quantized
    is_size_known: bool = True
    is_widened_first: bool = False  # the sizes are those of its unquantized source


def _converted_bytes(tensor: Tensor, kept: str | None) -> int:
    if isinstance(tensor, PackedTensor) and tensor.problem:
        return tensor.bytes
    if tensor.name.endswith((".k_scale", ".v_scale")):
        return 0
    is_f32 = len(tensor.shape) < 2 or _ALWAYS_F32.search(tensor.name)
    return 4 * tensor.size if is_f32 else int(tensor.size * _BITS[kept]) // 8


async def route_of(model: Model, kind: str) -> Route:
    is_for_text = any(map(_FOR_TEXT.search, model.tensors))
    if model.format != "safetensors" or kind not in ("model", "adapter"):
        return Route(None)
    if kind == "adapter":
        return Route(_of_adapter(model) if is_for_text else None)
    converter = Converter(model, await _modelopt_settings(model))
    objection, of_class = converter.objection(), _of_class(model)
    is_widened_first = objection is not None and objection.outcome != "unknown"
    dequantizer = None
    if not (is_for_text or text_class(model)):
        conversion = None
    elif of_class:
        conversion = of_class
    elif objection:
        dequantizer = _dequantizer(model) if is_widened_first and not objection.mend else None
        conversion = await _objected(model, objection, can_dequantize=bool(dequantizer))
    else:
        conversion = _of_files(model) or Conversion("yes", _taken(converter))
    if not (model.packed or any(tensor.type.startswith("F8") for tensor in model.tensors.values())):
        return Route(conversion)
    is_known = not any(tensor.problem for tensor in model.packed.values())
    return Route(
        conversion,
        dequantizer,
        tuple(converter.flags),
        lambda tensor: _converted_bytes(tensor, None if is_widened_first else converter.kept_as(tensor)),
        is_size_known=is_known and bool(converter.architecture) and (is_widened_first or not objection),
        is_widened_first=is_widened_first and not (objection and objection.mend),
    )


def _of_class(model: Model) -> Conversion | None:
    name = text_class(model)
    if name in ARCHITECTURE_BY_CLASS:
        return None
    if shards.CONFIG in model.wanted:
        reason = f"{_CONVERTER} goes by the class in config.json, and none was found beside the weights."
        return Conversion("unknown", reason, "Open it together with its config.json.")
    if projector_class(model) in PROJECTORS_BY_CLASS:
        reason = f"{_CONVERTER} does not know {quoted(name or '')} as a language model."
        return Conversion("no", reason, "With --mmproj it writes the projector alone.")
    if name and name != model.get("config.model_type"):
        advice = "See whether a newer llama.cpp has it. If the model is a known one under another name, correct "
        reason = f"{_CONVERTER} does not know the class {quoted(name)}."
        return Conversion("no", reason, f'{advice}"architectures" in config.json.')
    reason = f"config.json names no class, and {_CONVERTER} goes by that"
    if (record := architecture_of(model)) and record.cache:
        return Conversion("no", f"{reason}.", 'Add "architectures" to config.json, as in the model that it came from.')
    return Conversion("unknown", f"{reason}, except for a few models that it tells by their files.")


def _of_files(model: Model) -> Conversion | None:
    if gap := gaps.in_files(model):
        return Conversion("unknown", f"{_CONVERTER} takes {text_class(model)}, but needs sound files: {gap.clause}.")
    is_indexed = any(posixpath.basename(source.name) == shards.INDEX for source in model.side_files)
    if is_indexed or all(re.fullmatch(r"model.*\.safetensors", posixpath.basename(name)) for name in model.files):
        return None
    reason = f"{_CONVERTER} reads only model*.safetensors, and without any it writes a GGUF that has no weights."
    return Conversion("unknown", reason, "Rename the file if the folder has no such weights.")


def _taken(converter: Converter) -> str:
    tensors = converter.model.unpacked.tensors.values()
    fates = {(each.type, converter.kept_as(each)) for each in tensors if isinstance(each, PackedTensor)}
    kept = [f"keeps {own}" if own == new else f"makes {new} of {own}" for own, new in sorted(fates, key=str) if new]
    widened = ["its ternary weights"] if converter.method == "bitnet" else sorted(own for own, new in fates if not new)
    steps = [f"takes {text_class(converter.model)}", *kept, *[f"widens {listed(widened)} to 16 bits"] * bool(widened)]
    return f"{_CONVERTER} {listed(steps)}{''.join(f', given {flag}' for flag in converter.flags)}."


async def _objected(model: Model, objection: ObjectionError, *, can_dequantize: bool) -> Conversion:
    if objection.outcome == "unknown":
        return Conversion("unknown", f"{_CONVERTER} {objection}.")
    is_wrong = objection.outcome == "wrong"
    reason = f"{_CONVERTER} {'writes wrong weights without complaint: it ' * is_wrong}{objection}."
    if objection.mend:
        return Conversion("no", reason, objection.mend, is_wrong)
    source, named_by = await _source(model)
    advice = "Convert the unquantized model that it was made from" + f", which {named_by} names as {source}" * bool(
        source
    )
    advice += ". Or dequantize it with the command below, which cannot undo the rounding" * can_dequantize
    return Conversion("no", reason, f"{advice}.", is_wrong, source)


def _dequantizer(model: Model) -> tuple[str, str] | None:
    declared = quantization_of(model)
    if not declared or not declared.is_known or any(tensor.problem for tensor in model.packed.values()):
        return None
    found = DEQUANTIZERS.get(declared.method.partition(" ")[0])
    return None if found and found[0] == "mlx-lm" and model.get("config.model_type") not in _SAME_IN_MLX else found


async def _start_of(model: Model, name: str, most: int) -> bytes:
    """Of a file beside the weights. Empty if there is none."""
    with suppress(Error), closing(await model.location.folder.open(shards.beside(model.location.path, name))) as source:
        return await source.read(0, min(source.size, most))
    return b""


async def _source(model: Model) -> tuple[str | None, str]:
    """With where it is named."""
    card = (await _start_of(model, "README.md", _CARD_BYTES) if model.local else b"").decode(errors="replace")
    if named := next(filter(None, [*base_models(model), *map(repo_in, _BASE_IN_CARD.findall(card))]), None):
        return named, "its card"
    repo = repo_in(model.get("config._name_or_path"))
    return None if repo == model.location.folder.name else repo, shards.CONFIG


async def _modelopt_settings(model: Model) -> object:
    """Older checkpoints declare their quantization only there."""
    with suppress(Error):
        if model.packed and not quantization_of(model):
            return safe_json.loads(await _start_of(model, _MODELOPT, _MODELOPT_BYTES), _MODELOPT)
    return None


def _of_adapter(model: Model) -> Conversion:
    converter = "llama.cpp's LoRA converter"
    merge = "Merge it into its base model with PEFT's merge_and_unload(), and convert that."
    if other := next((name for name in model.tensors if not _IN_A_LORA.search(name)), None):
        reason = f"{converter} takes only PEFT's lora_A and lora_B matrices, and norms: not {quoted(other)}."
        return Conversion("no", reason, merge)
    if "adapter_config.lora_alpha" not in model.metadata:
        return Conversion("unknown", f"{converter} needs the lora_alpha of an adapter_config.json, and none was found.")
    is_set = (key for key in model.metadata if key.startswith("adapter_config.alpha_pattern."))
    if ignored := "use_rslora" if model.get("adapter_config.use_rslora") else any(is_set) and "alpha_pattern":
        reason = f"{converter} ignores {ignored}, so it writes an adapter of the wrong strength without complaint."
        return Conversion("no", reason, merge, wrong_weights=True)
    reason = f"An adapter needs {converter}, which takes these tensors if it knows the class of the base model."
    return Conversion("unknown", reason, "Give --base FOLDER if adapter_config.json does not lead to that model.")
