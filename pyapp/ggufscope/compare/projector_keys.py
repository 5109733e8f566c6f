"""A projector's keys, held against its checkpoint's config.json and its processor's configuration."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ggufscope.arch.converter_classes import projector_class
from ggufscope.arch.projectors.conversions.record import Conversion, Either, Formula
from ggufscope.arch.projectors.conversions.registry import conversions_for, conversions_of, processor_of, settings_for
from ggufscope.arch.projectors.conversions.settings import UNUSABLE, UnknownSettingError
from ggufscope.arch.projectors.record import KEYS
from ggufscope.arch.projectors.registry import FLAGS, Encoder
from ggufscope.compare.metadata import KeyChange, KeyChanges
from ggufscope.errors import Error
from ggufscope.formats.json_values import to_value
from ggufscope.model import Model
from ggufscope.text import shorten
from ggufscope.weights.parameters import parameter

_GELU, _SILU = "clip.use_gelu", "clip.use_silu"
_UNUSED = ("feed_forward_length", "projection_dim")  # llama.cpp requires them, and goes by the tensors' shapes
_MADE_TOLERANCE = 1e-3  # a float32 angle of up to 1,500 radians is off by 2e-4


def _agrees(stated: Any, wanted: Any) -> bool:
    if isinstance(stated, list) and isinstance(wanted, list):
        return len(stated) == len(wanted) and all(map(_agrees, stated, wanted))
    if isinstance(stated, float) and type(wanted) in (int, float) and max(abs(stated), abs(wanted)) < 1e38:
        return bool(np.float32(stated) == np.float32(wanted))
    return bool(stated == wanted)


def _family(activation: object) -> str:
    """llama.cpp has one switch for exact GELU and its approximation by tanh."""
    name = str(activation).lower()
    if "gelu" in name:
        return "quick_gelu" if "quick" in name else "gelu"
    return "silu" if name in ("swish", "swiglu") else name


def _shown(value: object) -> str:
    return shorten(f"{value:g}" if isinstance(value, float) else str(value), 60)


def _why(error: Exception) -> str:
    return str(error) if isinstance(error, UnknownSettingError) else "the configuration gives no usable value"


class _Judge:
    """Of one encoder."""

    def __init__(
        self, gguf: Model, checkpoint: Model, processor: Mapping[str, Any], encoder: Encoder, conversion: Conversion
    ) -> None:
        self.gguf, self.encoder, self.conversion = gguf, encoder, conversion
        self.settings = settings_for(conversion, checkpoint, processor)
        self.prefix = f"clip.{encoder.modality}."
        self.loaded = encoder.record.all_keys if encoder.record else {}  # the keys that llama.cpp reads

    def _change(self, key: str, wanted: Any) -> KeyChange:
        sources = " and ".join(dict.fromkeys(self.settings.read)) or None
        return KeyChange(key, self.gguf.metadata.get(key), to_value(wanted), sources)

    def _if_absent(self, key: str) -> Any:
        if key in self.conversion.absent:
            return self.conversion.absent[key]
        if key in KEYS and KEYS[key].word == "n_merge" and self.encoder.record:
            return self.encoder.record.n_merge
        n_embd, n_head = (self.gguf.get(self.prefix + each) for each in ("embedding_length", "attention.head_count"))
        if key == "attention.head_dim" and isinstance(n_embd, int) and isinstance(n_head, int):
            return n_embd // (n_head or 1)
        return n_head if key == "attention.head_count_kv" else None

    def key(self, key: str, formula: Formula, found: KeyChanges, *, may_be_absent: bool) -> bool:
        """Whether it could be compared."""
        name = self.prefix + key
        is_absent, stated = name not in self.gguf.metadata, self.gguf.get(name)
        if is_absent and may_be_absent and not self.loaded.get(key):
            return False
        self.settings.read.clear()
        try:
            wanted = formula(self.settings) if callable(formula) else formula
            wanted = self.settings.value(formula) if isinstance(formula, str) else wanted
        except UNUSABLE as error:
            if key in self.loaded and key not in _UNUSED:
                found.gaps.append(f"{name} was not compared: {_why(error)}.")
            return False
        meant, written = wanted if isinstance(wanted, Either) else (wanted, wanted)
        if key in _UNUSED and stated == 0 != meant:  # as early conversions have it
            return False
        effective = self._if_absent(key) if is_absent and not self.loaded.get(key) else stated
        if not _agrees(effective, written) and not _agrees(effective, meant):
            found.changes.append(self._change(name, meant))
        elif not _agrees(effective, meant):
            found.notes.append(
                f"{name} comes to {_shown(effective)}, as the converter leaves it, but the model has {_shown(meant)}."
            )
        return True

    def types(self, found: KeyChanges) -> None:
        for key in self.loaded:
            value, wanted = self.gguf.metadata.get(self.prefix + key), KEYS[key].type
            if value and value.type != ("array" if wanted.endswith("[]") else wanted):
                found.faults.append(f"{self.prefix}{key} is stored as {value.type}, and llama.cpp needs {wanted}.")

    def activation(self, found: KeyChanges) -> None:
        conversion = self.conversion
        self.settings.read.clear()
        wanted = self.settings.get(conversion.activation_from, conversion.activation)
        if not conversion.reads_activation:
            if _family(wanted) != conversion.activation:
                found.faults.append(self._ignored(wanted, conversion.activation))
            return
        if _family(wanted) not in ("gelu", "silu", "quick_gelu"):
            found.faults.append(self._ignored(wanted, "another activation"))
            return
        for key, family in ((_GELU, "gelu"), (_SILU, "silu")):
            if bool(self.gguf.get(key)) != (_family(wanted) == family):
                found.changes.append(self._change(key, _family(wanted) == family))

    def _ignored(self, value: object, used: object) -> str:
        said = f"{self.settings.read[-1]} is {_shown(value)}"
        return f"{said}, but llama.cpp has no key for that, and takes {_shown(used)} for {self.conversion.name}."

    def assumptions(self, found: KeyChanges) -> None:
        for path, used in self.conversion.assumes.items():
            self.settings.read.clear()
            value = self.settings.get(path)
            is_same = _family(value) == used if isinstance(used, str) else value == used
            if self.settings.read and not is_same:
                found.faults.append(self._ignored(value, used))

    async def made_tensors(self, found: KeyChanges) -> None:
        for name in (*self.conversion.made, *self.conversion.token_rows):
            if name not in self.gguf.tensors:
                said = f"The GGUF has no {name}, without which llama.cpp refuses a projector of this type."
                (found.faults if self.gguf.is_whole else found.gaps).append(said)
        for name, make in self.conversion.made.items():
            if name in self.gguf.tensors:
                try:
                    with np.errstate(all="ignore"):
                        is_same = await self._holds(name, make(self.settings))
                except (Error, *UNUSABLE) as error:
                    why = str(error).rstrip(".") if isinstance(error, Error) else _why(error)
                    found.gaps.append(f"{name} was not recomputed: {why}.")
                    continue
                found.faults += [] if is_same else [f"{name} is not what config.json gives."]

    async def _holds(self, name: str, wanted: np.ndarray) -> bool:
        matrix = parameter(self.gguf, name).matrix
        if matrix.shape != wanted.shape:
            return False
        values = await matrix.values(range(matrix.rows), range(matrix.cols))
        return np.allclose(values.reshape(wanted.shape), wanted, rtol=_MADE_TOLERANCE, atol=_MADE_TOLERANCE)

    async def run(self, found: KeyChanges) -> set[str]:
        """Gives the keys that were compared."""
        formulas = self.conversion.all_keys
        compared = {
            self.prefix + key.rstrip("?")
            for key, formula in formulas.items()
            if self.key(key.rstrip("?"), formula, found, may_be_absent=key.endswith("?"))
        }
        for key in self.loaded:
            if key not in formulas and f"{key}?" not in formulas and self.prefix + key in self.gguf.metadata:
                found.gaps.append(
                    f"{self.prefix}{key} was not compared: the converter does not write it for this type."
                )
        self.types(found)
        self.activation(found)
        self.assumptions(found)
        await self.made_tensors(found)
        return compared | ({_GELU, _SILU} if self.conversion.reads_activation else set())


def _type_is_compared(gguf: Model, checkpoint: Model, encoder: Encoder, is_known: bool, found: KeyChanges) -> bool:
    expected = conversions_for(checkpoint)
    alike = [each.name for each in expected if each.modality == encoder.modality]
    if encoder.record and not is_known:  # made by another script, or one whose work is not described
        return False
    if alike and encoder.type not in alike:
        stated = gguf.metadata.get(encoder.key)
        found.changes.append(KeyChange(encoder.key, stated, to_value(alike[0]), "config.architectures"))
    elif is_known and not expected:
        name = shorten(projector_class(checkpoint) or "a checkpoint without a class", 60)
        found.gaps.append(f"{encoder.key} was not compared: the converter makes no projector of {name}.")
    return bool(expected)


async def projector_key_changes(gguf: Model, checkpoint: Model) -> KeyChanges:
    """The GGUF is side A of each change."""
    found = KeyChanges()
    compared: set[str] = set()
    encoders = conversions_of(gguf)
    if not any(key.startswith("config.") for key in checkpoint.metadata):
        found.gaps.append(f"{checkpoint.name} has no config.json beside it, so no keys were compared.")
        encoders = []
    elif not encoders and any(key.startswith(("clip.vision.", "clip.audio.")) for key in gguf.metadata):
        found.faults.append(f"The GGUF sets none of {', '.join(FLAGS.values())}, so llama.cpp finds no encoder in it.")
    try:
        processor = await processor_of(checkpoint) if encoders else {}
    except Error as error:
        found.gaps.append(f"The processor's configuration was not compared: {error}")
        processor = {}
    for encoder, conversion in encoders:
        if _type_is_compared(gguf, checkpoint, encoder, bool(conversion), found):
            compared |= {encoder.key, FLAGS[encoder.modality]}
        if conversion:
            compared |= await _Judge(gguf, checkpoint, processor, encoder, conversion).run(found)
        else:
            said = f"How a projector of type {_shown(encoder.type)} is converted is not known"
            found.gaps.append(f"{said}, so its keys were not compared.")
    keys = [key for key in gguf.metadata if key.startswith(("clip.", "vision."))]
    found.compared = sum(key in compared for key in keys)
    found.not_compared = [key for key in keys if key not in compared]
    return found
