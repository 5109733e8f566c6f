"""Rules for the architectures that have no blueprint. They go by what is usual, so they report no error."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from ggufscope.architecture.layers import Layer, Stack
from ggufscope.architecture.summary import architecture
from ggufscope.checks import architectures, expected
from ggufscope.checks.blueprints import BLUEPRINTS
from ggufscope.checks.hyperparameters import Hyperparameters
from ggufscope.checks.rule import Rules, Subject, finding, info, tensors_of, warning
from ggufscope.model import Finding
from ggufscope.text import shape_text, some

rules = Rules[Subject]()

FEWEST_PEERS = 3
_LAYER_KEYS = (*architectures.PER_LAYER_KEYS, "attention.sliding_window_pattern")
_FIRST_LAYER_DIFFERS = ("rwkv7", "arwkv7", "modern-bert")
_NUMBER = re.compile(r"(?<=\.)\d+(?=\.)")
_SUFFIX = re.compile(r"\.(weight|bias|\w*scale)$")


def one_difference(prefix: str, layer: Layer, peer: Layer) -> Finding | None:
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
        return finding("info", f"No other layer of its kind has a tensor like {tensor.name}.", tensor=tensor.name)
    usual = shape_text(peer[role].tensors[0].shape)
    said = f"{tensor.name} is {shape_text(tensor.shape)}, but {usual} in all other layers of its kind."
    return warning(said, tensor=tensor.name)


def _odd_layers(stack: Stack, keys: Hyperparameters) -> Iterator[Finding]:
    def stated(number: int) -> list[int]:
        return [keys.number(key, number) for key in _LAYER_KEYS]

    usual = [group for group in stack.alike if len(group) >= FEWEST_PEERS]
    for number in (group[0] for group in stack.alike if len(group) == 1):
        if 0 < keys.main_layers <= number or (number == 0 and keys.architecture in _FIRST_LAYER_DIFFERS):
            continue
        peers = (stack.layers[group[0]] for group in usual if stated(group[0]) == stated(number))
        differences = (one_difference(f"{stack.prefix}.{number}", stack.layers[number], peer) for peer in peers)
        if found := next(filter(None, differences), None):
            yield found


@rules.rule("shapes-unchecked")
def say_what_was_not_checked(subject: Subject) -> Iterator[Finding]:
    if (name := architecture(subject.model)) in architectures.KNOWN and name not in BLUEPRINTS:
        yield info(
            f"ggufscope has no table of tensors for the architecture {name}, so it held the layers only against "
            "each other. A missing or misshapen tensor may have gone unnoticed."
        )


@rules.rule("odd-layer")
def layers_are_like_their_peers(subject: Subject) -> Iterator[Finding]:
    model, name, blocks = subject.model, architecture(subject.model), expected.blocks_of(subject.layout)
    if not name or name in BLUEPRINTS or not model.is_whole or not blocks:
        return
    if len(blocks.layers) > architectures.MOST_LAYERS or sum(map(len, blocks.layers.values())) > 50_000:
        return  # no model that llama.cpp loads is like this, and comparing would take long
    if odd := list(_odd_layers(blocks, Hyperparameters(model, name))):
        first = min(odd, key=lambda each: each.severity == "info")
        others = f" Other layers differ too: {len(odd) - 1}." if odd[1:] else ""
        yield replace(
            first,
            severity=first.severity if name in architectures.KNOWN else "info",
            message=f"{first.message}{others} Unless that is by design, llama.cpp refuses the file: convert it again.",
        )


@rules.rule("unlisted-tensor")
async def names_belong_to_the_architecture(subject: Subject) -> AsyncIterator[Finding]:
    if (name := architecture(subject.model)) not in architectures.KNOWN or name in BLUEPRINTS:
        return
    import gguf

    number = next((number for number, known in gguf.MODEL_ARCH_NAMES.items() if known == name), None)
    if number is None or number not in gguf.MODEL_TENSORS:
        return
    own = {gguf.TENSOR_NAMES[role] for role in gguf.MODEL_TENSORS[number]}
    anyones = set(gguf.TENSOR_NAMES.values())
    unlisted = defaultdict(list)
    async for tensor in tensors_of(subject.model):
        if (pattern := _NUMBER.sub("{bid}", _SUFFIX.sub("", tensor.name), count=1)) not in own:
            unlisted[pattern in anyones].append(tensor.name)
    if names := unlisted[False] or unlisted[True]:
        yield finding(
            "warning" if unlisted[False] else "info",
            f"The gguf package does not list {some(names)} for the architecture {name}. If llama.cpp has "
            'no use for it, it refuses the file with "wrong number of tensors": use the build that made the file.',
            tensor=names[0],
        )
