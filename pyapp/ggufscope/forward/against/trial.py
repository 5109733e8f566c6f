"""One array of the other side, held against one step."""

from dataclasses import dataclass

from ggufscope.forward.against.judge import Judged, judge
from ggufscope.forward.against.other import Seen
from ggufscope.forward.plan import Step
from ggufscope.forward.run import Values
from ggufscope.quants.block import Array

ONE_LAYER = 48  # steps, at about the most


@dataclass(frozen=True)
class Segment:
    """The steps behind a value, back to where the other side's values were last taken over."""

    steps: dict[str, Step]
    given: Values


@dataclass(frozen=True, eq=False)
class Trial:
    step: Step
    seen: Seen
    segment: Segment
    expected: Array
    noisy: list[Array]  # empty if the two sides differ in width
    judged: Judged
    nmse: float  # of the model's own values
    needs_types: bool = False  # rounding alone does not explain it

    def judge(self, expected: Array, seen: Seen | None = None) -> Judged:
        """Other values in place of the expected ones, with the same noise."""
        noisy = [each - self.expected + expected for each in self.noisy]
        return judge(self.step, seen or self.seen, expected, noisy, each_token=is_near(self.seen, self.segment))


def is_near(seen: Seen, segment: Segment) -> bool:
    return not seen.printed and len(segment.steps) <= ONE_LAYER
