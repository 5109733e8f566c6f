"""Finding a model's record, and the little that we know of architectures without one."""

from ggufscope.arch.checkpoint.config import Config
from ggufscope.arch.converter_classes import class_names, text_class
from ggufscope.arch.families import FAMILIES
from ggufscope.arch.hparams import HParams, config_key
from ggufscope.arch.record import Architecture
from ggufscope.model import Model

ARCHITECTURES = {
    record.name: record for family in FAMILIES for record in vars(family).values() if isinstance(record, Architecture)
}
ARCHITECTURE_BY_CLASS = {name: record.name for record in ARCHITECTURES.values() for name in class_names(record.classes)}

# Model types that normalise after each residual sum, under names that others use for a norm before the block.
POST_NORM = frozenset({"bart", "blenderbot-small", "fsmt", "led", "marian", "mvp", "openai-gpt", "plbart"})


def _plain(model_type: str) -> str:
    return model_type.removesuffix("_text").replace("-", "").replace("_", "")


_TYPES = [(record, own) for record in ARCHITECTURES.values() for own in record.model_types]
_BY_MODEL_TYPE = {_plain(name): record for name, record in ARCHITECTURES.items()}
_BY_MODEL_TYPE |= {_plain(own.name): record for record, own in _TYPES}
MODEL_TYPES = {own.name: (record, own) for record, own in _TYPES if own.defaults}
WRAPPERS = {wrapper: (own.name, ties) for _, own in _TYPES for wrapper, ties in own.wrappers.items()}


def architecture_name(model: Model) -> str | None:
    name = model.get("general.architecture" if model.format == "gguf" else "config.model_type")
    return name if isinstance(name, str) else None


def for_model_type(model_type: object) -> Architecture | None:
    return _BY_MODEL_TYPE.get(_plain(str(model_type)))


def architecture_of(model: Model) -> Architecture | None:
    """Of a checkpoint with several towers, that of its text model."""
    if model.format == "gguf":
        return ARCHITECTURES.get(architecture_name(model) or "")
    if config := config_of(model):
        return config.record
    by_type = for_model_type(model.get(config_key(model, "model_type") or "")) or for_model_type(
        architecture_name(model)
    )
    return by_type or ARCHITECTURES.get(ARCHITECTURE_BY_CLASS.get(text_class(model) or "", ""))


def config_of(model: Model) -> Config | None:
    """None unless it is a checkpoint, and the tensors of its text model's type are declared."""
    outer = architecture_name(model) if model.format == "safetensors" else None
    if not outer:
        return None
    if outer in MODEL_TYPES:
        record, own = MODEL_TYPES[outer]
        return Config(model, outer, record, type=own, section="config")
    usual, ties = WRAPPERS.get(outer, (None, None))
    # Older wrappers keep the text model's fields among their own.
    section = (config_key(model, "model_type", "hidden_size", "num_hidden_layers") or "").rpartition(".")[0]
    named = model.get(f"{section}.model_type")
    name = named if isinstance(named, str) and named in MODEL_TYPES else usual if named in (None, outer) else None
    if not name or (section == "config" and "config.hidden_size" not in model.metadata):
        return None
    record, own = MODEL_TYPES[name]
    return Config(model, outer, record, type=own, section=section, wrapper=outer, wrapper_ties=ties)


def hparams_of(model: Model) -> HParams:
    return config_of(model) or HParams(model, architecture_name(model), architecture_of(model))
