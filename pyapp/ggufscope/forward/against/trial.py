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
    n_tokens: int
    seen: Seen
    segment: Segment
    expected: Array
    noisy: list[Array]  # empty if the two sides differ in width
    judged: Judged
    nmse: float  # of the model's own values
    strictly: "Trial | None" = None  # the same with the noise of rounding alone, if it then diverges
    rivals: tuple["Trial", ...] = ()  # of the other steps that the array may be, which it fits no better

    @property
    def first_token(self) -> int | None:
        """The place of the first one that is off."""
        seen, rows = self.seen, self.judged.bad_rows
        return (
            self.n_tokens - seen.n_rows + int(seen.printed[0][rows[0]] if seen.printed else rows[0])
            if rows.size
            else None
        )

    def judge(self, expected: Array, seen: Seen | None = None) -> Judged:
        """Other values in place of the expected ones, with the same noise."""
        noisy = [each - self.expected + expected for each in self.noisy]
        return judge(self.step, seen or self.seen, expected, noisy, each_token=is_near(self.seen, self.segment))


def is_near(seen: Seen, segment: Segment) -> bool:
    return not seen.printed and len(segment.steps) <= ONE_LAYER
