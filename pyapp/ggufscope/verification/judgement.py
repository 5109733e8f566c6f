"""One model held against its source: the headers at once, and the values as they are read."""

from __future__ import annotations

from dataclasses import replace

from ggufscope import jobs
from ggufscope.compare.comparison import Comparison
from ggufscope.compare.pair import Pair
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.verification.causes import COARSER_SOURCE, Causes
from ggufscope.verification.key_verdict import KeyVerdict
from ggufscope.verification.keys import judge_keys
from ggufscope.verification.origin import refusal
from ggufscope.verification.tally import ExactTally, LossyTally, Tally
from ggufscope.verification.tensor import Cause, Judged, was_calibrated
from ggufscope.verification.tokens import TokenVerdict
from ggufscope.verification.tolerance import is_lossy


class Judgement:
    def __init__(self, comparison: Comparison, keys: KeyVerdict, tokens: TokenVerdict, imatrix: Model | None) -> None:
        self.model, self.source, self.imatrix = comparison.a, comparison.b, imatrix
        self.comparison, self.keys, self.tokens = comparison, keys, tokens
        self.is_sampled = False
        self.keeps_errors = False
        self._with_imatrix = was_calibrated(self.model.metadata)
        self._is_prepared = False
        self._list_tensors()

    @classmethod
    async def of(cls, model: Model, source: Model, tokens: TokenVerdict, imatrix: Model | None) -> Judgement:
        if reason := refusal(model, source):
            raise Error(reason)
        return cls(await Comparison.of(model, source), await judge_keys(model, source), tokens, imatrix)

    def _list_tensors(self) -> None:
        self.tensors = [self._judged(each.pair) for each in self.comparison.results]
        self.by_name = {each.name: each for each in self.tensors}
        self._causes = Causes(self.tensors)

    def _judged(self, pair: Pair) -> Judged:
        if self.comparison.flipped:  # two checkpoints, of which the source gathers its experts more
            hparams = pair.context.hparams[::-1]
            pair = replace(pair, own=pair.other, other=pair.own, context=replace(pair.context, hparams=hparams))
        tensor = Judged(pair, self._with_imatrix)
        if pair.own.problem or pair.other.problem:
            tensor.failure = pair.problem
        elif is_lossy(pair.own) and not tensor.own_tolerance:
            tensor.failure = f"What {pair.own.tensor.type} can lose is not known."
        return tensor

    async def prepare(self) -> None:
        """Finds partners and transforms where they have to be guessed, and why shapes differ."""
        if self._is_prepared:
            return
        if any(each.pair.guessing for each in self.tensors):
            for at in range(len(self.tensors)):
                await jobs.progress("Trying transforms", at, len(self.tensors))
                await self.comparison.prepare(at)
            self._list_tensors()
        for each in self.tensors:
            if not each.failure and (self._is_cut(each) or not each.pair.aligned):
                each.cause = await self._causes.of_shape(each)
        self._is_prepared = True

    def _is_cut(self, tensor: Judged) -> bool:
        """Only the converter pads a vocabulary."""
        own, source = tensor.pair.own.matrix, tensor.pair.other.matrix
        return self.model.format == self.source.format and own.size != source.size

    async def _cause(self, tensor: Judged, tally: Tally) -> Cause | None:
        if not (tally.passes or _is_requantized_plain(tensor, tally)):
            return await self._causes.of_values(tensor, tally)
        return COARSER_SOURCE if tensor.has_quantized_source and tally.error > 2 * _own_loss(tensor) else None

    async def take(self, tensor: Judged, tally: Tally, *, is_sample: bool, is_weighted: bool) -> None:
        tensor.is_weighted = is_weighted
        if not self._is_cut(tensor):
            tensor.cause = await self._cause(tensor, tally)
        if isinstance(tally, LossyTally) and tally.unjudged:
            tensor.failure = f"The source of {tensor.name} has values that are not finite, which no quant can hold."
        tensor.tally, tensor.is_sample = tally, is_sample


def _own_loss(tensor: Judged) -> float:
    return tensor.own_tolerance.typical if tensor.own_tolerance else 2.0**-8


def _is_requantized_plain(tensor: Judged, tally: Tally) -> bool:
    """llama-quantize makes F32, F16 or BF16 matrices from a GGUF that has 16 bits already. Vectors never had."""
    is_matrix = len(tensor.aligned.own.shape) > 1 and tensor.pair.context.models[0].format == "safetensors"
    return is_matrix and isinstance(tally, ExactTally) and bool(tally.detours) and not tally.overflows
