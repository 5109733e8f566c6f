"""Finding the conversion of each encoder of a projector file, and the checkpoint's settings for it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ggufscope.arch.converter_classes import PROJECTORS_BY_CLASS, projector_class
from ggufscope.arch.projectors.conversions import audio, qwen, siglip, vision
from ggufscope.arch.projectors.conversions.record import Conversion
from ggufscope.arch.projectors.conversions.settings import PROCESSOR, Settings
from ggufscope.arch.projectors.registry import Encoder, declared_encoders
from ggufscope.formats.json_values import flatten
from ggufscope.model import Model
from ggufscope.tokenizer.checkpoint.files import read_processor

CONVERSIONS = {
    (record.name, record.modality): record
    for family in (siglip, qwen, vision, audio)
    for record in vars(family).values()
    if isinstance(record, Conversion)
}
_LIFTED = ("media_proc_cfg", "image_processor", "feature_extractor")  # sections that count as the file's top


class Converted(NamedTuple):
    encoder: Encoder
    conversion: Conversion | None


def conversions_of(gguf: Model) -> list[Converted]:
    encoders = declared_encoders(gguf)
    return [Converted(each, CONVERSIONS.get((str(each.type), each.modality))) for each in encoders]


def conversions_for(checkpoint: Model) -> list[Conversion]:
    """Those that the converter picks by the checkpoint's class."""
    types = PROJECTORS_BY_CLASS.get(projector_class(checkpoint) or "", [])
    return [record for record in CONVERSIONS.values() if record.name in types]


async def processor_of(checkpoint: Model) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for fields in await read_processor(checkpoint):
        found |= fields.values
        for section in _LIFTED:
            found |= inner if isinstance(inner := fields.values.get(section), dict) else {}
    return {key: value.plain(1024) for key, value in flatten(found, PROCESSOR)}


def settings_for(conversion: Conversion, checkpoint: Model, processor: Mapping[str, Any]) -> Settings:
    return Settings(checkpoint, processor, conversion.all_sections, conversion.defaults)
