"""What llama.cpp's converter does with quantized weights: `ModelBase.prepare_tensors`, and its overrides.

It repacks NVFP4, keeps FP8 that has one scale, and hands the rest to the reader for `quant_method`, which widens it.
It stops at any member that none of these has taken, since it has no name for that.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ggufscope.arch.converter_classes import TEXT_SECTIONS, text_class
from ggufscope.arch.record import Quantized
from ggufscope.arch.registry import ARCHITECTURE_BY_CLASS, ARCHITECTURES
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.text import plural, quoted
from ggufscope.weights.schemes import compressed_tensors, fp4, scaled
from ggufscope.weights.schemes.config import Quantization, quantization_of
from ggufscope.weights.schemes.registry import NUMBERED
from ggufscope.weights.schemes.scheme import Scheme, either

Outcome = Literal["refused", "wrong", "unknown"]  # "wrong" if it writes wrong weights without complaint

_FP8_SCALES = "weight_scale|weight_scale_inv|scale_inv|qscale_weight"
_INPUT_SCALES = {"input_scale", "activation_scale"}
_CACHE_SCALES = {"k_scale", "v_scale"}
_NVFP4_MEMBERS = {"weight_packed", "weight_scale", "weight_scale_2", "weight_global_scale", "input_global_scale"}
_GPTQ_MEMBERS = {"qweight", "qzeros", "scales", "g_idx"}
_PACKED_MEMBERS = {"weight_packed", "weight_scale", "weight_shape", "weight_zero_point"}
_EVER_TAKEN = {"weight", "qscale_act", *_FP8_SCALES.split("|")}.union(
    _INPUT_SCALES, _CACHE_SCALES, _NVFP4_MEMBERS, _GPTQ_MEMBERS, _PACKED_MEMBERS
)
_PLAIN_FORMATS = ("float-quantized", "int-quantized", "naive-quantized")
_NVFP4_FORMAT = "nvfp4-pack-quantized"

_QUERY_OR_KEY = re.compile(r"\.(q_proj|k_proj|query_key_value)\.weight$")
_NO_SCALE_IN_GGUF = re.compile(r"embed|\.(q_[ab]_proj|kv_a_proj\w*|kv_b_proj|gate|router)\.weight$")


class ObjectionError(Exception):
    """Why the converter would not write the right weights. The message is what it does, as in "takes no AWQ"."""

    def __init__(self, clause: str, outcome: Outcome = "refused", mend: str | None = None) -> None:
        super().__init__(clause)
        self.outcome, self.mend = outcome, mend


def _scheme(tensor: PackedTensor) -> Scheme | None:
    return None if tensor.scheme is None else NUMBERED[tensor.scheme]


@dataclass(frozen=True)
class Converter:
    """As it sees one checkpoint."""

    model: Model
    modelopt: object = None  # hf_quant_config.json

    @cached_property
    def architecture(self) -> str:
        return ARCHITECTURE_BY_CLASS.get(text_class(self.model) or "", "")

    @cached_property
    def quantized(self) -> Quantized:
        return record.quantized if (record := ARCHITECTURES.get(self.architecture)) else Quantized()

    @cached_property
    def config(self) -> Quantization:
        """The text model's replaces the outer one."""
        inner = (f"config.{section}.quantization_config" for section in TEXT_SECTIONS)
        key = next((key for key in inner if self.model.get(f"{key}.quant_method")), "config.quantization_config")
        return Quantization(self.model, key)

    def _from_modelopt(self, section: str, field: str) -> object:
        fields = self.modelopt.get(section) if isinstance(self.modelopt, dict) else None
        return fields.get(field) if isinstance(fields, dict) else None

    @cached_property
    def method(self) -> str:
        return str(self.config.get("quant_method") or str(self._from_modelopt("producer", "name") or "").lower())

    @property
    def flags(self) -> list[str]:
        """Its reader for BitNet fails on lazy tensors."""
        return ["--no-lazy"] * (self.method == "bitnet" and bool(self.model.packed))

    @cached_property
    def groups(self) -> list[str]:
        return [f"config_groups.{group}" for group in self.config.groups]

    def weights(self, field: str) -> Any:
        """A setting of compressed-tensors' first group."""
        return self.config.get(f"{self.groups[0]}.weights.{field}")

    @cached_property
    def repacks_nvfp4(self) -> bool:
        stated = self.config.get("format")
        formats = [self.config.get(f"{group}.format") for group in self.groups] if stated == "mixed-precision" else []
        if _NVFP4_FORMAT in (stated, *formats, self.config.get("moe_quant_format")):
            return True
        algorithm = self.config.get("quant_algo") or self._from_modelopt("quantization", "quant_algo")
        return algorithm in ("NVFP4", "W4A16_NVFP4", "MIXED_PRECISION")

    @cached_property
    def drops_other_scales(self) -> bool:
        """Those of activations and of the cache."""
        is_fp8 = self.method == "compressed-tensors" and self.config.get("format") == "float-quantized"
        return is_fp8 or self.repacks_nvfp4 or self.method.startswith("modelopt")

    def _own_type(self, tensor: PackedTensor) -> str | None:
        kind = self.quantized.own.get(scheme.name) if (scheme := _scheme(tensor)) else None
        is_makers = "scale" in tensor.members if self.quantized.only_own else ".experts." in tensor.name
        return kind if is_makers else None

    def kept_as(self, tensor: Tensor) -> str | None:
        """Its type in the GGUF, unless it becomes plain floats."""
        if not isinstance(tensor, PackedTensor):
            return tensor.type if tensor.type == "F8_E4M3" else None
        if own := self._own_type(tensor):
            return own
        if _scheme(tensor) in (fp4.MODELOPT, compressed_tensors.NVFP4):
            return "NVFP4" if self.repacks_nvfp4 else None
        scale = either(_FP8_SCALES, tensor.members)
        is_kept = scale and tensor.members[scale].size == 1 and not _NO_SCALE_IN_GGUF.search(tensor.name)
        return "F8_E4M3" if is_kept and tensor.stored.type == "F8_E4M3" else None

    def objection(self) -> ObjectionError | None:
        """None if it writes the right weights."""
        rest = [tensor for tensor in self.model.packed.values() if not self._own_type(tensor)]
        is_own_method = self.method == "mxfp4" and fp4.GPT_OSS.name in self.quantized.own
        if not rest and (self.model.packed or is_own_method):
            return None
        if self.quantized.only_own:
            is_quantized = rest or any(each.type.startswith(("F8", "U8")) for each in self.model.tensors.values())
            own = "reads this class's quantized weights in a way of its own, which ggufscope does not follow"
            return ObjectionError(own, "unknown") if is_quantized else None
        try:
            self._check_method()
            for tensor in sorted(rest, key=lambda tensor: bool(tensor.problem)):
                self._check(tensor)
            self._check_names()
        except ObjectionError as found:
            return found
        return None

    def _check_method(self) -> None:
        declared = quantization_of(self.model)
        if declared and declared.method == "mlx" and self.model.packed:
            raise ObjectionError("does not take MLX's quantized weights")
        try:
            if self.method not in _READERS:
                raise ObjectionError(f"does not take the quantization method {quoted(self.method)}")
            if self.method == "compressed-tensors" and not self.repacks_nvfp4:
                _check_compressed(self)
        except ObjectionError as found:
            is_plain = all(each.type in ("F16", "BF16", "F32") for each in self.model.tensors.values())
            if is_plain and self.model.is_whole and not self.model.packed:
                found.mend = "The weights are not packed, so remove quantization_config from config.json."
            raise

    def _check_names(self) -> None:
        """It has none for MLX's stacked experts, nor for scales of the cache outside K's and V's own modules."""
        endings = "kv_scale" if self.drops_other_scales else "kv_scale|k_scale|v_scale"
        unnamed = re.compile(rf"\.self_attn\.({endings})$|\.switch_mlp\.")
        if name := next(filter(unnamed.search, self.model.tensors), None):
            raise ObjectionError(f"has no name for {quoted(name)}")

    def _check(self, tensor: PackedTensor) -> None:
        kept = self.kept_as(tensor)
        if kept == "NVFP4":
            taken = self._repacked(tensor)
        elif kept:
            taken = {*_FP8_SCALES.split("|"), *_INPUT_SCALES, "qscale_act"}
        elif tensor.problem and self.method != "bitnet":
            taken = _EVER_TAKEN if self.method or self.repacks_nvfp4 else {"weight"}
            if tensor.members.keys() <= taken:
                clause = f"may or may not read {quoted(tensor.name)}, which cannot be unpacked: {tensor.problem}"
                raise ObjectionError(clause, "unknown")
        else:
            taken = _READERS[self.method](self, tensor) | (_INPUT_SCALES if self.drops_other_scales else set())
        if left := sorted(tensor.members.keys() - taken - {"weight"} - _CACHE_SCALES):
            why = "" if self.method else ", as config.json gives no quant_method"
            raise ObjectionError(f"has no name for {quoted(tensor.members[left[0]].name)}{why}")

    def _repacked(self, tensor: PackedTensor) -> set[str]:
        if len(tensor.shape) > 2:
            raise ObjectionError("does not take NVFP4 experts that are fused in one tensor")
        if tensor.cols % 64 or tensor.packing.group != 16:
            raise ObjectionError("takes NVFP4 only in groups of 16, and in rows that are a multiple of 64")
        if self.quantized.unordered_nvfp4 and _QUERY_OR_KEY.search(tensor.name):
            raise ObjectionError("leaves this class's Q and K rows in the wrong order when they are NVFP4", "wrong")
        return _NVFP4_MEMBERS | _INPUT_SCALES


