"""Which models are quants of one another. Nothing in a file says so, and a base model has its fine-tune's shape."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.summary import summarise
from ggufscope.arch.tensor_names import tower_of
from ggufscope.errors import Error
from ggufscope.formats import catalogue, shards
from ggufscope.model import Model
from ggufscope.weights.parameters import matrix_of

K = TypeVar("K")

# What names say of how a model was packed, beside ggml's types.
_PACKING = re.compile(
    r"(?<![a-z0-9])(i1|imat(rix)?|gguf|safetensors|mlx|awq|gptq|bnb|nf4|int\d|\d-?bits?|w\da\d+|dynamic|[qf]\d+)(?![a-z0-9])"
)
_TITLE_KEYS = ("general.name", "general.finetune", "general.version")
_NORM_VALUES = 256


@dataclass(frozen=True)
class Identity:
    """Three clues, of which two must agree."""

    design: str  # what no quantizer changes
    stem: str  # the path without its quant
    title: str  # as the header states it; empty if it does not
    norm: bytes | None  # of a vector that quantizing leaves as it is, and training changes
    quant: str | None  # as the path claims


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", _PACKING.sub("", catalogue.without_quant(name).casefold())).strip()


async def _final_norm(model: Model) -> bytes | None:
    names = [name for name in model.tensors if name.endswith("norm.weight") and tower_of(name) == "text"]
    if not (name := min(names, key=lambda name: (len(name), name), default=None)):
        return None
    matrix = matrix_of(model, model.tensors[name])
    try:
        values = await matrix.values(range(1), range(min(matrix.cols, _NORM_VALUES)))
    except Error:
        return None  # it is cut off, which is reported
    return hashlib.sha256(np.real(values).astype(np.float32).tobytes()).digest()


def design_of(model: Model) -> str | None:
    """None for what is no quant of anything, such as a projector or a draft head."""
    if kind_of(model) != "model" or catalogue.aid_in(model.name) or not model.has_metadata:
        return None
    own = summarise(model)
    return own.architecture and repr((model.format, own.architecture, own.layers, own.hidden, own.heads, own.experts))


async def identity_of(model: Model) -> Identity | None:
    if not (design := design_of(model)):
        return None
    path = shards.beside(model.location.path, model.name)
    whole = model.location.folder.place(path)
    title = _plain(" ".join(stated for key in _TITLE_KEYS if isinstance(stated := model.get(key), str)))
    return Identity(design, _plain(whole), title, await _final_norm(model), catalogue.quant_in(model.name))


def _share_a_norm(a: list[Identity], b: list[Identity]) -> bool:
    return not {each.norm for each in a}.isdisjoint(each.norm for each in b if each.norm)


def _are_one_model(a: list[Identity], b: list[Identity]) -> bool:
    """Each has one stem and one title."""
    if a[0].stem == b[0].stem:
        return _share_a_norm(a, b)
    # A merged LoRA keeps its base model's norms, and often its title. Then both have a Q4_K_M.
    is_repeated = not {each.quant for each in a}.isdisjoint(each.quant for each in b if each.quant)
    return bool(a[0].title) and a[0].title == b[0].title and _share_a_norm(a, b) and not is_repeated


def families(identities: Mapping[K, Identity]) -> list[list[K]]:
    """The quants of each model that has several, in the order given."""
    alike: defaultdict[tuple[str, str, str], list[K]] = defaultdict(list)
    for key, identity in identities.items():
        alike[identity.design, identity.stem, identity.title].append(key)
    by_design: defaultdict[str, list[list[list[K]]]] = defaultdict(list)
    for (design, _, _), keys in alike.items():
        own = [identities[key] for key in keys]
        for family in by_design[design]:
            if all(_are_one_model(own, [identities[key] for key in other]) for other in family):
                family.append(keys)
                break
        else:
            by_design[design].append([keys])
    order = {key: place for place, key in enumerate(identities)}
    found = ([key for keys in family for key in keys] for each in by_design.values() for family in each)
    return [sorted(keys, key=order.__getitem__) for keys in found if len(keys) > 1]
