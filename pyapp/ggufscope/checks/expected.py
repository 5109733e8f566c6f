"""The tensors that a file's hyperparameters call for, and the key to blame when the file's own differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from weakref import WeakKeyDictionary

from ggufscope.architecture import roles
from ggufscope.architecture.layers import Layout, Stack
from ggufscope.checks import architectures
from ggufscope.checks.blueprints import BLUEPRINTS, symbols
from ggufscope.checks.blueprints.parts import Parts
from ggufscope.checks.hyperparameters import Hyperparameters, as_count, hyperparameters_of
from ggufscope.checks.key_values import value_faults
from ggufscope.model import Model, Tensor

_SHAPING_KEYS = (
    *symbols.KEYS.values(),
    *(f"attention.{name}" for name in ("head_count_kv", "key_length", "value_length")),
    *("expert_feed_forward_length", "expert_shared_feed_forward_length", "moe_latent_size", "rope.dimension_count"),
)
_FACTOR_KEYS = ("attention.key_length", "rope.dimension_count", "attention.head_count", "attention.head_count_kv")
_MOST_DIMENSIONS = 4
_SCALED = """
    attn_q attn_k attn_v attn_qkv attn_gate attn_output ffn_gate ffn_up ffn_down ffn_gate_shexp ffn_up_shexp
    ffn_down_shexp ssm_in ssm_out ssm_alpha ssm_beta
