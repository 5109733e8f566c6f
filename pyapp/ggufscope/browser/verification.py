"""The Compare view's verdict on a conversion or quant, and its plot of all the open quants."""

from dataclasses import dataclass
from functools import partial

from ggufscope.api.verify import token_verdict
from ggufscope.browser.engine import Engine
from ggufscope.browser.hosting import hosted
from ggufscope.compare.comparison import SAMPLE_BYTES
from ggufscope.formats.catalogue import quant_in
from ggufscope.reports import formats
from ggufscope.reports.verification import Verification, method, render_verification, role_row, row_of, verification_of
from ggufscope.text import printable
from ggufscope.verification import reading
from ggufscope.verification.judgement import Judgement
from ggufscope.verification.origin import may_come_from
from ggufscope.verification.verdict import VerifiedModel, result_of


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
        return await Judgement.of(engine.model(model), engine.model(source), tokens, weighting)

    for model in models:
        found.append(await engine.derived((model, source), "judgement", imatrix, partial(make, model)))
    return found


async def verify_values(engine: Engine, models: list[int], source: int, imatrix: int | None, sample: bool) -> None:
    """`verdicts` gives the results, also while this runs and after it has been cancelled."""
    await reading.read_values(await _judgements(engine, models, source, imatrix), SAMPLE_BYTES if sample else None)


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
