"""Finding a model's record, and the little that we know of architectures without one."""

from ggufscope.arch.converter_classes import ARCHITECTURE_BY_CLASS, text_class
from ggufscope.arch.families import FAMILIES
from ggufscope.arch.hparams import HParams, config_key
from ggufscope.arch.record import Architecture
from ggufscope.model import Model

ARCHITECTURES = {
    record.name: record for family in FAMILIES for record in vars(family).values() if isinstance(record, Architecture)
}

# Model types that normalise after each residual sum, under names that others use for a norm before the block.
POST_NORM = frozenset({"bart", "blenderbot-small", "fsmt", "led", "marian", "mvp", "openai-gpt", "plbart"})


def _plain(model_type: str) -> str:
    return model_type.removesuffix("_text").replace("-", "").replace("_", "")


_BY_MODEL_TYPE = {_plain(name): each for each in ARCHITECTURES.values() for name in (each.name, *each.model_types)}


def architecture_name(model: Model) -> str | None:
    name = model.get("general.architecture" if model.format == "gguf" else "config.model_type")
    return name if isinstance(name, str) else None


def for_model_type(model_type: object) -> Architecture | None:
    return _BY_MODEL_TYPE.get(_plain(str(model_type)))


def architecture_of(model: Model) -> Architecture | None:
    """Of a checkpoint with several towers, that of its text model."""
    if model.format == "gguf":
        return ARCHITECTURES.get(architecture_name(model) or "")
    by_type = for_model_type(model.get(config_key(model, "model_type") or "")) or for_model_type(
        architecture_name(model)
    )
    return by_type or ARCHITECTURES.get(ARCHITECTURE_BY_CLASS.get(text_class(model) or "", ""))


def hparams_of(model: Model) -> HParams:
    return HParams(model, architecture_name(model), architecture_of(model))
