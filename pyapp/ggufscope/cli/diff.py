"""`ggufscope diff`."""

import asyncio
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.layers import layout_of
from ggufscope.cli.isolation import in_subprocess
from ggufscope.cli.output import print_lines, writing
from ggufscope.cli.runner import run_job
from ggufscope.compare.comparison import SAMPLE_BYTES, Comparison
from ggufscope.compare.side_by_side import side_by_side
from ggufscope.compare.tokens import token_changes
from ggufscope.compare.verdict import verdict_of
from ggufscope.errors import Error
from ggufscope.library import open_on
from ggufscope.memory.offload import parse_size
from ggufscope.overview import overview_of
from ggufscope.reports import formats
from ggufscope.reports.comparison import Compared, render_comparison
from ggufscope.sources.native import NativeHost
from ggufscope.tokenizer.loading import tokenizer_of

_UNASKED_BYTES = 2**30


@dataclass(frozen=True)
class Request:
    a: str
    b: str
    headers_only: bool
    pattern: str | None
    rules: list[str]
    imatrix: str | None
    budget: str | None
    form: formats.Format
    out: Path | None


async def _compare(request: Request, host: NativeHost) -> tuple[list[str], bool, list[str]]:
    """What to print, whether the models differ, and what keeps "no" from being an answer."""
    everything = (request.budget or "").strip().lower() == "all"
    budget = None if everything else parse_size(request.budget or "", "--budget")
    a, b = await open_on(host, request.a), await open_on(host, request.b)
    imatrix = await open_on(host, request.imatrix) if request.imatrix else None
    if imatrix and kind_of(imatrix) != "imatrix":
        raise Error(f"{imatrix.name} is no importance matrix, which --imatrix needs.")
    comparison = await Comparison.of(a, b, request.rules, request.pattern)
    if "npy" in (a.format, b.format) and not comparison.results:
        raise Error("No tensor has the array's name or size. Name the one that it holds with --tensors.")
    layouts = [(model, await layout_of(model)) for model in (a, b)]
    table = side_by_side([(model, layout, await overview_of(model, layout)) for model, layout in layouts])
    tokens = await token_changes(a, b, tokenizer_of, in_subprocess)
    unasked = []
    if not request.headers_only:
        if budget is None and not everything and comparison.download > _UNASKED_BYTES:
            budget, unasked = SAMPLE_BYTES, ["Only a sample was read. Give --budget to accept one."]
            print("ggufscope: comparing a sample. --budget all compares every value.", file=sys.stderr)
        try:
            await comparison.run(budget, imatrix)
        except asyncio.CancelledError:
            print("ggufscope: stopped. This is what was compared until then.", file=sys.stderr)
    text = render_comparison(Compared(comparison, table, tokens), request.form)
    if request.out:
        with writing(request.out, a, b) as file:
            file.write(f"{text}\n".encode())
    verdict = verdict_of(comparison, tokens)
    return [] if request.out else [text], verdict.differs, verdict.gaps + unasked


def run(request: Request) -> int:
    """Returns the exit status."""
    lines, differs, gaps = run_job(partial(_compare, request))
    print_lines(lines)
    if not differs and gaps:
        raise Error(f"No difference was found, but not all could be compared. {' '.join(gaps)}")
    return int(differs)
