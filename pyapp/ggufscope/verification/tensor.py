"""One tensor of a model with its source, and what has been found of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ggufscope.compare.pair import Aligned, Pair
from ggufscope.verification.tally import ExactTally, LossyTally, Tally
from ggufscope.verification.tolerance import Tolerance, is_lossy, of_both, tolerance_of


@dataclass(frozen=True)
class Cause:
    """Tensors with the same code and text are reported together."""

    code: str
    text: str  # a sentence without its full stop, which the places follow
    advice: str = ""
    detail: str = ""  # of this tensor, for brackets
    is_certain: bool = True  # or else the model is unverified, not wrong


@dataclass(eq=False)
class Judged:
    pair: Pair  # `own` is the model's
    with_imatrix: bool  # whether one may have been used to quantize it
    tally: Tally | None = None
    is_sample: bool = False
    is_weighted: bool = False
    failure: str | None = None  # why it cannot be judged
    cause: Cause | None = None

    @property
    def name(self) -> str:
        return self.pair.own.key

    @property
    def aligned(self) -> Aligned:
        """For callers that have made sure that it is."""
        assert self.pair.aligned
        return self.pair.aligned

    @property
    def is_due(self) -> bool:
        return not self.failure and bool(self.pair.aligned) and (self.is_sample or not self.tally)

    @property
    def has_quantized_source(self) -> bool:
        """Which the model need not have been made from: both may be quants of a third."""
        return self.pair.context.models[0].format == "gguf" and is_lossy(self.pair.other)

    @cached_property
    def own_tolerance(self) -> Tolerance | None:
        return tolerance_of(self.pair.own, with_imatrix=self.with_imatrix)

    @cached_property
    def tolerance(self) -> Tolerance | None:
        """None where the values must be exact."""
        with_imatrix = was_calibrated(self.pair.context.models[0].metadata)
        source = self.has_quantized_source and tolerance_of(self.pair.other, with_imatrix=with_imatrix)
        return of_both(self.own_tolerance, source) if source else self.own_tolerance

    def new_tally(self) -> Tally:
        rows = self.aligned.own.slice_rows
        if self.tolerance:
            return LossyTally(rows, self.tolerance)
        is_computed = self.aligned.rounds or bool(self.pair.other.packed)
        return ExactTally(rows, self.pair.own.tensor.type, is_computed=is_computed)


def was_calibrated(keys: Iterable[str]) -> bool:
    return any(key.startswith("quantize.imatrix.") for key in keys)
