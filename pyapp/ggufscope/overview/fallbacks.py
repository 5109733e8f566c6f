"""The label of a quant against what it holds, and the tensors that llama-quantize could not give their type.

A K or IQ type needs rows that are a multiple of 256. Where they are not, it falls back to a type with blocks of 32.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.arch import enums, summary
from ggufscope.arch import keys as k
from ggufscope.arch.registry import hparams_of
from ggufscope.arch.tensor_names import is_output
from ggufscope.model import Model, Tensor
from ggufscope.overview.shares import Portion
from ggufscope.quants import registry
from ggufscope.text import plural, printable, shorten

_LARGE_BLOCK, _SMALL_BLOCK = 256, 32
# The type that it falls back to, by what was wanted.
_FALLBACK = {"IQ.*": "IQ4_NL", "Q[23]_K|TQ.*": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0"}
_WANTED = {"IQ4_NL": "an IQ type", "Q4_0": "Q2_K or Q3_K", "Q5_0": "Q4_K", "Q5_1": "Q5_K", "Q8_0": "Q6_K"}
_MAIN_TYPE = {"IQ2_S": "IQ2_XS", "IQ2_M": "IQ2_S", "IQ3_XS": "IQ3_S", "IQ3_M": "IQ3_S", "MXFP4_MOE": "MXFP4"}
# The standard mixes give these more bits than the main type, so any of the fallbacks may be theirs.
_RAISED = re.compile(r"attn_(v|qkv|output|kv_b)\.|ffn_down|token_embd")
_NEVER_QUANTIZED = re.compile(
    r"_norm\.|gate_inp\.|altup|laurel|per_layer_model_proj|position_embd|token_types|conv|attn_rel_b|patch_"
    r"|time_mix_(first|lerp|decay_w|[wvag][012]\.)"
)
_TENSORS_PER_YIELD = 2048


@dataclass(frozen=True)
class Fallback:
    type: str
    wanted: str
    row_length: int
    tensors: list[str]


def label_of(model: Model) -> str | None:
    if model.format == "safetensors":
        if type(bits := model.get("config.quantization.bits")) is int:
            return f"{bits}-bit"
        keys = ("quantization_config.quant_method", "dtype", "torch_dtype", "text_config.dtype")
        stated = next((value for key in keys if isinstance(value := model.get(f"config.{key}"), str)), None)
        return stated and printable(shorten(stated, 40))
    number = model.get("general.file_type")
    return enums.names_for("general.file_type").get(number, f"file type {number}") if type(number) is int else None


def _block_weights(type_name: str) -> int:
    kind = registry.by_name(type_name)
    return kind.weights if kind else 1


def _main_type(model: Model, types: list[Portion]) -> str | None:
    if label := label_of(model):
        return _MAIN_TYPE.get(label) or re.sub("(?<=_K)_[SML]$", "", label)
    return next((portion.label for portion in types if _block_weights(portion.label) == _LARGE_BLOCK), None)


def _wanted(tensor: Tensor, main: str, eight_experts: bool) -> str | None:
    """What the tensor would have been, if it is a fallback."""
    if len(tensor.shape) < 2 or tensor.cols % _LARGE_BLOCK == 0 or not tensor.name.endswith("weight"):
        return None
    if tensor.type == "F16":
        return main if tensor.cols % _SMALL_BLOCK and not _NEVER_QUANTIZED.search(tensor.name) else None
    if eight_experts and tensor.type == "Q8_0" and re.search(r"attn_[kv]\.", tensor.name):
        return None  # such mixtures get that on purpose
    if tensor.type == main:
        return None
    usual = next((to for pattern, to in _FALLBACK.items() if re.fullmatch(pattern, main)), None)
    if usual and tensor.type == usual:
        return _WANTED[usual] if main.startswith("IQ") else main
    if not usual or tensor.type not in _WANTED or not _RAISED.search(tensor.name):
        return None
    is_raised = registry.DECLARED[tensor.type].block_bytes >= registry.DECLARED[usual].block_bytes
    return _WANTED[tensor.type] if is_raised else None


def _output(model: Model) -> Tensor | None:
    """It has a rule of its own, which picks Q8_0 outright for rows that do not fit."""
    return next((t for t in model.tensors.values() if is_output(t.name)), None) or summary.token_embedding(model)


async def find(model: Model, types: list[Portion]) -> list[Fallback]:
    main = _main_type(model, types)
    if model.format != "gguf" or not main or _block_weights(main) == 1:
        return []
    output, eight_experts = _output(model), hparams_of(model).count(k.N_EXPERT) == 8
    found = defaultdict(list)
    for count, (key, tensor) in enumerate(model.tensors.items()):
        if tensor is not output and (wanted := _wanted(tensor, main, eight_experts)):
            found[tensor.type, wanted, tensor.cols].append(key)
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Looking at types", count, len(model.tensors))
    return sorted((Fallback(*what, keys) for what, keys in found.items()), key=lambda each: -len(each.tensors))


def sentences(model: Model, types: list[Portion], fallbacks: list[Fallback]) -> list[str]:
    parameters = sum(portion.parameters for portion in types)
    if not parameters:
        return []
    label, main = label_of(model), registry.by_name(_main_type(model, types) or "")
    said = [f"It takes {8 * sum(portion.bytes for portion in types) / parameters:.2f} bits per weight."]
    if label and main and model.format == "gguf":
        nominal = f"{8 * main.block_bytes / main.weights:g}"
        said[0] += f" It is labelled {label}" + (
            f", whose main type {main.name} takes {nominal}." if main.weights > 1 else "."
        )
    elif label:
        said[0] += f" It is labelled {label}."
    if fallbacks:
        lengths = sorted({each.row_length for each in fallbacks})
        count = sum(len(each.tensors) for each in fallbacks)
        block = _block_weights(main.name) if main and all(each.type == "F16" for each in fallbacks) else _LARGE_BLOCK
        said.append(
            f"{plural(count, 'tensor')} fell back to another type, because rows of "
            f"{' or '.join(map(str, lengths[:4]))} weights do not fill blocks of {block}."
        )
        if (output := _output(model)) and output.type == "Q8_0" and output.cols % _LARGE_BLOCK:
            said.append(f"For such rows, Q8_0 is also what llama-quantize picks for {printable(output.name)}.")
    return said