"""
# What NVFP4 and FP8 conversions may put beside a layer's weight, in any architecture.
_SCALES = {f"{name}.weight": f"{name}.scale? 1, {name}.input_scale? 1" for name in _SCALED.split()}
_SCALES |= {
    f"{name}.weight": f"{name}.scale? X, {name}.input_scale? X"
    for name in ("ffn_gate_exps", "ffn_up_exps", "ffn_down_exps")
}
_SCALES["ffn_gate_up_exps.weight"] = "ffn_gate_up_exps.scale? X"
_OUTPUT_SCALES, _CACHE_SCALES = "output.scale? 1, output.input_scale? 1", "attn_k.k_scale? 1, attn_v.v_scale? 1"

_culprits: WeakKeyDictionary[Model, list[tuple[str, int]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Expected:
    name: str
    ne: tuple[int | None, ...]  # None for any size
    required: bool

    def shape_for(self, tensor: Tensor) -> tuple[int, ...]:
        """In numpy's order, with the tensor's own size where any will do."""
        own = ne_of(tensor)
        return tuple(own[axis] if size is None else size for axis, size in enumerate(self.ne))[::-1]

    def fits(self, tensor: Tensor) -> bool:
        return _padded(self.shape_for(tensor)) == ne_of(tensor)


def _padded(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[::-1], *[1] * (_MOST_DIMENSIONS - len(shape)))


def ne_of(tensor: Tensor) -> tuple[int, ...]:
    """As ggml holds it, so that axes of length 1 at the end make no difference."""
    return _padded(tensor.shape)


def blocks_of(layout: Layout) -> Stack | None:
    return next((stack for stack in layout.stacks if stack.prefix == "blk"), None)


def usable_keys(model: Model) -> Hyperparameters | None:
    """None if a fault in the keys, which has its own finding, leaves the shapes unknown."""
    keys = hyperparameters_of(model)
    if not keys or not model.has_metadata or not all(map(keys.has, keys.required)):
        return None
    for key in filter(keys.has, ("block_count", *_SHAPING_KEYS)):
        value = keys.get(key)
        is_per_layer = key in architectures.PER_LAYER_KEYS and isinstance(value, list) and len(value) == keys.layers
        if any(as_count(item) is None for item in (value if is_per_layer else [value])):
            return None
    return keys


@cache
def _entries(part: str) -> list[tuple[str, bool, list[str]]]:
    entries = []
    for written, *sizes in (entry.split() for entry in part.split(",") if entry.strip()):
        name = written.rstrip("?")
        entries.append((name.rstrip(".") if "." in name else f"{name}.weight", name == written, sizes))
    return entries


def _expected(keys: Hyperparameters, prefix: str, layer: int, parts: Parts) -> Iterator[Expected]:
    """Scales only where the file has them, since few do and they would triple the work."""
    known, tensors = symbols.Symbols(keys, layer), keys.model.tensors
    entries = [entry for condition, part in parts if known.holds(condition) for entry in _entries(part)]
    scales = [_SCALES[name] for name, _, _ in entries if name in _SCALES and prefix + name in tensors]
    scales.append(_CACHE_SCALES if prefix else _OUTPUT_SCALES)
    entries += [entry for part in scales for entry in _entries(part) if prefix + entry[0] in tensors]
    for name, required, sizes in entries:
        yield Expected(prefix + name, tuple(map(known.size, sizes)), required)


def _expected_in(keys: Hyperparameters, layer: int | None) -> Iterator[Expected]:
    """None stands for what lies outside the layers."""
    blueprint = BLUEPRINTS[keys.architecture]
    if layer is None:
        yield from _expected(keys, "", 0, blueprint.outside)
        return
    for stack, parts in blueprint.stacks.items():
        if layer < _depth(keys, stack):
            yield from _expected(keys, f"{stack}.{layer}.", layer, parts)


def _depth(keys: Hyperparameters, stack: str) -> int:
    return keys.number("decoder_block_count", default=keys.layers) if stack == "dec.blk" else keys.main_layers


def expected_tensors(keys: Hyperparameters, layout: Layout) -> Iterator[Expected]:
    """Without the layers of `blk` that are absent as a whole, which are another finding."""
    blocks, stacks = blocks_of(layout), BLUEPRINTS[keys.architecture].stacks
    depth = max((_depth(keys, stack) for stack in stacks), default=0)
    yield from _expected_in(keys, None)
    for layer in range(min(depth, architectures.MOST_LAYERS)):
        if "blk" not in stacks or (blocks and layer in blocks.layers):
            yield from _expected_in(keys, layer)


def is_transposed_table(keys: Hyperparameters, tensor: Tensor) -> bool:
    width, tokens = keys.number("embedding_length"), keys.vocabulary
    return tensor.name in ("token_embd.weight", "output.weight") and width != tokens and tensor.shape == (width, tokens)


def misfits(keys: Hyperparameters, layout: Layout) -> Iterator[tuple[Expected, Tensor | None]]:
    """Tensors of another shape, and None for one that is missing."""
    for expected in expected_tensors(keys, layout):
        tensor = keys.model.tensors.get(expected.name)
        if tensor is None:
            if expected.required and keys.model.is_whole:
                yield expected, None
        elif not expected.fits(tensor) and not is_transposed_table(keys, tensor):
            yield expected, tensor


def is_sound(keys: Hyperparameters, layout: Layout) -> bool:
    return not any(misfits(keys, layout)) and not any(value_faults(keys))


def _guesses(keys: Hyperparameters, key: str, expected: Expected, tensor: Tensor) -> list[int]:
    """Values that would give the tensor's size if the key were a term, a factor or a divisor of it."""
    pairs = zip(_padded(expected.shape_for(tensor)), ne_of(tensor), strict=False)
    wanted, found = next(((a, b) for a, b in pairs if a != b), (0, 0))
    now = keys.number(key, default=keys.head_size if key == "rope.dimension_count" else 0)
    factors = (1, 2, keys.head_size, *(keys.number(other) for other in _FACTOR_KEYS))
    guesses = {now + found - wanted, now * found // (wanted or 1), now * wanted // (found or 1)}
    return sorted(guess for guess in guesses | {found // factor for factor in factors if factor} if guess > 0)


def culprits(keys: Hyperparameters, layout: Layout) -> list[tuple[str, int]]:
    """Each key that alone accounts for every misfit, with the value that the tensors call for."""
    if keys.model not in _culprits:  # four rules ask, and the search tries many values
        _culprits[keys.model] = _search(keys, layout)
    return _culprits[keys.model]


def _search(keys: Hyperparameters, layout: Layout) -> list[tuple[str, int]]:
    expected, tensor = next(misfits(keys, layout), (None, None))
    if expected is None:
        return []
    if tensor is None:  # with a wrong count of experts, the wrong kind of feed-forward is looked for
        router = next((t for name, t in keys.model.tensors.items() if name.endswith(".ffn_gate_inp.weight")), None)
        count = router.rows if router else 0
        return [("expert_count", count)] if is_sound(keys.suppose("expert_count", count), layout) else []
    blamed = []
    for key in (key for key in _SHAPING_KEYS if not isinstance(keys.get(key), list)):
        for guess in _guesses(keys, key, expected, tensor):
            supposed = keys.suppose(key, guess)
            near = _expected_in(supposed, roles.layer_number(tensor.name))  # much cheaper than trying every layer
            if any(each.name == tensor.name and each.fits(tensor) for each in near) and is_sound(supposed, layout):
                blamed.append((key, guess))
                break
    return blamed
