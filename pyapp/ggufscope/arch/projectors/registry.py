"""Finding the encoders of a projector file, and the record of each."""

from dataclasses import dataclass
from typing import get_args

from ggufscope.arch.projectors import audio, speech, vision
from ggufscope.arch.projectors.record import Modality, Projector
from ggufscope.model import Model

PROJECTORS = {
    record.name: record
    for family in (vision, audio, speech)
    for record in vars(family).values()
    if isinstance(record, Projector)
}
# Names that have no loader of their own: the type that each stands for, by modality.
ALIASES: dict[str, dict[Modality, Projector]] = {
    "qwen2.5o": {"vision": vision.QWEN25VL, "audio": audio.QWEN2A},
    "gemma3na": {},
}
TYPE_KEY = "clip.projector_type"
FLAGS: dict[Modality, str] = {each: f"clip.has_{each.replace('.', '_')}_encoder" for each in get_args(Modality)}


@dataclass(frozen=True)
class Encoder:
    modality: Modality
    key: str  # that names its type, or should
    type: object
    record: Projector | None  # None unless llama.cpp has that type for this modality


def _record(name: object, modality: Modality) -> Projector | None:
    if not isinstance(name, str):
        return None
    record = ALIASES[name].get(modality) if name in ALIASES else PROJECTORS.get(name)
    return record if record and record.modality == modality else None


def declared_encoders(model: Model) -> list[Encoder]:
    """A file with several gives each a key of its own for its type."""
    found: list[Encoder] = []
    for modality, flag in FLAGS.items():
        if model.get(flag):
            own = f"clip.{modality}.projector_type"
            key = own if not model.get(TYPE_KEY) and own in model.metadata else TYPE_KEY
            found.append(Encoder(modality, key, model.get(key), _record(model.get(key), modality)))
    return found


def encoders_of(model: Model) -> list[Encoder]:
    """Those that llama.cpp loads."""
    found = declared_encoders(model)
    skips_audio = any(each.record and each.record.skips_audio for each in found)
    return [each for each in found if not (skips_audio and each.modality == "audio")]