def _check_compressed(converter: Converter) -> None:
    stated = str(converter.config.get("format"))
    if len(converter.groups) != 1:
        count = plural(len(converter.groups), "config group")
        raise ObjectionError(f"takes compressed-tensors with one config group, or with NVFP4, and this has {count}")
    strategy = str(converter.weights("strategy"))
    if stated == "pack-quantized":
        strategies = ["group"]
    elif stated in _PLAIN_FORMATS:
        strategies = ["channel", "block", *["tensor"] * (stated == "float-quantized")]
    else:
        raise ObjectionError(f"does not take compressed-tensors' format {quoted(stated)}")
    if strategy not in strategies:
        raise ObjectionError(f"does not take compressed-tensors' {stated} with the strategy {quoted(strategy)}")
    if stated in _PLAIN_FORMATS and converter.weights("group_size") is not None:
        raise ObjectionError(f"does not take compressed-tensors' {stated} with a group_size")


# Each reader gives the members that it takes, beside `weight`.


def _gptq(converter: Converter, tensor: PackedTensor) -> set[str]:
    config = converter.config
    if tensor.packing.bits == 3:
        raise ObjectionError("does not take GPTQ of 3 bits")
    if tensor.packing.bits != config.get("bits"):
        raise ObjectionError("does not take GPTQ whose bits differ by layer")
    if "g_idx" not in tensor.members:
        raise ObjectionError("does not take GPTQ without g_idx tensors")
    is_stated = f"{config.key}.checkpoint_format" in converter.model.metadata
    if bool(tensor.packing.zero_offset) != (not is_stated or config.get("checkpoint_format") == "gptq"):
        right = "gptq" if tensor.packing.zero_offset else "gptq_v2"
        mend = f'Set "checkpoint_format": "{right}" in config.json\'s quantization_config.'
        raise ObjectionError("goes by checkpoint_format alone, so each zero point is off by one", "wrong", mend)
    return _GPTQ_MEMBERS


