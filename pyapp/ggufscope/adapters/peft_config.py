"""PEFT's adapter_config.json, and the names that PEFT gives to tensors."""

import re
from contextlib import AbstractContextManager
from typing import Any

from ggufscope import deadline
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import quoted

PREFIX = "base_model.model."  # before the name that a tensor has in the base model
KEYS = "adapter_config."
_DEFAULTS = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "init_r": 12}
_OTHER_PRODUCTS = {"use_qalora": "QALoRA pools its inputs", "use_bdlora": "BD-LoRA stores a half in blocks"}
# What torch's wrappers for compiling, sharding and data parallelism add to names, and PEFT when it wraps twice.
WRAPPER = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
_LEADING = re.compile(r"^((.{0,200}\.)?base_model\.model\.)?(module\.)?")
_LITERAL = re.compile(r"[\w.\\^$-]*")  # a pattern that cannot take long


def setting(model: Model, name: str) -> Any:
    value = model.metadata.get(KEYS + name)
    return _DEFAULTS.get(name) if value is None else value.plain()


def names_in(model: Model, name: str) -> list[str]:
    """A setting that lists modules."""
    value = setting(model, name)
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def has_config(model: Model) -> bool:
    return any(key.startswith(KEYS) for key in model.metadata)


def is_peft(model: Model) -> bool:
    """Whether PEFT is what loads it. It does not load a whole model that was saved with its LoRA unmerged."""
    if model.format != "safetensors" or model.name.casefold().startswith("adapter_model"):
        return model.format == "safetensors"
    if model.get("config.model_type") and any(".base_layer." in name for name in model.tensors):
        return False
    return has_config(model) or any(name.startswith(PREFIX) and ".lora_" in name for name in model.tensors)


def other_product(model: Model) -> str | None:
    """How a variant's halves differ from a plain B and A."""
    for name, how in _OTHER_PRODUCTS.items():
        if setting(model, name) or any(key.startswith(f"{KEYS}{name}.") for key in model.metadata):
            return how
    return None


def is_lora(model: Model) -> bool:
    """Whether its pairs have the shapes of the matrices that they change."""
    return is_peft(model) and setting(model, "peft_type") in ("LORA", "ADALORA") and not other_product(model)


def unwrapped(name: str) -> str:
    """The name in the base model, also where a wrapper keeps PEFT from finding it."""
    return _LEADING.sub("", WRAPPER.sub("", name))


def module_path(module: str) -> str:
    """A LoRA layer that lies inside another has the outer one's settings."""
    return unwrapped(module).partition(".base_layer")[0]


def in_time() -> AbstractContextManager[None]:
    """Around any use of a `Pattern`."""
    return deadline.within(deadline.PATTERN_SECONDS, "A pattern in adapter_config.json takes too long to match.")


class Pattern:
    """A regular expression of the configuration, set into `form`."""

    def __init__(self, source: str, form: str = r"\A(?:{})\Z") -> None:
        flags = re.match(r"(\(\?[aimsux]+\))?", source)
        assert flags
        try:
            self._compiled = re.compile(flags[0] + form.format(source[flags.end() :]))
        except (re.error, RecursionError, OverflowError):
            raise Error(f"{quoted(source)} in adapter_config.json is not a regular expression.") from None
        self._is_literal = bool(_LITERAL.fullmatch(source))

    def matches(self, path: str) -> bool:
        return bool(self._compiled.match(path) if self._is_literal else list(deadline.spans(self._compiled, path)))


def ends_in(path: str, name: str) -> bool:
    return f".{path}".endswith(f".{name}")


class _Modules:
    """A setting that is a regular expression for a whole path, or a list of its endings."""

    def __init__(self, model: Model, name: str) -> None:
        stated = setting(model, name)
        self.pattern = Pattern(stated) if isinstance(stated, str) else None
        self.names = set(names_in(model, name))

    def __contains__(self, path: str) -> bool:
        parts = path.split(".")[-32:]
        endings = (".".join(parts[start:]) for start in range(len(parts)))
        return self.pattern.matches(path) if self.pattern else not self.names.isdisjoint(endings)


class Targets:
    """The modules of a base model that PEFT gives a pair. Raises an Error for a pattern that is none."""

    def __init__(self, model: Model) -> None:
        self.modules, self._excluded = _Modules(model, "target_modules"), _Modules(model, "exclude_modules")
        self._saved = names_in(model, "modules_to_save")
        layers = setting(model, "layers_to_transform")
        self._layers = [layers] if isinstance(layers, int) else layers if isinstance(layers, list) else []
        stacks = setting(model, "layers_pattern")
        self._stacks = [stacks] if isinstance(stacks, str) and stacks else names_in(model, "layers_pattern")
        # Without a list, PEFT chooses by the model's type. Older releases saved "all-linear" as it was given.
        self.are_stated = has_config(model) and setting(model, "target_modules") not in (None, "all-linear")

    def __contains__(self, path: str) -> bool:
        if path not in self.modules or path in self._excluded or any(f".{n}." in f".{path}." for n in self._saved):
            return False
        if not self._layers or self.modules.pattern or path in self.modules.names:
            return True
        forms = [rf"(?:^|\.){re.escape(stack)}" for stack in self._stacks] or [r"\.[^.]*"]
        numbers = (re.search(rf"{form}\.([0-9]{{1,9}})\.", path) for form in forms)
        return next((int(number[1]) for number in numbers if number), None) in self._layers
