"""The settings that a model runs with: a GGUF's as llama.cpp takes them, and a checkpoint's as transformers does."""

from collections.abc import Callable
from typing import Any, TypeVar

from ggufscope.arch import keys as k
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.record import Architecture
from ggufscope.arch.registry import config_of
from ggufscope.arch.settings.opening import text_config
from ggufscope.arch.settings.reading import Reading, UnusableError, is_close
from ggufscope.arch.settings.record import ANY, UnknownError
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import quoted

T = TypeVar("T")
_ALWAYS_HONOURED = (k.ACTIVATION, k.ROPE_BASE_SWA)
_PLAIN_HEAD = {k.LOGIT_SCALE: 1, k.FINAL_CAP: 0}
_WHOLE_HEADS = {k.N_ROT: k.N_EMBD_HEAD_K, k.N_ROT_SWA: k.SWA_HEAD_SIZES[0]}


class NotTraceableError(Error):
    def __init__(self, model: Model, why: str) -> None:
        super().__init__(f"{model.name} cannot be traced: {why}.")


class Running:
    """`layer` is that of which `number` and `choice` speak."""

    def __init__(self, model: Model, record: Architecture, decoder: Decoder) -> None:
        self.model, self.record, self.decoder = model, record, decoder
        self.is_gguf: bool = model.format == "gguf"
        self.reading: Reading = (
            Reading(record, model, None) if self.is_gguf else Reading(record, None, text_config(model))
        )
        self.model_type: str = self.reading.model_type  # empty for a GGUF
        self.layer = 0
        self._fixed = {**record.settings.fixed, **record.settings.nearly, **decoder.needs}
        # A multimodal class has its own head.
        wrapper = config.wrapper if (config := config_of(model)) else None
        self._has_plain_head = bool(wrapper) and wrapper not in decoder.whole_head_in
        self._followed = set(decoder.follows)

    def refuse(self, why: str) -> NotTraceableError:
        return NotTraceableError(self.model, why)

    def named(self, key: str) -> str:
        """As the user would look for it."""
        if self.is_gguf:
            return quoted(self.reading.full(key))
        sources = self.reading.sources(key) or k.KEYS.get(key, k.Key()).fields.split() or [key]
        return f"config.json's {quoted(sources[0].removeprefix('config.'))}"

    def value(self, key: str) -> Any:
        own = self.decoder.gguf if self.is_gguf else self.decoder.checkpoint
        try:
            if key in _PLAIN_HEAD and self._has_plain_head:
                return _PLAIN_HEAD[key]
            if key in own:
                return self.reading.derive(own[key])
            return self._in_llama_cpp(key) if self.is_gguf else self._in_transformers(key)
        except UnknownError:
            raise self.refuse(f"{self.named(key)} is missing, or has a value that makes no sense") from None

    def _in_llama_cpp(self, key: str) -> Any:
        value, window = self.reading.does(key), self.record.cache and self.record.cache.window
        if key == k.N_SWA and not value and self.reading.requires(key):  # those layers would see no token at all
            raise UnknownError
        return window.forced_size if key == k.N_SWA and value and window and window.forced_size else value

    @property
    def _turns_a_share(self) -> bool:
        """Most of transformers' classes ignore partial_rotary_factor."""
        return self.record.rope.partial or self.decoder.partial_rope or self.reading.requires(k.N_LORA_KV)

    def _in_transformers(self, key: str) -> Any:
        reading, settings = self.reading, self.record.settings
        if key in _WHOLE_HEADS and not self._turns_a_share:
            return reading.meant(_WHOLE_HEADS[key])
        if reading.reads(key) or key in (*_ALWAYS_HONOURED, *settings.assumes, *settings.meant, *self.decoder.honours):
            try:
                return reading.meant(key)
            except UnusableError:
                raise
            except UnknownError:
                pass
        return reading.assumed(key)

    def number(self, key: str) -> Any:
        """In this layer."""
        value = self.value(key)
        if isinstance(value, list):
            value = value[self.layer] if self.layer < len(value) else 0
        if not isinstance(value, int | float):
            raise self.refuse(f"{self.named(key)} is not a number")
        return value

    def count(self, key: str) -> int:
        """A size, which must be there."""
        value = self.number(key)
        if not (0 < value < 2**31 and value == int(value)):
            raise self.refuse(f"{self.named(key)} is {value}, where a size is needed")
        return int(value)

    def field(self, name: str, otherwise: Any = None) -> Any:
        """One of config.json that no key stands for. A GGUF gets the value that llama.cpp has built in."""
        self._followed.add(name)
        if not self.is_gguf and (value := self.reading.find(name)) is not None:
            return value
        return otherwise if (fixed := self._fixed.get(name)) is None or callable(fixed) else fixed

    def choice(self, choice: T | Callable[["Running"], T]) -> T:
        return choice(self) if callable(choice) else choice

    @property
    def slides(self) -> bool:
        return bool(self.number(k.N_SWA) > 0 and self.number(k.SWA_PATTERN))

    def require_implemented_keys(self) -> None:
        for key in self.decoder.nonzero_keys:
            if self.reading.stated.get(key) == 0:
                raise self.refuse(f"{self.named(key)} is 0, which is not implemented")
        for key, own in self.decoder.needs_keys.items():
            value = self.reading.stated.get(key)
            if value is not None and (wanted := self.reading.derive(own)) != ANY and not is_close(value, wanted):
                raise self.refuse(f"{self.named(key)} is {quoted(str(value))}, which is not implemented")

    def require_implemented(self) -> None:
        """Once the pass is put together: a field that it did not follow must have the value that it takes."""
        for name in () if self.is_gguf else self.decoder.stated:
            if self.reading.find(name) is None and not self.reading.names_under(name):
                raise self.refuse(f"config.json has no {name}, and what stands in for it is not implemented")
        for names, built_in in () if self.is_gguf else self._fixed.items():
            if names not in self._followed and (value := self.reading.find(names)) is not None:
                wanted = self.reading.derive(built_in) if callable(built_in) else built_in
                if wanted != ANY and not is_close(value, wanted):
                    name = names.split()[0]
                    raise self.refuse(f"config.json sets {name} to {quoted(str(value))}, which is not implemented")
