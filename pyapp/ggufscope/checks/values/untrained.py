"""An adapter that changes nothing. Training starts with one factor of each pair at zero."""

from collections.abc import Iterator

from ggufscope.adapters.lora import pairs_of
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.reading import Reading
from ggufscope.model import Finding
from ggufscope.text import plural, some


def findings(subject: Subject, readings: list[Reading]) -> Iterator[Finding]:
    """Some pairs at zero are usual, such as those of a vision tower after training on text."""
    pairs = pairs_of(subject.model) if subject.kind == "adapter" else []
    is_zero = {reading.key: reading.all_zero for reading in readings}
    zeroed = []
    for pair in pairs:
        factors = [tensor.name for tensor in (pair.b, pair.a, pair.between) if tensor]
        if all(is_zero.get(name) is False for name in factors):
            return
        zeroed += [name for name in factors if is_zero.get(name)][:1]
    if 2 * len(zeroed) > len(pairs):  # a sample does not reach every tensor
        which = "Every pair" if len(zeroed) == len(pairs) else f"Each of the {plural(len(zeroed), 'pair')} read"
        message = (
            f"{which} has a matrix that is all zeros ({some(zeroed, 2)}), so the LoRA loads and changes nothing. It "
            "was saved before training, or its weights got no gradients or were not gathered. Train and save it again."
        )
        yield Finding("warning", "untrained-adapter", message, zeroed[0])
