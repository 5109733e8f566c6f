"""Finds a checkpoint's text model, and the architectures that it may become."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ggufscope.arch.converter_classes import TEXT_SECTIONS, text_class
from ggufscope.arch.record import Architecture
from ggufscope.arch.registry import ARCHITECTURE_BY_CLASS, ARCHITECTURES, MODEL_TYPES, architecture_of, config_of
from ggufscope.arch.settings.defaults import defaults_of, text_type_of
from ggufscope.arch.settings.fields import TextConfig
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import UnknownError
from ggufscope.model import Model

_SECTIONS = [f"config.{name}" for name in (*TEXT_SECTIONS, "talker_config", "transformer_layer_config")]


def text_config(checkpoint: Model) -> TextConfig:
    has = (name for name in _SECTIONS if any(key.startswith(f"{name}.") for key in checkpoint.metadata))
    section, declared = next(has, "config"), config_of(checkpoint)
    named = checkpoint.get(f"{section}.model_type") or checkpoint.get("config.model_type")
    name = declared.type.name if declared else text_type_of(str(named))
    shapes = MODEL_TYPES[name][1].defaults if name in MODEL_TYPES else {}
    return TextConfig(checkpoint, section, name, {**shapes, **defaults_of(name)})


def converts_to(checkpoint: Model) -> list[str]:
    """The converter's choice first. Empty if neither the checkpoint's class nor its model type is known."""
    by_class = ARCHITECTURES.get(ARCHITECTURE_BY_CLASS.get(text_class(checkpoint) or "", ""))
    record = by_class or architecture_of(checkpoint)
    if record and record.settings.becomes:
        with suppress(UnknownError):
            return list(Reading(record, None, text_config(checkpoint)).derive(record.settings.becomes))
    return [record.name] if record else []


def record_for(gguf: Model | None, checkpoint: Model) -> Architecture | None:
    """The GGUF's own, or else that of what the checkpoint usually becomes."""
    return (architecture_of(gguf) if gguf else None) or next(map(ARCHITECTURES.get, converts_to(checkpoint)), None)


def reading_of(gguf: Model | None, checkpoint: Model, beside: Mapping[str, Any] | None = None) -> Reading:
    return Reading(record_for(gguf, checkpoint), gguf, text_config(checkpoint), beside)
