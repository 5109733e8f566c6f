"""Derivations of RoPE's keys, and of the tensors that the converter makes from config.json."""

from __future__ import annotations

from math import log, pi, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.settings.record import ANY, UnknownError, alike

if TYPE_CHECKING:
    from ggufscope.arch.settings.reading import Reading
    from ggufscope.quants.block import Array

FREQS, LONG, SHORT = "rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"
KINDS = ("default", "linear", "yarn", "longrope", "llama3", "proportional")  # those that llama.cpp can do
_SYNONYMS = {"su": "longrope", "mrope": "default", "none": "default", "original": "yarn", "rope": "yarn"}
_SECTIONS = ("rope_scaling", *(f"rope_parameters.{name}" for name in ("full_attention", "indexed_attention", "hybrid")))
_SLIDING = "rope_parameters.sliding_attention"
_UNROTATED = 1e30  # the divisor that stops a pair from turning
_MOST_DIMENSIONS = 2**16


def fields(*names: str) -> str:
    """Wherever a version of transformers keeps them for the layers without a window."""
    sections = (*_SECTIONS, "rope_parameters.compress", "rope_parameters")
    return " ".join(f"{section}.{name}" for section in sections for name in names)


KIND_FIELDS = fields("rope_type", "type")
# For `Decoder.needs`. Where each kind of layer has its own RoPE, transformers overlooks the older name by itself.
BY_ROPE_TYPE = {"rope_scaling.type": lambda c: c.find("rope_scaling.rope_type")}


def kind(c: Reading) -> str:
    name = str(c.peek(KIND_FIELDS) or "default").lower()
    if name in ("dynamic", "xdrope") and c.get(fields("alpha")):  # a fixed stretch of the base
        return "default"
    return "longrope" if name == "yarn" and c.peek(fields("long_factor")) else _SYNONYMS.get(name, name)


def own_base(usual: float) -> dict[str, Any]:
    """For `Decoder.needs`. Without either object, some classes take all of RoPE's settings from their own."""
    return {"rope_theta": lambda c: ANY if c.names_under("rope_scaling") or c.names_under("rope_parameters") else usual}


def sliding_kind(c: Reading) -> str:
    return str(c.find(f"{_SLIDING}.rope_type {_SLIDING}.type") or "default")


def is_used(c: Reading) -> bool:
    return c.settings.rope and (k.ROPE_SWITCH not in c.settings.reads or bool(c.does(k.ROPE_SWITCH)))


def is_yarn(c: Reading) -> bool:
    return is_used(c) and c.does(k.ROPE_SCALING) == "yarn"


def base(c: Reading) -> Any:
    older = "global_rope_theta rope_theta rotary_emb_base attn_config.rope_theta rope_freq_constant"
    value = c.each(names) if c.find(names := f"{fields('rope_theta')} {older}") is not None else 10_000
    return value[0] if isinstance(value, list) else value


def stretched_base(c: Reading) -> float:
    size = head_size(c)
    return float(base(c) * float(c.get(fields("alpha"), 1)) ** (size / (size - 2)))


def sliding_base(c: Reading) -> Any:
    older = "rope_local_base_freq local_rope_theta rope_local_theta rope_theta_local swa_rope_theta"
    return c.get(f"{_SLIDING}.rope_theta {older}") or base(c)


def one_base(c: Reading) -> list[Any]:
    """llama.cpp's form of a base for each layer, in which 0 is no RoPE."""
    return [base(c) * bool(own) for own in c.numbers("layer_rope_theta")]


def head_size(c: Reading) -> Any:
    named = c.get("head_dim d_kv attention_head_dim kv_channels hidden_size_per_head projection_head_dim")
    return named or c.meant(k.N_EMBD) // c[k.KEYS[k.N_HEAD].fields]


def share(c: Reading) -> Any:
    return c.get(f"{fields('partial_rotary_factor')} partial_rotary_factor rotary_pct rope_pct", 1)


def dimensions(c: Reading) -> Any:
    if (named := c.get("qk_rope_head_dim rope_head_dim rotary_dim attn_rotary_emb")) is not None:
        return named
    if not is_used(c):
        return ANY
    part = 1 if kind(c) == "proportional" else share(c)
    return int(part * c.meant(k.N_EMBD_HEAD_K))


def sliding_dimensions(c: Reading) -> Any:
    if c.get("qk_rope_head_dim rope_head_dim rotary_dim") is not None or not c.names_under(_SLIDING):
        return c.meant(k.N_ROT) if c.meant(k.SWA_HEAD_SIZES[0]) == c.meant(k.N_EMBD_HEAD_K) else head_size(c)
    return int(c.get(f"{_SLIDING}.partial_rotary_factor partial_rotary_factor", 1) * c.meant(k.SWA_HEAD_SIZES[0]))


def scaling(c: Reading) -> Any:
    c.find(KIND_FIELDS)
    name = kind(c)
    if name in ("linear", "yarn") and _factor(c) != 1:
        return name
    if name == "longrope":  # some loaders look for its tensors only under this name
        return name
    return alike("none", "linear", "longrope", name)


def unnamed_scaling(c: Reading) -> Any:
    """For loaders that look for LongRoPE's tensors whatever the key says."""
    return alike("longrope", "linear", "none") if kind(c) == "longrope" else scaling(c)


def _factor(c: Reading) -> Any:
    return c.get(fields("factor")) or c.meant(k.N_CTX_TRAIN) / _original_context(c)


