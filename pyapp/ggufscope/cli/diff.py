"""`ggufscope diff`."""

import sys
from pathlib import Path

from ggufscope.api.diff import DiffOptions, diff
from ggufscope.cli.output import print_lines, send
from ggufscope.cli.runner import run_job
from ggufscope.compare.verdict import verdict_of
from ggufscope.errors import Error
from ggufscope.native.host import hosted
from ggufscope.native.opening import open_on
from ggufscope.reports.comparison import Compared, render_comparison
from ggufscope.reports.formats import Format
from ggufscope.sources.native import NativeHost


def run(a: str, b: str, imatrix: str | None, options: DiffOptions, form: Format, out: Path | None) -> int:
    """Returns the exit status."""

    async def job(host: NativeHost) -> tuple[Compared, bool]:
        models = hosted(await open_on(host, a)), hosted(await open_on(host, b))
        return await diff(*models, await open_on(host, imatrix) if imatrix else None, options)

    compared, unasked_sample = run_job(job)
    comparison = compared.comparison
    if comparison.is_started and not comparison.is_finished:
        print("ggufscope: stopped. This is what was compared until then.", file=sys.stderr)
    print_lines(send(render_comparison(compared, form), out, comparison.a, comparison.b))
    verdict = verdict_of(comparison, compared.tokens)
    gaps = verdict.gaps + ["Only a sample was read. Give --budget to accept one."] * unasked_sample
    if not verdict.differs and gaps:
        raise Error(f"No difference was found, but not all could be compared. {' '.join(gaps)}")
    return int(verdict.differs)