def _compressed(converter: Converter, tensor: PackedTensor) -> set[str]:
    if _scheme(tensor) is not compressed_tensors.PACKED:
        if converter.repacks_nvfp4 and (_scheme(tensor) is not scaled.FP8 or _is_in_groups(tensor)):
            raise ObjectionError("takes only FP8 by tensor, row or block beside NVFP4")
        return {"weight_scale"}
    if converter.repacks_nvfp4:
        raise ObjectionError("does not take packed integers beside NVFP4")
    if 32 % tensor.packing.bits:
        raise ObjectionError(f"does not take codes of {tensor.packing.bits} bits that run from one word into the next")
    if tensor.cols % (tensor.packing.group or 1) or len(tensor.shape) > 2 or "weight_shape" not in tensor.members:
        raise ObjectionError("takes packed integers only as single matrices of whole groups, with a weight_shape")
    return _PACKED_MEMBERS


def _is_in_groups(tensor: PackedTensor) -> bool:
    return bool(tensor.packing.group) and tensor.packing.group_rows == 1


def _has_blocks(tensor: PackedTensor, scale: str) -> bool:
    """Whether its scales would not broadcast."""
    shape = tensor.members[scale].shape if scale in tensor.members else ()
    return len(shape) == len(tensor.shape) and (shape[-1] > 1 or shape[-2] not in (1, tensor.shape[-2]))


def _fp8(converter: Converter, tensor: PackedTensor) -> set[str]:
    if _scheme(tensor) is fp4.DEEPSEEK:
        raise ObjectionError("takes FP4 beside FP8 only from DeepSeek V4")
    if _has_blocks(tensor, "weight_scale_inv") and not converter.config.get("weight_block_size"):
        raise ObjectionError("takes FP8 by block only with a weight_block_size")
    return {"weight_scale_inv", "scale_inv", "qscale_weight", "qscale_act", "activation_scale"}


def _modelopt(converter: Converter, tensor: PackedTensor) -> set[str]:
    if _has_blocks(tensor, "weight_scale"):
        raise ObjectionError("does not take ModelOpt's FP8 with a weight_scale for each group")
    return {"weight_scale", "weight_scale_inv"}


def _bitnet(converter: Converter, tensor: PackedTensor) -> set[str]:
    if converter.config.get("linear_class") == "autobitlinear":
        raise ObjectionError("divides by the scales of autobitlinear layers, which multiply", "wrong")
    if converter.quantized.makes_ternary:
        raise ObjectionError("makes these ternary weights ternary again, which shrinks them", "wrong")
    return {"weight_scale"}


def _undeclared(converter: Converter, tensor: PackedTensor) -> set[str]:
    return set()


_READERS: dict[str, Callable[[Converter, PackedTensor], set[str]]] = {
    "": _undeclared,
    "gptq": _gptq,
    "compressed-tensors": _compressed,
    **dict.fromkeys(("fp8", "mxfp8", "bsgemm-moe"), _fp8),
    **dict.fromkeys(("modelopt", "modelopt_mixed"), _modelopt),
    "bitnet": _bitnet,
}
