"""A rule for the architectures that have no record. It goes by what is usual, so it gives only a note."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import MOST_LAYERS, HParams
from ggufscope.arch.layers import Layer, Stack
from ggufscope.arch.registry import ARCHITECTURES, architecture_name, hparams_of
from ggufscope.checks import expected
from ggufscope.checks.rule import Rules, Subject, info, warning
from ggufscope.model import Finding
from ggufscope.text import shape_text

rules = Rules[Subject]()

_FEWEST_PEERS = 3
_LAYER_KEYS = (*k.PER_LAYER, "attention.sliding_window_pattern")


def _one_difference(prefix: str, layer: Layer, peer: Layer) -> Finding | None:
    """Only a difference of one tensor: a layer of another kind differs in more."""
    lacking, extra = peer.keys() - layer.keys(), layer.keys() - peer.keys()
    reshaped = [role for role in layer.keys() & peer.keys() if layer[role].form != peer[role].form]
    if len(lacking) + len(extra) + len(reshaped) != 1:
        return None
    (role,) = (*lacking, *extra, *reshaped)
    if lacking:
        return warning(f"The file lacks {prefix}.{role}, which all other layers of its kind have.")
    tensor = layer[role].tensors[0]
    if extra:
        return info(f"No other layer of its kind has a tensor like {tensor.name}.", tensor=tensor.name)
    usual = shape_text(peer[role].tensors[0].shape)
    said = f"{tensor.name} is {shape_text(tensor.shape)}, but {usual} in all other layers of its kind."
    return warning(said, tensor=tensor.name)


def _odd_layers(stack: Stack, hparams: HParams) -> Iterator[Finding]:
    def stated(number: int) -> list[int]:
        return [hparams.number(key, number) for key in _LAYER_KEYS]

    usual = [group for group in stack.alike if len(group) >= _FEWEST_PEERS]
    for number in (group[0] for group in stack.alike if len(group) == 1):
        if 0 < hparams.n_main_layer <= number:
            continue
        alike = (stack.layers[group[0]] for group in usual if stated(group[0]) == stated(number))
        differences = (_one_difference(f"{stack.prefix}.{number}", stack.layers[number], peer) for peer in alike)
        if found := next(filter(None, differences), None):
            yield found


@rules.rule("odd-layer")
def layers_are_like_their_peers(subject: Subject) -> Iterator[Finding]:
    model, name, blocks = subject.model, architecture_name(subject.model), expected.blocks_of(subject.layout)
    if not name or name in ARCHITECTURES or not model.is_whole or not blocks:
        return
    if len(blocks.layers) > MOST_LAYERS or sum(map(len, blocks.layers.values())) > 50_000:
        return  # no model that llama.cpp loads is like this, and comparing would take long
    if odd := list(_odd_layers(blocks, hparams_of(model))):
        first = min(odd, key=lambda each: each.severity == "info")
        others = f" Other layers differ too: {len(odd) - 1}." if odd[1:] else ""
        yield replace(
            first,
            severity="info",
            message=f"{first.message}{others} Unless that is by design, llama.cpp refuses the file: convert it again.",
        )
