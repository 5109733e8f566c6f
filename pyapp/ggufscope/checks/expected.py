"""The tensors that a file's hyperparameters call for, and the key to blame when the file's own differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import prod

from ggufscope.architecture import roles
from ggufscope.architecture.layers import Layout, Stack
from ggufscope.checks import architectures
from ggufscope.checks.blueprints import ANY_OTHER, BLUEPRINTS
from ggufscope.checks.hyperparameters import Hyperparameters, as_count, hyperparameters_of, value_faults
from ggufscope.model import Model, Tensor

# Symbols that are one key each.
_KEYS = {
    "E": "embedding_length",
    "C": "context_length",
    "F": "feed_forward_length",
    "H": "attention.head_count",
    "X": "expert_count",
    "XS": "expert_shared_count",
    "P": "embedding_length_per_layer_input",
    "RANK_Q": "attention.q_lora_rank",
    "RANK_KV": "attention.kv_lora_rank",
    "W": "ssm.conv_kernel",
    "I": "ssm.inner_size",
    "S": "ssm.state_size",
    "T": "ssm.time_step_rank",
    "G": "ssm.group_count",
    "L_CACHE": "shortconv.l_cache",
}
_SHAPING_KEYS = (
    *_KEYS.values(),
    *(f"attention.{name}" for name in ("head_count_kv", "key_length", "value_length")),
    *("expert_feed_forward_length", "expert_shared_feed_forward_length", "rope.dimension_count"),
)
_FACTOR_KEYS = ("attention.key_length", "rope.dimension_count", "attention.head_count", "attention.head_count_kv")
_MOST_DIMENSIONS = 4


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


def _symbols(keys: Hyperparameters, layer: int) -> dict[str, int]:
    def number(key: str, default: int = 0) -> int:
        return keys.number(key, layer, default)

    def has(name: str) -> bool:
        return f"blk.{layer}.{name}.weight" in keys.model.tensors

    sizes = {symbol: number(key) for symbol, key in _KEYS.items()}
    heads, shared, key_size = sizes["H"], number("attention.head_count_kv", sizes["H"]), keys.head_size
    value_size = number("attention.value_length", sizes["E"] // heads) if heads else 0
    rotated = number("rope.dimension_count", key_size)
    if keys.architecture == "gemma4" and number("attention.sliding_window_pattern"):
        key_size, value_size = number("attention.key_length_swa"), number("attention.value_length_swa")
    latent_key, latent_value = number("attention.key_length_mla"), number("attention.value_length_mla")
    absorbed, interval = bool(latent_key and latent_value), number("full_attention_interval") or 4
    step = number("interleave_moe_layer_step")
    return sizes | {
        "L": keys.layers,
        "HK": shared,
        "D": key_size,
        "Q": heads * key_size,
        "K": shared * key_size,
        "V": shared * value_size,
        "R": rotated,
        "HALF_R": rotated // 2,
        "FX": number("expert_feed_forward_length") or sizes["F"] // (number("expert_used_count") or 1),
        "FS": number("expert_shared_feed_forward_length") or sizes["F"],
        "MLA_K": latent_key if absorbed else key_size,
        "MLA_V": latent_value if absorbed else value_size,
        "UNROTATED": (latent_key if absorbed else key_size) - rotated,
        "TOKEN_TYPES": as_count(keys.model.get("tokenizer.ggml.token_type_count")) or 0,
        "absorbed": absorbed,
        "leading": layer < number("leading_dense_block_count"),
        "full_attention": not number("attention.recurrent_layers", (layer + 1) % interval),
        "interleaved": step and (layer + 1) % step == 0,
        "own_kv": layer < keys.layers - number("attention.shared_kv_layers"),
        "states_shared": number("expert_shared_feed_forward_length"),
        "fused_qkv": has("attn_qkv") and not has("attn_q"),
        "fused_experts": has("ffn_gate_up_exps"),
        "router": has("ffn_gate_inp") or has("ffn_down_exps"),
    }


@cache
def _entries(part: str) -> list[tuple[str, bool, list[str]]]:
    entries = []
    for written, *sizes in (entry.split() for entry in part.split(",") if entry.strip()):
        name = written.rstrip("?")
        entries.append((name.rstrip(".") if "." in name else f"{name}.weight", name == written, sizes))
    return entries


def _size(formula: str, symbols: dict[str, int]) -> int | None:
    if formula == "_":
        return None
    return sum(prod(int(x) if x.isdigit() else symbols[x] for x in term.split("*")) for term in formula.split("+"))


def _expected_in(keys: Hyperparameters, layer: int | None) -> Iterator[Expected]:
    """None stands for what lies outside the layers."""
    blueprint, symbols = BLUEPRINTS.get(keys.architecture, ANY_OTHER), _symbols(keys, layer or 0)
    prefix, parts = ("", blueprint.outside) if layer is None else (f"blk.{layer}.", blueprint.layer)
    for condition, part in parts:
        if all(bool(symbols[word.lstrip("!")]) != word.startswith("!") for word in condition.split()):
            for name, required, sizes in _entries(part):
                yield Expected(prefix + name, tuple(_size(size, symbols) for size in sizes), required)


def expected_tensors(keys: Hyperparameters, layout: Layout) -> Iterator[Expected]:
    """Only in the layers that the file has: a layer that is absent as a whole is another finding."""
    blocks = blocks_of(layout)
    yield from _expected_in(keys, None)
    for layer in range(min(keys.main_layers, architectures.MOST_LAYERS)):
        if blocks and layer in blocks.layers:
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
