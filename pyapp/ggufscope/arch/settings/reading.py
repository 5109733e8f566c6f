"""One model's settings: what config.json means, what the GGUF states, and what llama.cpp then does."""

from collections.abc import Mapping
from functools import cached_property
from math import isclose
from typing import Any

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams, as_count
from ggufscope.arch.record import Architecture
from ggufscope.arch.settings import layers
from ggufscope.arch.settings.fields import Fields, TextConfig
from ggufscope.arch.settings.record import ANY, MAIN_LAYERS, Alike, Derivation, Rule, Settings, UnknownError
from ggufscope.arch.settings.usual import USUAL, unknown
from ggufscope.model import Model, Tensor

# What arithmetic on a field of the wrong type or size ends in.
_UNUSABLE = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError)
_ROUNDING = 1e-6  # of float32, and of a converter that derives a number in it
_NO_RULE = Rule(unknown)


class UnusableError(UnknownError):
    """A field is there, but makes no sense."""


def is_close(a: Any, b: Any, tolerance: float = _ROUNDING) -> bool:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(is_close(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, int | float) and isinstance(b, int | float) and float in (type(a), type(b)):
        return a == b or (max(abs(a), abs(b)) < 1e300 and isclose(a, b, rel_tol=tolerance))
    return bool(a == b)


class Reading(Fields):
    """Either model may be missing. Keys are named without the architecture in front."""

    def __init__(
        self,
        record: Architecture | None,
        gguf: Model | None,
        config: TextConfig | None,
        beside: Mapping[str, Any] | None = None,
    ) -> None:
        self.record = record
        self.settings: Settings = record.settings if record else Settings()
        super().__init__(config, self.settings.defaults)
        self.hparams = HParams(gguf, gguf.get("general.architecture"), record) if gguf else None
        self.tensors: Mapping[str, Tensor] = gguf.tensors if gguf else {}
        self.beside = beside or {}  # by key: what the checkpoint says outside config.json
        self.prefix = f"{gguf.get('general.architecture') if gguf else ''}."
        own = [key for key in gguf.metadata if key.startswith(self.prefix) or key in _UNPREFIXED] if gguf else []
        self.stated: dict[str, Any] = {key.removeprefix(self.prefix): gguf.get(key) for key in own if gguf}
        self._meant: dict[str, tuple[Alike | UnknownError, list[str]]] = {}

    def full(self, key: str) -> str:
        return key if key in _UNPREFIXED else self.prefix + key

    def rule(self, key: str) -> Rule:
        return USUAL.get(key, _NO_RULE)

    @property
    def keys(self) -> list[str]:
        every = [*USUAL, *self.settings.meant, *self.settings.tensors, *self.stated]
        return [key for key in dict.fromkeys(every) if key != MAIN_LAYERS]

    def derive(self, derivation: Derivation) -> Any:
        try:
            if isinstance(derivation, str):
                return self.each(derivation)
            return derivation(self) if callable(derivation) else derivation
        except _UNUSABLE as error:
            raise UnusableError from error

    # What the checkpoint means

    def _derived(self, key: str) -> tuple[Alike | UnknownError, list[str]]:
        if key not in self._meant:
            outer, self.used = self.used, []
            try:
                if not self.checkpoint:
                    raise UnknownError
                own = self.settings.meant.get(key, self.rule(key).meant)
                value = self.beside[key] if key in self.settings.tensors and key in self.beside else self.derive(own)
                self._meant[key] = value if isinstance(value, Alike) else Alike((value,)), self.used
            except UnknownError as error:
                self._meant[key] = error.with_traceback(None), self.used
            self.used = outer
        return self._meant[key]

    def allowed(self, key: str) -> Alike:
        found = self._derived(key)[0]
        if isinstance(found, UnknownError):
            raise type(found)
        return found

    def meant(self, key: str) -> Any:
        self.used += self.sources(key)
        if (allowed := self.allowed(key)) == ANY:
            raise UnknownError
        return allowed.values[0]

    def sources(self, key: str) -> list[str]:
        """The fields that give a key's value, as in `used`."""
        return list(dict.fromkeys(self._derived(key)[1]))

    @cached_property
    def layers(self) -> range:
        """Without those that predict further tokens."""
        try:
            count = as_count(self.allowed(MAIN_LAYERS).values[0])
        except UnknownError:
            count = (as_count(self.stated.get(k.N_LAYER)) or 0) - (as_count(self.stated.get(k.N_NEXTN)) or 0)
        if count is None or not 0 < count <= MOST_LAYERS:
            raise UnknownError
        return range(count)

    # What llama.cpp does

    def requires(self, key: str) -> bool:
        return key in k.COMMON or bool(self.record and key in self.record.keys)

    def reads(self, key: str) -> bool:
        if key in (k.N_SWA, k.SWA_PATTERN) and not layers.has_window(self):
            return False
        if key == k.CAUSAL and key in self.settings.assumes:  # the loader then sets it itself
            return False
        always = k.KEYS.get(key, k.Key()).read == "always" or key.startswith("decision.")
        return always or self.requires(key) or key in self.settings.reads

    def matters(self, key: str) -> bool:
        try:
            return bool(self.derive(self.rule(key).matters))
        except UnknownError:
            return True

    def assumed(self, key: str) -> Any:
        return self.derive(self.settings.assumes.get(key, self.rule(key).assumed))

    def does(self, key: str) -> Any:
        """Once the key has been mended, so that one wrong key is blamed alone."""
        if not self.reads(key):
            return self.assumed(key)
        if key in self.stated or (key not in self.settings.unwritten and self.matters(key)):
            try:
                return self.meant(key)
            except UnknownError:
                pass
        return self.spelled_out(key, self.stated[key]) if key in self.stated else self.assumed(key)

    def has_tensor(self, part: str) -> bool:
        return any(part in name for name in self.tensors)

    # Values that llama.cpp reads alike

    def spelled_out(self, key: str, value: Any) -> Any:
        if key == k.SWA_PATTERN and type(value) is int:
            return layers.periodic(self, value)
        return self.derive(self.rule(key).zero) if value == 0 else value

    def is_same(self, key: str, a: Any, b: Any, tolerance: float = _ROUNDING) -> bool:
        try:
            a, b = self.spelled_out(key, a), self.spelled_out(key, b)
            if k.KEYS.get(key, k.Key()).form in ("per layer", "pattern") and list in (type(a), type(b)):
                count = len(self.layers)
                a, b = ((x + [0] * count)[:count] if isinstance(x, list) else [x] * count for x in (a, b))
        except UnknownError:
            pass
        return is_close(a, b, tolerance)


_UNPREFIXED = {*k.UNPREFIXED} - {k.N_TOKEN_TYPES}
