"""A whole checkpoint against its config.json: where its text model lies, and how much of it can be judged."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from ggufscope import jobs
from ggufscope.arch.checkpoint import names
from ggufscope.arch.checkpoint.config import Config
from ggufscope.arch.checkpoint.tensors import Tensors
from ggufscope.arch.conversion import BUFFERS, PRETRAINING_HEADS, XIELU
from ggufscope.arch.hparams import MOST_LAYERS
from ggufscope.arch.layers import Layout
from ggufscope.arch.registry import architecture_name, config_of
from ggufscope.arch.tensor_names import is_output, split_layer
from ggufscope.checks.checkpoint.config import mistyped_fields
from ggufscope.checks.checkpoint.matching import OUTSIDE, Absent, Matching
from ggufscope.checks.checkpoint.stored import has_own_code, is_consolidated, is_for_mlx, stored_in
from ggufscope.checks.examined import State
from ggufscope.checks.rule import Subject, tensors_of
from ggufscope.model import Model
from ggufscope.text import listed, plural, quoted, shorten

_WRAPPED_ROOTS = (
    *("model.language_model.", "language_model.model.", "language_model.", "model.text_model.", "text_model."),
    *("model.language_model.model.", "thinker.model.", "llm.model."),
)
_UNTRAINED = re.compile("|".join(drop.pattern for drop in (BUFFERS, PRETRAINING_HEADS, XIELU)))


@dataclass
class Comparison:
    matching: Matching | None = None
    reason: str = ""  # why there is none
    prefix: str = ""  # that all names have, and no loader expects
    layers: dict[str, list[int]] = field(default_factory=dict)  # those stored, by the record's stack
    is_whole: bool = True  # whether a tensor that is not here is missing
    strays: list[str] = field(default_factory=list)  # in a layer, where the design has no such tensor
    others: list[str] = field(default_factory=list)  # outside the text model's stated layers


_known: WeakKeyDictionary[Model, Comparison] = WeakKeyDictionary()


async def compared(model: Model, layout: Layout) -> Comparison:
    if model not in _known:
        _known[model] = await _compare(model, layout)
    return _known[model]


async def comparison_of(subject: Subject) -> Comparison:
    return await compared(subject.model, subject.layout)


def _roots(config: Config, naming: names.Naming) -> list[str]:
    wrapped = _WRAPPED_ROOTS if config.wrapper else _WRAPPED_ROOTS[:1] if config.type.loads_wrapped else ()
    return [*wrapped, *naming.roots, *(["transformer."] if config.head == "ForQuestionAnswering" else []), ""]


def _root_of(config: Config, naming: names.Naming, stacks: Collection[str]) -> str | None:
    first = next(iter(naming.stacks.values()))
    return next((root for root in _roots(config, naming) if root + first in stacks), None)


async def _compare(model: Model, layout: Layout) -> Comparison:
    config, stored, name = config_of(model), await stored_in(model), architecture_name(model)
    if not name or not config:
        return Comparison(reason=f"there are no rules for {quoted(name)}" if name else "no config.json names its type")
    if any(mistyped_fields(config)):
        return Comparison(reason="config.json does not give them")
    if stored.wrapped or not model.tensors:
        return Comparison(reason="no tensor has a name that its loader takes")
    stacks = {stack.prefix: list(stack.layers) for stack in layout.stacks}
    is_mistrals = is_consolidated(model) and config.type.naming is names.LLAMA
    naming = names.CONSOLIDATED if is_mistrals else config.type.naming
    if (other := config.type.other_naming) and _root_of(config, other, stacks) is not None:
        naming = other
    tensors, root = Tensors(config, naming), _root_of(config, naming, stacks)
    roots, first = _roots(config, naming), next(iter(naming.stacks.values()))
    # Any of these may arrange the tensors otherwise than transformers does.
    is_own = has_own_code(model) or is_for_mlx(model) or is_mistrals or config.is_foreign
    if root is None and is_own:
        return Comparison(reason="its layers are not where transformers has them")
    if root is None and (prefix := next((p.removesuffix(first) for p in stacks if p.endswith(f".{first}")), "")):
        own = next((own for own in tensors.naming.roots if f".{prefix}".endswith(f".{own}")), "")
        return Comparison(reason="no tensor has a name that its loader takes", prefix=prefix.removesuffix(own))
    if "fc" in stored.modules:
        return Comparison(reason="it seems to draft tokens for another model")

    if root is None:
        root = next((root for root in roots if any(name.startswith(root) for name in model.tensors)), "")
    found = Comparison(matching := Matching(tensors, stored, root))
    found.layers = {stack: stacks.get(matching.prefix(stack), []) for stack in tensors.naming.stacks}
    has_all = all(len(layers) >= tensors.depth(stack) for stack, layers in found.layers.items())
    is_piece = len(model.files) == 1 and not has_all and model.name.lower() != "model.safetensors" and not is_mistrals
    found.is_whole = model.is_whole and not is_piece
    await _match(found, matching)
    if is_own and (strays := [name for name in found.strays if name.endswith((".weight", ".bias"))]):
        return Comparison(reason=f"{shorten(strays[0], 120)} shows a layout other than that of transformers")
    defaulted = (name for name, usual in config.type.defaults.items() if type(usual) is int)
    if has_own_code(model) and matching.misfits and not all(map(config.field_source, defaulted)):
        return Comparison(reason="config.json leaves some sizes to the model's own code")
    return found


async def _match(found: Comparison, matching: Matching) -> None:
    tensors, judged = matching.tensors, set()
    if not tensors.config.is_in_unknown_wrapper:
        matching.match(OUTSIDE)
    for stack, layers in found.layers.items():
        depth = min(tensors.depth(stack), MOST_LAYERS)
        for layer in (layer for layer in layers if layer < depth):
            await jobs.progress("Checking the layers", layer, depth)
            matching.match((stack, layer))
            judged.add(f"{matching.prefix(stack)}.{layer}")
    async for tensor in tensors_of(tensors.config.model):
        is_unused = _UNTRAINED.search(tensor.name) or (tensors.config.head and is_output(tensor.name))
        if tensor.name not in matching.taken and not is_unused:
            (found.strays if split_layer(tensor.name)[0] in judged else found.others).append(tensor.name)
    config = tensors.config
    has_head = found.others or any(map(is_output, matching.taken))
    if not config.class_name and matching.root in tensors.naming.roots and not config.is_tied and not has_head:
        matching.absent.append(Absent("lm_head.weight", "output.weight"))  # only a model with a head has that root


def _part_of(name: str) -> str:
    """The module that holds it, as `model.visual`."""
    layer, parts = split_layer(name)[0], name.split(".")
    return layer if parts[1:2] == ["layers"] and parts[0] == "model" else ".".join(parts[: 1 + (parts[0] == "model")])


def held_against(model: Model) -> tuple[State, str]:
    """What the header was held against apart from its format, once the rules have run."""
    found = _known.get(model) or Comparison(reason="there are no rules for this kind of file")
    if not found.matching:
        return "skipped", f". Names and shapes were not checked, since {found.reason}."
    gaps = []
    if parts := [shorten(part, 60) for part in dict.fromkeys(map(_part_of, found.others))]:
        gaps.append(f"Names and shapes were not checked in {listed(parts)}.")
    if unchecked := len(found.matching.unchecked):
        gaps.append(f"The shapes of {plural(unchecked, 'packed weight')} were not checked.")
    if model.is_whole and not found.is_whole:
        gaps.append("The file seems to hold only a part of the model.")
    return "partial" if gaps else "checked", " ".join([" and config.json.", *gaps]).rstrip()
