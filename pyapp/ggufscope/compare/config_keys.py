"""Holds each key of a GGUF against what its checkpoint's config.json means."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.reading import Reading, UnusableError, is_close
from ggufscope.arch.settings.record import ANY, TANH_GELU, Alike, UnknownError
from ggufscope.model import Severity, Value
from ggufscope.text import listed, shorten, spans_text

SHORT_PROMPT = 64  # tokens
_NEGLIGIBLE = 1e-3  # of a setting that llama.cpp derives for itself, and config.json may round
_ACTIVATIONS = {"swish": "silu", "swiglu": "silu", "gelu_python": "gelu", "geglu": "gelu", "relu_squared": "relu2"}
_ACTIVATIONS |= dict.fromkeys(("gelu_new", "gelu_fast", "gelu_accurate", "gelu_python_tanh"), TANH_GELU)
_GELUS = ("gelu", TANH_GELU)
_GATINGS = {0: "none", 1: "softmax", 2: "sigmoid", 4: "sqrtsoftplus"}
_POOLINGS = {0: "none", 1: "mean", 2: "CLS", 3: "last", 4: "rank"}
_NAMES = {k.GATING: _GATINGS, k.POOLING: _POOLINGS, "classifier.pooling_type": _POOLINGS}


@dataclass(frozen=True)
class Mismatch:
    # "ignored": llama.cpp has no key for the setting, or the converter writes none.
    kind: Literal["changed", "missing", "ignored"]
    severity: Severity
    message: str
    key: str | None = None  # without the architecture in front
    right: Value | None = None
    config_key: str | None = None  # None if only a default of transformers' says so


@dataclass
class Held:
    mismatches: list[Mismatch] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)  # a sentence for each field that makes no sense


def shown(value: Any, key: str | None = None) -> str:
    if isinstance(value, list) and value and all(isinstance(item, bool) for item in value):
        numbers = [layer for layer, flag in enumerate(value) if flag]
        return f"true in layers {spans_text(numbers)}" if numbers else "true in no layer"
    if isinstance(value, list):
        most = 3 if value and isinstance(value[0], str) else 8
        return f"[{', '.join(shown(item) for item in value[:most])}{', …' * (len(value) > most)}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int) and value in _NAMES.get(key or "", ()):
        return f"{value} ({_NAMES[key or ''][value]})"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.7g}"
    return shorten(str(value), 40)


def _source(c: Reading, names: list[str]) -> str:
    """The subject of a sentence."""
    stated = [
        f"{name.removeprefix('config.')} ({shown(c.checkpoint.get(name))})"
        for name in names
        if c.checkpoint and name in c.metadata
    ]
    if stated:
        return f"config.json's {listed(stated, most=3)}"
    if defaults := [name for name in names if name in c.defaults]:
        return f"the default for {listed(defaults, most=3)}, which config.json does not set,"
    return names[0] if names else "the checkpoint"


def _as_stored(c: Reading, key: str, value: Any) -> Value | None:
    """None if no GGUF could hold it."""
    row = k.KEYS.get(key, k.Key())
    if isinstance(value, list) and row.form in ("per layer", "pattern"):
        stated = c.stated.get(key)
        more = stated[len(value) :] if isinstance(stated, list) else value[-1:] * c.does(k.N_NEXTN)
        value = value + more
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, str) for item in items):
        texts = [Value("string", item) for item in items]
        return Value("array", texts, "string") if isinstance(value, list) else texts[0]
    kind = "bool" if row.form == "pattern" and isinstance(items[0], bool) else row.type
    kind = "int32" if kind == "uint32" and isinstance(value, list) else kind
    kind = "float32" if kind != "bool" and any(item != int(item) for item in items if abs(item) < 2**63) else kind
    with np.errstate(all="raise"):
        array = np.array(items, kind)
    return Value("array", array, kind) if isinstance(value, list) else Value(kind, array[0])


def _mismatch(c: Reading, kind: Any, severity: Severity, message: str, key: str) -> Mismatch:
    try:
        right = c.derive(lambda _: _as_stored(c, key, c.meant(key)))
    except UnknownError:
        right = None
    return Mismatch(kind, severity, message, key, right, next((n for n in c.sources(key) if n in c.metadata), None))


def is_same(c: Reading, key: str, a: Any, b: Any) -> bool:
    if key == k.ACTIVATION:
        return _ACTIVATIONS.get(str(a), a) == _ACTIVATIONS.get(str(b), b)
    if key == k.LABELS and isinstance(a, list) and isinstance(b, list):  # the converter may sort their ids as text
        return sorted(map(str, a)) == sorted(map(str, b))
    return c.is_same(key, a, b)


def _calls_for(c: Reading, key: str) -> str:
    names = c.sources(key)
    if key in c.settings.tensors:
        return f"the checkpoint's tensors call for {shown(c.meant(key))}"
    several = sum(name in c.metadata for name in names) > 1
    return f"{_source(c, names)} {'call' if several else 'calls'} for {shown(c.meant(key), key)}"


def _changed(c: Reading, key: str) -> Mismatch:
    said = f"{c.full(key)} is {shown(c.stated[key], key)}, but {_calls_for(c, key)}."
    if key == k.N_CTX_TRAIN and not c.has_tensor("position_embd"):
        return _mismatch(c, "changed", "warning", f"{said} That only sets how long a context llama.cpp offers.", key)
    return _mismatch(c, "changed", "error", said, key)


def _refused(c: Reading, key: str) -> Mismatch:
    return Mismatch("missing", "error", f"{c.full(key)} is missing, so llama.cpp refuses the file.", key)


def _effect(c: Reading, key: str, done: Any) -> tuple[Severity, str] | None:
    """Of a setting that llama.cpp does not follow."""
    ignored = c.rule(key).ignored
    if key == k.ACTIVATION and all(_ACTIVATIONS.get(str(name), name) in _GELUS for name in (c.meant(key), done)):
        return "warning", "Exact GELU and its approximation differ by less than 0.001."
    if key in c.settings.slight:
        return "warning", c.settings.slight[key]
    if callable(ignored):
        length = c.derive(ignored)
        if length >= (c.stated.get(k.N_CTX_TRAIN) if type(c.stated.get(k.N_CTX_TRAIN)) is int else 2**32):
            return None
        if length >= SHORT_PROMPT:
            return "warning", f"The model computes otherwise past {length:,} tokens."
    if ignored == "warning":
        return "warning", "That changes the model's output little." if key != k.POOLING else "Give --pooling."
    return "error", "The model computes otherwise than its checkpoint."


def _not_followed(c: Reading, key: str, allowed: Alike) -> Iterator[Mismatch]:
    """Where llama.cpp does not take the value from the file."""
    is_absent, is_read = key not in c.stated, c.reads(key)
    if is_absent and c.requires(key):
        said = f"{c.full(key)} is missing, so llama.cpp refuses the file; {_calls_for(c, key)}."
        yield _mismatch(c, "missing", "error", said, key)
        return
    is_lost = is_read and key not in c.settings.unwritten
    can_be_ignored = c.record and (c.rule(key).ignored or key in c.settings.assumes)
    if not (is_lost or can_be_ignored) or not c.matters(key):
        return
    done = c.assumed(key)
    if any(is_same(c, key, done, value) or c.is_same(key, done, value, _NEGLIGIBLE) for value in allowed.values):
        return
    if is_lost:
        said = f"{c.full(key)} is missing, so llama.cpp takes {shown(done, key)}, but {_calls_for(c, key)}."
        yield _mismatch(c, "missing", "error", said, key)
    elif effect := _effect(c, key, done):
        how = "is not converted, so llama.cpp takes" if is_read else "is not read: llama.cpp always takes"
        said = f"{c.full(key)} {how} {shown(done, key)}, but {_calls_for(c, key)}."
        if key == k.ACTIVATION:
            said = f"For {c.prefix[:-1]}, llama.cpp ignores {_source(c, c.sources(key))} and uses {done}."
        yield _mismatch(c, "ignored", effect[0], f"{said} {effect[1]}", key)


def _fixed_settings(c: Reading) -> Iterator[Mismatch]:
    """Those that no key stands for."""
    severities: list[tuple[Severity, Any]] = [("error", c.settings.fixed), ("warning", c.settings.nearly)]
    for severity, settings in severities:
        for name, fixed in settings.items():
            try:
                c.used = []
                value, names = c.find(name), list(c.used)
                done = c.derive(fixed) if callable(fixed) else fixed
            except UnknownError:
                continue
            if value is not None and done != ANY and not is_close(value, done, _NEGLIGIBLE):
                said = f"For {c.prefix[:-1]}, llama.cpp ignores {_source(c, names)} and computes as with {shown(done)}."
                yield Mismatch("ignored", severity, said, config_key=names[0] if names[0] in c.metadata else None)


def _scaling_without_key(c: Reading) -> Iterator[Mismatch]:
    if not rope.is_used(c):
        return
    if (kind := rope.kind(c)) not in rope.KINDS:
        said = f"config.json asks for RoPE scaling of type {shorten(kind, 40)}, for which llama.cpp has no key."
        if kind == "dynamic":
            yield Mismatch("ignored", "warning", f"{said} It starts past max_position_embeddings.", k.ROPE_SCALING)
        else:
            yield Mismatch("ignored", "error", said, k.ROPE_SCALING)
    kind = rope.sliding_kind(c)
    if kind not in ("default", rope.kind(c) if c.settings.scales_sliding else None) and any(c.meant(k.SWA_PATTERN)):
        said = f"config.json asks for RoPE scaling of type {shorten(kind, 40)} in the layers with a window"
        yield Mismatch("ignored", "error", f"{said}, which llama.cpp does not give them.", k.ROPE_SCALING)


def hold_against_config(c: Reading) -> Held:
    held = Held()
    for key in c.keys:
        try:
            allowed = c.allowed(key)
        except UnknownError as error:
            if key in c.stated:
                held.not_compared.append(key)
            elif c.requires(key):
                held.mismatches.append(_refused(c, key))
            if isinstance(error, UnusableError) and c.sources(key) and (c.reads(key) or c.rule(key).ignored):
                last = c.sources(key)[-1:]
                held.unusable.append(f"What {_source(c, last)} means for the model cannot be told.")
            continue
        if key in c.stated:
            held.compared.append(key)
            if allowed != ANY and not any(is_same(c, key, c.stated[key], value) for value in allowed.values):
                held.mismatches.append(_changed(c, key))
                continue
        try:
            if allowed == ANY and key not in c.stated and c.requires(key):
                held.mismatches.append(_refused(c, key))
            elif allowed != ANY and (key not in c.stated or not c.reads(key)):
                held.mismatches += _not_followed(c, key, allowed)
        except UnknownError:
            continue  # llama.cpp's default follows from another key, which has its own finding
    held.mismatches += _fixed_settings(c)
    with suppress(UnknownError):  # the scaling's own key has said so
        held.mismatches += c.derive(lambda _: list(_scaling_without_key(c)))
    held.unusable = list(dict.fromkeys(held.unusable))
    return held
