"""`ggufscope.diff`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from ggufscope.api import diff as api
from ggufscope.library.blocking import wait
from ggufscope.library.model import ModelOrName, Size, opened, size_option
from ggufscope.reports.diff import Diff, diff_of


def diff(
    a: ModelOrName,
    b: ModelOrName,
    *,
    headers_only: bool = False,
    tensors: str | None = None,
    pair: Mapping[str, str] | Sequence[str] = (),
    imatrix: ModelOrName | None = None,
    budget: Size | None = None,
    token: str | None = None,
) -> Diff:
    """Compare two models, each open or given as a path or link. The keywords are the options of `ggufscope diff`.

    `pair` maps names in one to names in the other, or lists them as "NAME=NAME". `token` is as for `open`.
    """
    if isinstance(pair, Mapping):
        pair = [f"{own}={other}" for own, other in pair.items()]
    options = api.DiffOptions(headers_only, tensors, [pair] if isinstance(pair, str) else pair, size_option(budget))
    with (
        opened(a, token) as first,
        opened(b, token) as second,
        nullcontext() if imatrix is None else opened(imatrix, token) as weighting,
    ):
        compared, _ = wait(api.diff(first, second, weighting.model if weighting else None, options))
    return diff_of(compared.comparison, compared.tokens)
