"""Matrices whose magnitude is far from that of the same matrix in other layers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median_low

from ggufscope.arch.tensor_names import component_of
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.reading import Reading
from ggufscope.model import Finding
from ggufscope.text import shorten

_LEAST_LAYERS = 3
_NOTABLE, _FAR = 8, 16
_FAR_FOR_THE_UNUSUAL = 10_000  # the first and last layers, norms and routers differ widely in healthy models
_STEADY_PARTS = ("attention", "feed-forward", "experts")

_Peers = dict[int, list[Reading]]  # by layer; several where each expert has its own tensor


def _times(a: float, b: float) -> float:
    return max(a / b, b / a)


def _groups(subject: Subject, readings: list[Reading]) -> Iterator[tuple[_Peers, tuple[int, int]]]:
    """With the first and the last layer of their stack."""
    usable = {r.key: r for r in readings if r.kind.dtype.kind == "f" and 0 < r.rms < math.inf and r.zero_share < 0.9}
    for stack in subject.layout.stacks:
        groups: defaultdict[tuple[str, tuple[int, ...]], _Peers] = defaultdict(dict)
        for number, layer in stack.layers.items():
            for role, slot in layer.items():
                if role.endswith("weight") and (found := [usable[key] for key in slot.keys if key in usable]):
                    groups[role, slot.form[0]][number] = found
        outermost = min(stack.layers), max(stack.layers)
        yield from ((by_layer, outermost) for by_layer in groups.values() if len(by_layer) >= _LEAST_LAYERS)


def findings(subject: Subject, readings: list[Reading]) -> Iterator[Finding]:
    if subject.kind not in ("model", "projector"):
        return
    for by_layer, outermost in _groups(subject, readings):
        usual = median_low(reading.rms for layer in by_layer.values() for reading in layer)
        for number, layer in by_layer.items():
            worst = max(layer, key=lambda reading: _times(reading.rms, usual))
            times = _times(worst.rms, usual)
            if times < (_NOTABLE if worst.is_matrix else _NOTABLE**2):
                continue
            steady = worst.is_matrix and number not in outermost and component_of(worst.key) in _STEADY_PARTS
            sure = worst.is_whole or worst.rms > usual  # a sample may have met only dead rows
            far = times >= (_FAR if steady and sure else _FAR_FOR_THE_UNUSUAL)
            meaning = (
                "llama.cpp runs it, but a wrong scale, a bad merge or damage looks like this, and spoils the output."
                if far
                else "Some healthy models have such a layer."
            )
            message = (
                f"{shorten(worst.key, 120)} is {times:.3g} times {'larger' if worst.rms > usual else 'smaller'} in "
                f"magnitude than the same tensor in other layers: an RMS of about {worst.rms:.3g} against {usual:.3g}. "
                f"{meaning} If the output is poor, compare it with the original's."
            )
            yield Finding("warning" if far else "info", "outlying-layer", message, worst.key)
