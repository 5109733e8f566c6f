"""The tensors that the converter makes from config.json, held against their recomputed values."""

import numpy as np

from ggufscope.arch.conversion import MADE
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import UnknownError
from ggufscope.compare.config_keys import shown
from ggufscope.errors import Error
from ggufscope.model import Finding, Model
from ggufscope.quants.block import Array
from ggufscope.verification.beside_config import small_values
from ggufscope.verification.key_verdict import KeyVerdict

_ROUNDING = 1e-4  # the converter works in float32, and a large factor magnifies its errors


def _fault(name: str, values: Array, right: Array | None, scaling: str) -> str | None:
    if right is None:
        is_harmless = name == rope.FREQS and bool(np.all(values == 1))
        return None if is_harmless else f"{name} changes RoPE's frequencies, which config.json does not ask for."
    if len(values) != len(right):
        return f"{name} has {len(values):,} values, but {scaling} gives {len(right):,}."
    wrong = np.flatnonzero(~np.isclose(values, right, rtol=_ROUNDING, atol=0))
    if not len(wrong):
        return None
    first = f"value {wrong[0]} is {shown(float(values[wrong[0]]))} and should be {shown(float(right[wrong[0]]))}"
    return f"{name} is not what {scaling} gives in {len(wrong):,} of {len(right):,} values: {first}."


async def judge_made_tensors(c: Reading, model: Model, found: KeyVerdict) -> None:
    present = [name for name in model.tensors if MADE.search(name)]
    try:
        made, kind = c.derive(rope.made_tensors), c.derive(rope.kind)
    except UnknownError:
        found.gaps.append("RoPE's factors cannot be recomputed from config.json, so they were not compared.")
        return
    scaling = f"config.json's RoPE scaling of type {shown(kind)}"
    for name, right in made.items():
        is_needed = name != rope.FREQS or bool(np.any(right != 1))
        if name not in present and is_needed and model.is_whole:
            said = f"{name} is missing, so llama.cpp does without {scaling}."
            found.findings.append(Finding("error", "setting-tensor", said, tensor=name))
    for name in present:
        try:
            values = np.array(await small_values(model, [model.tensors[name]]))
        except Error as error:
            found.gaps.append(f"{name} was not compared: {error}")
            continue
        if fault := _fault(name, values, made.get(name), scaling):
            found.findings.append(Finding("error", "setting-tensor", fault, tensor=name))
