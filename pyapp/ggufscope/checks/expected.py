"""A GGUF's tensors against those that its hyperparameters call for, and the key to blame when they differ."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from ggufscope.arch import keys as k
from ggufscope.arch import shapes
from ggufscope.arch.hparams import MOST_LAYERS, HParams, as_count
from ggufscope.arch.layers import Layout, Stack
from ggufscope.arch.registry import architecture_name, architecture_of, hparams_of
from ggufscope.arch.shapes import Expected, ne_of
from ggufscope.arch.tensor_names import layer_number
from ggufscope.arch.words import WORDS, Words
from ggufscope.checks.hparam_values import value_faults
from ggufscope.model import Model, Tensor

_SHAPING_KEYS = tuple(key for key in WORDS.values() if k.KEYS[key].type == "uint32")
_FACTOR_KEYS = (k.N_EMBD_HEAD_K, k.N_ROT, k.N_HEAD, k.N_HEAD_KV)

_listed: WeakKeyDictionary[Model, list[Expected]] = WeakKeyDictionary()
_culprits: WeakKeyDictionary[Model, list[tuple[str, int]]] = WeakKeyDictionary()


def is_foreign(model: Model) -> bool:
    """Whether it names an architecture whose loader we have not read, so that we can be sure of little."""
    return bool(architecture_name(model)) and not architecture_of(model)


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
    for key in filter(hparams.has, (k.N_LAYER, *_SHAPING_KEYS)):
        value, form = hparams.get(key), k.KEYS[key].form
        is_per_layer = isinstance(value, list) and (
            form == "pattern" or (form == "per layer" and hparams.n_layer in (0, len(value)))
        )
        if any(as_count(item) is None for item in (value if is_per_layer else [value])):
            return None
    return hparams


def depth_of(hparams: HParams, stack: str) -> int:
    usual = "n_layer" if hparams.record.nextn else "n_main_layer"
    return Words(hparams).size(hparams.record.tensors.depths.get(stack, usual))


def repeats(hparams: HParams) -> range:
    """The layers that block_count counts, but that only run a stored layer again."""
    cache, layers = hparams.record.cache, min(hparams.n_layer, MOST_LAYERS)
    return range(depth_of(hparams, "blk"), layers) if cache and cache.loops == "passes" else range(0)


def prediction_layers(hparams: HParams) -> range:
    """Those that the keys announce, and the architecture has a place for."""
    return range(max(hparams.n_main_layer, 0), min(hparams.n_layer, MOST_LAYERS) if hparams.record.nextn else 0)


def goes_without_prediction(hparams: HParams) -> bool:
    """llama.cpp then asks for none of those layers."""
    return hparams.record.nextn == "optional" and not hparams.predicts_from(hparams.n_main_layer)


def _expected_in(hparams: HParams, layer: int | None) -> Iterator[Expected]:
    """None stands for what lies outside the layers."""
    tensors = hparams.record.tensors
    if layer is None:
        yield from shapes.resolved(Words(hparams), "", tensors.outside)
        return
    is_optional = layer in prediction_layers(hparams) and goes_without_prediction(hparams)
    for stack, parts in tensors.stacks.items():
        if layer < depth_of(hparams, stack):
            listed = shapes.resolved(Words(hparams, layer, prefix := f"{stack}.{layer}."), prefix, parts)
            yield from (replace(each, required=False) for each in listed) if is_optional else listed


def _all_expected(hparams: HParams, layout: Layout) -> Iterator[Expected]:
    blocks = blocks_of(layout)
    depth = max(depth_of(hparams, stack) for stack in hparams.record.tensors.stacks)
    yield from _expected_in(hparams, None)
    for layer in repeats(hparams) if blocks else ():  # each has the weights of a stored layer, and scales of its own
        weights = blocks and blocks.layers.get(layer % (depth or 1))
        yield from shapes.scales(Words(hparams, layer), f"blk.{layer}.", weights or ())
    for layer in range(min(depth, MOST_LAYERS)):
        is_present = blocks and layer in blocks.layers
        yield from (each for each in _expected_in(hparams, layer) if is_present or not each.name.startswith("blk."))


def expected_tensors(hparams: HParams, layout: Layout) -> Iterable[Expected]:
    """Without the layers of `blk` that are absent as a whole, which are another finding."""
    if hparams.supposed:
        return _all_expected(hparams, layout)
    if hparams.model not in _listed:  # most rules ask
        _listed[hparams.model] = list(_all_expected(hparams, layout))
    return _listed[hparams.model]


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


def _keys_behind(hparams: HParams, tensor: Tensor) -> list[str]:
    """Those that were read for the tensors of its layer."""
    watched = hparams_of(hparams.model)
    list(_expected_in(watched, layer_number(tensor.name)))
    return [key for key in _SHAPING_KEYS if key in watched.keys_read and key != k.N_NEXTN]


def _search(hparams: HParams, layout: Layout) -> list[tuple[str, int]]:
    expected, tensor = next(misfits(hparams, layout), (None, None))
    if expected is None:
        return []
    if tensor is None:  # with a wrong count of experts, the wrong kind of feed-forward is looked for
        router = next((t for name, t in hparams.model.tensors.items() if name.endswith(".ffn_gate_inp.weight")), None)
        count = router.rows if router else 0
        return [("expert_count", count)] if is_sound(hparams.suppose({"expert_count": count}), layout) else []
    blamed = []
    for key in (key for key in _keys_behind(hparams, tensor) if not isinstance(hparams.get(key), list)):
        for guess in _guesses(hparams, key, expected, tensor):
            supposed = hparams.suppose({key: guess})
            near = _expected_in(supposed, layer_number(tensor.name))  # much cheaper than trying every layer
            if any(each.name == tensor.name and each.fits(tensor) for each in near) and is_sound(supposed, layout):
                blamed.append((key, guess))
                break
    return blamed
