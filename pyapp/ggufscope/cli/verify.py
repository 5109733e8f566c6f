"""`ggufscope verify`."""

from pathlib import Path

from ggufscope import limits
from ggufscope.api.budget import Budget
from ggufscope.api.host import Hosted
from ggufscope.api.verify import verify
from ggufscope.cli.output import print_lines, send
from ggufscope.cli.runner import run_job
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.native.host import hosted
from ggufscope.native.inputs import read_text
from ggufscope.native.opening import open_on
from ggufscope.reports.formats import Format
from ggufscope.reports.verification import Verification, render_verification
from ggufscope.sources.native import NativeHost

_STATUS = {"faithful": 0, "wrong": 1, "unverified": 2}


def run(
    models: list[str],
    source: str,
    imatrix: str | None,
    budget: Budget,
    text: Path | None,
    chunks: int | None,
    form: Format,
    out: Path | None,
) -> int:
    """Returns the exit status."""
    if text and out and out.is_file() and text.is_file() and out.samefile(text):
        raise Error(f"{out} is what --text reads. Choose another name for --out.")
    words = read_text(text, limits.TEXT_BYTES) if text else None
    opened: list[Model] = []

    def kept(model: Model) -> Hosted:
        opened.append(model)
        return hosted(model)

    async def job(host: NativeHost) -> Verification:
        origin, weighting = kept(await open_on(host, source)), await open_on(host, imatrix) if imatrix else None
        return await verify(models, origin, weighting, budget, host.locate, kept, words, chunks)

    result = run_job(job)
    print_lines(send(render_verification(result, form), out, *opened))
    return _STATUS[result.verdict]
