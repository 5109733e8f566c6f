"""`ggufscope.check`."""

from contextlib import nullcontext

from ggufscope.api.check import Checker, scan_options
from ggufscope.api.check_all import check_all, together
from ggufscope.library.blocking import wait
from ggufscope.library.lists import Findings
from ggufscope.library.model import ModelOrName, OpenModel, Size, opened, size_option
from ggufscope.native.host import hosted
from ggufscope.sources.native import NativeHost


def check(
    *models: ModelOrName,
    deep: bool = False,
    base: ModelOrName | None = None,
    tensors: str | None = None,
    budget: Size | None = None,
    full: bool = False,
    source: str | None = None,
    token: str | None = None,
) -> Findings:
    """Check models, each open or given as a path or link, and hold the quants of each against one another.

    A folder or repo stands for all its models. The keywords are those of `OpenModel.check`, and `token` is as for
    `open`. The list's `models` has the result of each, also of one that could not be opened.
    """
    options = scan_options(deep=deep, pattern=tensors, budget=size_option(budget), full=full, source=source)
    given = [model._hosted if isinstance(model, OpenModel) else model for model in models]
    host = NativeHost(token)
    try:
        with nullcontext() if base is None else opened(base, token) as other:
            checker = Checker(other.model if other else None, options, host.client)
            outcomes = wait(check_all(given, checker, host.locate, hosted))
    finally:
        wait(host.close())
    return Findings(together([outcome.check for outcome in outcomes]))
