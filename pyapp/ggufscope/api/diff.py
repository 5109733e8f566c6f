"""What differs between two models."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ggufscope.api.budget import Budget
from ggufscope.api.host import Hosted
from ggufscope.arch.kinds import kind_of
from ggufscope.compare import side_by_side, tokens
from ggufscope.compare.changes import TokenChanges
from ggufscope.compare.comparison import SAMPLE_BYTES, Comparison
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.reports.comparison import Compared


@dataclass(frozen=True)
class DiffOptions:
    headers_only: bool
    pattern: str | None
    rules: Sequence[str]
    budget: str | None


async def table(*models: Hosted) -> list[side_by_side.Row]:
    return side_by_side.side_by_side([(each.model, await each.layout(), await each.overview()) for each in models])


async def token_changes(a: Hosted, b: Hosted, names: tuple[str, str] = ("A", "B")) -> TokenChanges:
    changes = partial(tokens.token_changes, a.model, b.model)
    return await changes(lambda model: (a if model is a.model else b).tokenizer(), a.host.render, names)


def require_imatrix(imatrix: Model | None) -> None:
    if imatrix and kind_of(imatrix) != "imatrix":
        raise Error(f"{imatrix.name} is no importance matrix, which --imatrix needs.")


async def diff(a: Hosted, b: Hosted, imatrix: Model | None, options: DiffOptions) -> tuple[Compared, bool]:
    """With whether only a sample was read though none was asked for. If it is cancelled, it gives what it has."""
    budget = Budget.of(options.budget)
    require_imatrix(imatrix)
    comparison = await Comparison.of(a.model, b.model, options.rules, options.pattern)
    if "npy" in (a.model.format, b.model.format) and not comparison.results:
        raise Error("No tensor has the array's name or size. Name the one that it holds with --tensors.")
    compared = Compared(comparison, await table(a, b), await token_changes(a, b))
    if options.headers_only:
        return compared, False
    most = budget.within(comparison.download, SAMPLE_BYTES)
    with suppress(asyncio.CancelledError):
        await comparison.run(most, imatrix)
    return compared, most != budget.bytes
