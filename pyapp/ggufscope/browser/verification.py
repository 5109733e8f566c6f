"""The Compare view's verdict on a conversion or quant, and its plot of all the open quants."""

import asyncio
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from ggufscope.api.verify import token_verdict
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.compare.comparison import SAMPLE_BYTES
from ggufscope.compare.measures import Errors
from ggufscope.compare.pair import Pair
from ggufscope.formats.catalogue import quant_in
from ggufscope.reports import formats
from ggufscope.reports.verification import Verification, method, render_verification, role_row, row_of, verification_of
from ggufscope.text import printable
from ggufscope.verification import reading
from ggufscope.verification.judgement import Judgement
from ggufscope.verification.origin import may_come_from
from ggufscope.verification.tensor import Judged
from ggufscope.verification.verdict import VerifiedModel, result_of

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Origin:
    model: int
    source: int
    quants: list[int]  # all the open models that may come from the source


@dataclass(frozen=True)
class QuantRow:
    id: int
    label: str
    cells: list[str]
    roles: list[list[str]]
    result: VerifiedModel


@dataclass(frozen=True)
class Verdicts:
    rows: list[QuantRow]
    method: str
    is_due: bool
    download: int
    sample: int | None  # bytes; None where all costs no more


async def origin_of(engine: Engine, a: int, b: int, models: list[int]) -> Origin | None:
    async def comes(model: int, source: int) -> bool:
        make = partial(may_come_from, engine.model(model), engine.model(source))
        return model != source and await engine.once((model, source), "origin", make)

    for model, source in ((a, b), (b, a)):
        if await comes(model, source):
            return Origin(
                model, source, [each for each in models if each in engine.models and await comes(each, source)]
            )
    return None


async def _judgements(engine: Engine, models: list[int], source: int, imatrix: int | None) -> list[Judgement]:
    found: list[Judgement] = []
    weighting = None if imatrix is None else engine.model(imatrix)

    async def make(model: int) -> Judgement:
        compare = partial(token_verdict, hosted(engine, model), hosted(engine, source), list(found))
        tokens = await engine.once((model, source), "token verdict", compare)
        judgement = await Judgement.of(engine.model(model), engine.model(source), tokens, weighting)
        judgement.keeps_errors = True
        return judgement

    for model in models:
        found.append(await engine.derived((model, source), "judgement", imatrix, partial(make, model)))
    return found


async def verify_values(engine: Engine, models: list[int], source: int, imatrix: int | None, sample: bool) -> None:
    """`verdicts` gives the results, also while this runs and after it has been cancelled."""
    passes = Counter(() if sample else ((model, source) for model in models))
    engine.verifying += passes
    try:
        await reading.read_values(await _judgements(engine, models, source, imatrix), SAMPLE_BYTES if sample else None)
    finally:
        engine.verifying -= passes


def _errors_of(tensor: Judged, pair: Pair, *, is_swapped: bool) -> Errors | None:
    """Only if the same numbers were held against each other."""
    own, other = (pair.other, pair.own) if is_swapped else (pair.own, pair.other)
    if not (tensor.tally and (errors := tensor.tally.errors) and (aligned := pair.aligned)):
        return None
    is_same = (tensor.pair.own.keys, tensor.pair.other.keys) == (own.keys, other.keys)
    is_same &= (tensor.aligned.said, tensor.aligned.own.shape) == (aligned.said, aligned.own.shape)
    is_same &= [step.name for step in tensor.pair.steps] == [step.name for step in pair.steps]
    if not is_same or (is_swapped and aligned.said):
        return None
    return replace(errors, own_squares=errors.other_squares, other_squares=errors.own_squares) if is_swapped else errors


async def measured(engine: Engine, own: int, other: int, pair: Pair) -> Errors | None:
    """What verifying has measured of a pair, or is about to, so that the Values pane needs no pass of its own."""
    for models, name in (((own, other), pair.own.key), ((other, own), pair.other.key)):
        while True:
            judgement: Judgement | None = engine.kept(models, "judgement")
            tensor = judgement.by_name.get(name) if judgement else None
            if not engine.verifying[models] or (judgement and not (tensor and tensor.is_due)):
                break
            await asyncio.sleep(_POLL_SECONDS)
        if tensor and (errors := _errors_of(tensor, pair, is_swapped=models[0] != own)):
            return errors
    return None


def _verification(judgements: list[Judgement], names: list[str]) -> Verification:
    results = [result_of(each, name) for each, name in zip(judgements, names, strict=True)]
    return verification_of(results, judgements[0].source, judgements[0].imatrix, [])


async def verdicts(engine: Engine, models: list[int], names: list[str], source: int, imatrix: int | None) -> Verdicts:
    judgements = await _judgements(engine, models, source, imatrix)
    whole, download = _verification(judgements, names), reading.download(judgements)
    rows = [
        QuantRow(
            id=model,
            label=printable(quant_in(each.name) or each.name),
            cells=list(map(printable, row_of(each))),
            roles=[list(map(printable, role_row(role))) for role in each.roles],
            result=each,
        )
        for model, each in zip(models, whole.models, strict=True)
    ]
    sample = SAMPLE_BYTES * len(models)
    is_due = any(tensor.is_due for each in judgements for tensor in each.tensors)
    return Verdicts(rows, printable(method(whole.imatrix)), is_due, download, sample if download > sample else None)


async def verification_report(
    engine: Engine, models: list[int], names: list[str], source: int, imatrix: int | None, form: formats.Format
) -> str:
    return render_verification(_verification(await _judgements(engine, models, source, imatrix), names), form)