def factor(c: Reading) -> Any:
    if kind(c) in ("linear", "yarn"):
        return _factor(c)
    if kind(c) == "proportional":
        return c.get(fields("factor"), 1)
    c.find(f"{KIND_FIELDS} rope_scaling")
    return ANY if c.stated.get(k.ROPE_SCALING) == "none" else 1


def _original_context(c: Reading) -> Any:
    name = "original_max_position_embeddings"
    return c.get(f"{name} {fields(name)}") or c["max_position_embeddings"]


def needs_original_context(c: Reading) -> bool:
    return is_used(c) and (kind(c) == "longrope" or (kind(c) == "yarn" and _factor(c) != 1))


def original_context(c: Reading) -> Any:
    name = "original_max_position_embeddings"
    return _original_context(c) if needs_original_context(c) or c.get(f"{name} {fields(name)}") else ANY


def _mscale(scale: float, weight: float = 1) -> float:
    return 0.1 * weight * log(scale) + 1 if scale > 1 else 1


def yarn_magnitude(c: Reading) -> Any:
    """What YaRN multiplies the rotated values by."""
    if kind(c) != "yarn":
        return ANY
    if (named := c.get(fields("attention_factor"))) is not None:
        return named
    above, below, scale = c.get(fields("mscale")), c.get(fields("mscale_all_dim")), _factor(c)
    usual = _mscale(scale, above) / _mscale(scale, below) if above and below else _mscale(scale)
    return alike(usual, c.get(fields("attn_factor"), usual))  # the converter copies a field that transformers lacks


def assumed_yarn_magnitude(c: Reading) -> float:
    scale, below = c.does(k.ROPE_FACTOR), c.does(k.YARN_LOG_MULTIPLIER)
    if not below:
        return _mscale(scale)
    is_latent = c.reads(k.N_LORA_KV)  # those keep a tenth of it, and take mscale to be the same
    return 1 if is_latent else _mscale(scale) / _mscale(scale, below)


def done_yarn_magnitude(c: Reading) -> Any:
    return assumed_yarn_magnitude(c) * c.stated.get(k.ROPE_ATTENTION, 1)


def yarn_magnitude_for_unit_mscale(c: Reading) -> Any:
    """With latent attention, where llama.cpp takes mscale to be 1, and not the same as mscale_all_dim."""
    scale, below = c.does(k.ROPE_FACTOR), 10 * c.does(k.YARN_LOG_MULTIPLIER)
    return _mscale(scale) / _mscale(scale, below) * c.stated.get(k.ROPE_ATTENTION, 1)


def latent_yarn_magnitude(c: Reading) -> Any:
    """DeepSeek's graph also scales the scores by it, unless the log multiplier takes that over."""
    return done_yarn_magnitude(c) ** (1 if c.does(k.YARN_LOG_MULTIPLIER) else 2)


def magnitude(c: Reading) -> Any:
    """rope.scaling.attn_factor, which is the one way to give YaRN another."""
    if kind(c) == "yarn":
        return alike(1, c.meant(k.YARN_MAGNITUDE) / assumed_yarn_magnitude(c))
    if kind(c) != "longrope":
        return 1
    if (named := c.get(fields("attention_factor"))) is not None:
        return named
    return sqrt(1 + log(_factor(c)) / log(_original_context(c))) if _factor(c) > 1 else 1


def sections(c: Reading) -> list[int]:
    return [*c.numbers(f"{fields('mrope_section', 'xdrope_section')} mrope_section"), 0, 0, 0, 0][:4]


def has_sections(c: Reading) -> bool:
    """For an architecture that has M-RoPE only in some models."""
    if c.checkpoint:
        return c.find(f"{fields('mrope_section')} mrope_section") is not None
    return all([*c.does(k.ROPE_SECTIONS), 0, 0][:2])


def _llama3_divisors(c: Reading, count: int) -> Array:
    """Slow pairs are slowed by the factor, fast ones are kept, and those between are blended."""
    slowed = c[fields("factor")]
    low, high = c.get(fields("low_freq_factor"), 1), c.get(fields("high_freq_factor"), 4)
    original = c.get(fields("original_max_position_embeddings"), 8192)
    turns = original * float(base(c)) ** -(np.arange(count) / count) / (2 * pi)  # within the original context
    kept = np.clip((turns - low) / (high - low), 0, 1) if high != low else turns > high
    return np.asarray(1 / (kept + (1 - kept) / slowed))


def made_tensors(c: Reading) -> dict[str, Array]:
    """Each divides the frequency of every pair of values."""
    name = kind(c) if is_used(c) else "default"
    if FREQS in c.beside:  # learned, as the logarithm of a factor
        return {FREQS: np.exp(-np.array(c.beside[FREQS], float))}
    if name == "longrope":
        return {LONG: np.array(c.numbers(fields("long_factor"))), SHORT: np.array(c.numbers(fields("short_factor")))}
    if name not in ("llama3", "proportional"):
        return {}
    pairs = int(c.meant(k.N_ROT)) // 2
    if not 0 < pairs <= _MOST_DIMENSIONS:
        raise UnknownError
    if name == "proportional":
        return {FREQS: np.where(np.arange(pairs) < int(share(c) * pairs), 1, _UNROTATED)}
    turned = int(pairs * c.settings.rotated_share)
    with np.errstate(all="raise", under="ignore"):
        return {FREQS: np.concatenate([_llama3_divisors(c, turned), np.ones(pairs - turned)])}
