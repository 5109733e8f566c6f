"""`ggufscope.verify`."""

from collections.abc import Iterable
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from ggufscope import limits
from ggufscope.api import verify as api
from ggufscope.api.budget import Budget
from ggufscope.library.blocking import wait
from ggufscope.library.model import ModelOrName, OpenModel, Size, opened, size_option
from ggufscope.native.host import hosted
from ggufscope.native.inputs import read_text
from ggufscope.reports.verification import Verification
from ggufscope.sources.native import NativeHost


def verify(
    model: ModelOrName | Iterable[ModelOrName],
    source: ModelOrName,
    *,
    imatrix: ModelOrName | None = None,
    budget: Size | None = None,
    text: str | PathLike[str] | None = None,
    chunks: int | None = None,
    token: str | None = None,
) -> Verification:
    """Hold a conversion or quant, or several, against their source. Each is open, or given as a path or link.

    A folder or repo stands for all its models. The keywords are the options of `ggufscope verify`, and `token` is as
    for `open`. A `str` as `text` is the text itself, and a `Path` names its file.
    """
    models = [model] if isinstance(model, str | PathLike | OpenModel) else model
    given = [each._hosted if isinstance(each, OpenModel) else each for each in models]
    words = read_text(Path(text), limits.TEXT_BYTES) if isinstance(text, PathLike) else text
    most, host = Budget.of(size_option(budget)), NativeHost(token)
    try:
        with opened(source, token) as origin, nullcontext() if imatrix is None else opened(imatrix, token) as weighting:
            weights = weighting.model if weighting else None
            return wait(api.verify(given, origin, weights, most, host.locate, hosted, words, chunks))
    finally:
        wait(host.close())
