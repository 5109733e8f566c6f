"""A layer's RoPE, from a GGUF's keys and tensors or from config.json."""

from dataclasses import replace
from math import log

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.running import Running
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.ops.rope import Rope, Yarn
from ggufscope.forward.weights import Weight, in_memory
from ggufscope.text import quoted

_SLIDING, _FULL = (f"rope_parameters.{kind}_attention" for kind in ("sliding", "full"))


def _kind(s: Running) -> str:
    return str(s.value(k.ROPE_SCALING)) if s.is_gguf else rope.kind(s.reading)


def factor(s: Running) -> float:
    return 1 if s.is_gguf and _kind(s) == "none" else s.number(k.ROPE_FACTOR)


def _yarn(s: Running) -> Yarn:
    value = s.value if s.is_gguf else s.reading.meant
    fast, slow, truncates = map(value, (*k.YARN_BETAS, "rope.scaling.yarn_truncate"))
    if min(fast, slow) <= 0:
        raise s.refuse(f"{s.named(k.YARN_BETAS[int(slow <= 0)])} is not above 0")
    return Yarn(s.count(k.N_CTX_ORIGINAL), fast, slow, bool(truncates))


def _magnitude(s: Running) -> float:
    if _kind(s) != "yarn":
        return float(s.number(k.ROPE_ATTENTION))
    if not s.is_gguf:
        return float(s.reading.meant(k.YARN_MAGNITUDE))
    return float(s.reading.derive(s.decoder.gguf.get(k.YARN_MAGNITUDE, rope.done_yarn_magnitude)))


def latent_scale(s: Running) -> float:
    """What the scores of latent attention are multiplied by where RoPE is scaled."""
    stretch = log(factor(s))
    if not s.is_gguf:
        return float(1 + 0.1 * s.reading.get(rope.fields("mscale_all_dim"), 0) * max(stretch, 0)) ** 2
    magnitude = _magnitude(s) * (1 if _kind(s) == "yarn" else 1 + 0.1 * stretch)
    return float(magnitude * (1 + s.number(k.YARN_LOG_MULTIPLIER) * stretch)) ** 2


def _divisors(net: Net, pairs: int) -> dict[str, Weight]:
    if net.settings.is_gguf:
        found = {name: net.optional(f"/{name}") for name in (rope.FREQS, rope.LONG, rope.SHORT)}
    else:
        found = {name: in_memory(name, each) for name, each in net.settings.reading.derive(rope.made_tensors).items()}
    if short := next((name for name, each in found.items() if each and each.matrix.size < pairs), None):
        raise net.settings.refuse(f"{short} has fewer values than the {pairs} pairs that RoPE turns")
    return {name: each for name, each in found.items() if each}


def _is_scaled(s: Running) -> bool:
    """In a layer with a window."""
    if s.is_gguf or not (names := s.reading.names_under(_SLIDING)):
        return s.record.settings.scales_sliding
    if rope.sliding_kind(s.reading) == "default":
        return False
    if any(
        s.reading.find(f"{_SLIDING}.{name}") != s.reading.find(f"{_FULL}.{name}")
        for name in names
        if name != "rope_theta"
    ):
        raise s.refuse(f"config.json's {_SLIDING} has a scaling of its own, which is not implemented")
    return True


def _still(s: Running, pairing: str, pairs: int) -> tuple[int, ...]:
    """llama.cpp gives a text's tokens a fourth position of 0."""
    if not (s.is_gguf and pairing in ("mrope", "imrope")):
        return ()
    sections = [*s.value(k.ROPE_SECTIONS), 0, 0, 0, 0][:4]
    if not any(sections[:3]):
        raise s.refuse(f"{s.named(k.ROPE_SECTIONS)} gives M-RoPE no sections")
    sectors = np.arange(pairs) % sum(sections)
    limit = 3 * np.array(sections)[sectors % 3] if pairing == "imrope" else sum(sections[:3])
    return tuple(np.flatnonzero(sectors >= limit).tolist())


def _require_implemented(net: Net) -> None:
    s, kind = net.settings, _kind(net.settings)
    if kind == "dynamic" and not s.is_gguf and net.n_tokens <= s.count(k.N_CTX_TRAIN):
        return  # it changes nothing so far
    if kind not in (("none", "linear", "yarn", "longrope") if s.is_gguf else rope.KINDS):
        raise s.refuse(f"the RoPE scaling {quoted(kind)} is not implemented")
    if factor(s) <= 0:
        raise s.refuse(f"{s.named(k.ROPE_FACTOR)} is not above 0")


def rope_of(net: Net, head_size: int) -> Rope | None:
    """None in a layer without."""
    s, pairing = net.settings, net.settings.choice(net.decoder.rope)
    # llama.cpp holds only the first layer to the whole head.
    if s.is_gguf and s.record.full_rope and not s.layer and s.slides and s.number(k.N_ROT_SWA) != head_size:
        raise s.refuse(f"llama.cpp would abort, since {s.named(k.N_ROT_SWA)} is not a head's size of {head_size}")
    if (
        not pairing
        or not s.number(k.ROPE_PATTERN)
        or (k.ROPE_SWITCH in s.record.settings.reads and not s.number(k.ROPE_SWITCH))
    ):
        return None
    _require_implemented(net)
    size_key, base_key = (k.N_ROT_SWA, k.ROPE_BASE_SWA) if s.slides else (k.N_ROT, k.ROPE_BASE)
    n_rot, base = int(s.number(size_key)), s.number(base_key)
    if n_rot % 2 or n_rot > head_size:
        raise s.refuse(f"{s.named(size_key)} has RoPE turn {n_rot} of a head's {head_size} values")
    if not n_rot:
        return None
    if not base > 1:
        raise s.refuse(f"{s.named(base_key)} is not above 1")
    reordered = not s.is_gguf and n_rot < head_size and PERMUTE_QK in (s.record.conversion or ())
    plain = Rope(head_size, n_rot, pairing != "norm", base, still=_still(s, pairing, n_rot // 2), reordered=reordered)
    if s.slides and not _is_scaled(s):
        keeps_magnitude = s.is_gguf and not net.decoder.plain_sliding_rope
        return replace(plain, magnitude=s.number(k.ROPE_ATTENTION)) if keeps_magnitude else plain
    if s.is_gguf and s.slides and _kind(s) == "none" and s.number(k.ROPE_FACTOR) != 1:
        raise s.refuse(f"{s.named(k.ROPE_FACTOR)} without a scaling is not implemented in a layer with a window")
    scaled = replace(plain, factor=factor(s), yarn=_yarn(s) if _kind(s) == "yarn" else None, magnitude=_magnitude(s))
    divisors = _divisors(net, n_rot // 2)
    if rope.FREQS in divisors or not divisors:
        return replace(scaled, divisors=divisors.get(rope.FREQS))
    context = (net.n_ctx or s.count(k.N_CTX_TRAIN)) if s.is_gguf else net.n_tokens
    own, other = (rope.LONG, rope.SHORT) if context > s.count(k.N_CTX_ORIGINAL) else (rope.SHORT, rope.LONG)
    return replace(scaled, divisors=divisors.get(own), other_divisors=divisors.get(other))
