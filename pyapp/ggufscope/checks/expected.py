"""A GGUF's tensors against those that its hyperparameters call for, and the key to blame when they differ."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from ggufscope.arch import keys as k
from ggufscope.arch import shapes
from ggufscope.arch.hparams import MOST_LAYERS, HParams, as_count
from ggufscope.arch.layers import Layout, Stack
from ggufscope.arch.registry import architecture_name, architecture_of, hparams_of
from ggufscope.arch.shapes import Expected, ne_of
from ggufscope.arch.tensor_names import layer_number
from ggufscope.checks.hparam_values import value_faults
from ggufscope.model import Model, Tensor

_SHAPING_KEYS = tuple(shapes.WORDS.values())
_FACTOR_KEYS = (k.N_EMBD_HEAD_K, k.N_ROT, k.N_HEAD, k.N_HEAD_KV)

_culprits: WeakKeyDictionary[Model, list[tuple[str, int]]] = WeakKeyDictionary()


def later_parts(model: Model) -> list[str]:
    parts = architecture.later if (architecture := architecture_of(model)) else ()
    return [part for part in parts if part in model.tensors or part in model.metadata]


def is_foreign(model: Model) -> bool:
    """Whether it names an architecture whose loader we have not read, so that we can be sure of little."""
    return bool(architecture_name(model)) and (not architecture_of(model) or bool(later_parts(model)))


def known_hparams(model: Model) -> HParams | None:
    """None unless we know how llama.cpp loads the architecture."""
    return hparams_of(model) if architecture_name(model) and not is_foreign(model) else None


def blocks_of(layout: Layout) -> Stack | None:
    return next((stack for stack in layout.stacks if stack.prefix == "blk"), None)


def usable_hparams(model: Model) -> HParams | None:
    """None if a fault in the keys, which has its own finding, leaves the shapes unknown."""
    hparams = known_hparams(model)
    if not hparams or not model.has_metadata or not all(map(hparams.has, hparams.required)):
        return None
    for key in filter(hparams.has, ("block_count", *_SHAPING_KEYS)):
        value = hparams.get(key)
        is_per_layer = key in k.PER_LAYER and isinstance(value, list) and len(value) == hparams.n_layer
        if any(as_count(item) is None for item in (value if is_per_layer else [value])):
            return None
    return hparams


def _expected_in(hparams: HParams, layer: int | None) -> Iterator[Expected]:
    """None stands for what lies outside the layers."""
    tensors = hparams.record.tensors
    if layer is None:
        yield from shapes.expected(hparams, "", 0, tensors.outside)
        return
    for stack, parts in tensors.stacks.items():
        if layer < _depth(hparams, stack):
            yield from shapes.expected(hparams, f"{stack}.{layer}.", layer, parts)


def _depth(hparams: HParams, stack: str) -> int:
    return (
        hparams.number("decoder_block_count", default=hparams.n_layer) if stack == "dec.blk" else hparams.n_main_layer
    )


def expected_tensors(hparams: HParams, layout: Layout) -> Iterator[Expected]:
    """Without the layers of `blk` that are absent as a whole, which are another finding."""
    blocks, stacks = blocks_of(layout), hparams.record.tensors.stacks
    depth = max((_depth(hparams, stack) for stack in stacks), default=0)
    yield from _expected_in(hparams, None)
    for layer in range(min(depth, MOST_LAYERS)):
        if "blk" not in stacks or (blocks and layer in blocks.layers):
            yield from _expected_in(hparams, layer)


def is_transposed_table(hparams: HParams, tensor: Tensor) -> bool:
    width, tokens = hparams.number("embedding_length"), hparams.n_vocab
    return tensor.name in ("token_embd.weight", "output.weight") and width != tokens and tensor.shape == (width, tokens)


def misfits(hparams: HParams, layout: Layout) -> Iterator[tuple[Expected, Tensor | None]]:
    """Tensors of another shape, and None for one that is missing."""
    for expected in expected_tensors(hparams, layout):
        tensor = hparams.model.tensors.get(expected.name)
        if tensor is None:
            if expected.required and hparams.model.is_whole:
                yield expected, None
        elif not expected.fits(tensor) and not is_transposed_table(hparams, tensor):
            yield expected, tensor


def is_sound(hparams: HParams, layout: Layout) -> bool:
    return not any(misfits(hparams, layout)) and not any(value_faults(hparams))


def _guesses(hparams: HParams, key: str, expected: Expected, tensor: Tensor) -> list[int]:
    """Values that would give the tensor's size if the key were a term, a factor or a divisor of it."""
    pairs = zip(ne_of(expected.shape_for(tensor)), ne_of(tensor.shape), strict=False)
    wanted, found = next(((a, b) for a, b in pairs if a != b), (0, 0))
    now = hparams.number(key, default=hparams.n_embd_head if key == "rope.dimension_count" else 0)
    factors = (1, 2, hparams.n_embd_head, *(hparams.number(other) for other in _FACTOR_KEYS))
    guesses = {now + found - wanted, now * found // (wanted or 1), now * wanted // (found or 1)}
    return sorted(guess for guess in guesses | {found // factor for factor in factors if factor} if guess > 0)


def culprits(hparams: HParams, layout: Layout) -> list[tuple[str, int]]:
    """Each key that alone accounts for every misfit, with the value that the tensors call for."""
    if hparams.model not in _culprits:  # four rules ask, and the search tries many values
        _culprits[hparams.model] = _search(hparams, layout)
    return _culprits[hparams.model]


def _search(hparams: HParams, layout: Layout) -> list[tuple[str, int]]:
    expected, tensor = next(misfits(hparams, layout), (None, None))
    if expected is None:
        return []
    if tensor is None:  # with a wrong count of experts, the wrong kind of feed-forward is looked for
        router = next((t for name, t in hparams.model.tensors.items() if name.endswith(".ffn_gate_inp.weight")), None)
        count = router.rows if router else 0
        return [("expert_count", count)] if is_sound(hparams.suppose({"expert_count": count}), layout) else []
    blamed = []
    for key in (key for key in _SHAPING_KEYS if not isinstance(hparams.get(key), list)):
        for guess in _guesses(hparams, key, expected, tensor):
            supposed = hparams.suppose({key: guess})
            near = _expected_in(supposed, layer_number(tensor.name))  # much cheaper than trying every layer
            if any(each.name == tensor.name and each.fits(tensor) for each in near) and is_sound(supposed, layout):
                blamed.append((key, guess))
                break
    return blamed
