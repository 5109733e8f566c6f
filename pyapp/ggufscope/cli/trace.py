"""`ggufscope trace`."""

from dataclasses import dataclass
from pathlib import Path

from ggufscope.api import trace
from ggufscope.api.budget import Budget
from ggufscope.api.host import Hosted
from ggufscope.cli.output import print_lines, writing
from ggufscope.cli.runner import run_job
from ggufscope.cli.tokenize import read_text, warn
from ggufscope.errors import Error
from ggufscope.forward.against.noise import quant_error
from ggufscope.forward.dumps import npz
from ggufscope.forward.dumps.dump import Dump
from ggufscope.forward.dumps.opening import open_other
from ggufscope.forward.loading import settings_of
from ggufscope.forward.tracing import Tracing
from ggufscope.model import Model
from ggufscope.native.host import hosted
from ggufscope.native.opening import open_on
from ggufscope.reports.strict_json import to_json
from ggufscope.reports.trace import Trace, trace_lines
from ggufscope.sources.native import NativeHost, locate_path
from ggufscope.tokenizer.search import parse_ids

_STATUS = {"ok": 0, "wrong": 1, "unjudged": 2}


@dataclass(frozen=True)
class Request:
    text: str | None
    ids: str | None
    against: str | None
    pattern: str | None
    add_ons: list[str]
    n_ctx: int | None
    budget: Budget
    out: Path | None


async def _prompt(model: Hosted, request: Request, against: Hosted | Dump | None) -> trace.Prompt:
    if request.ids is not None:
        return parse_ids(request.ids)
    if request.text is None and isinstance(against, Dump) and against.ids:
        return None
    settings_of(model.model)  # what cannot be traced is refused before any text is waited for
    if text := read_text(request.text):
        warn(await model.tokenizer())
    return text


async def _run(tracing: Tracing, steps: list[str], out: Path | None, models: list[Model]) -> None:
    if out is None:
        return await tracing.run()
    with writing(out, *models) as file, npz.Writer(file, tracing.plan.ids) as writer:
        await tracing.run(
            trace.saving(tracing, steps, lambda step, values: writer.add(step.name, values, quant_error(step.op)))
        )


def _require_other_file(out: Path | None, against: str | None) -> None:
    if not (
        out and against and out.is_file() and locate_path(against) and (read := Path(against).expanduser()).exists()
    ):
        return
    if any(map(read.samefile, (out, *out.resolve().parents))) and (read.is_file() or out.suffix.lower() != ".npz"):
        raise Error(f"{out} is what --against reads. Choose another name for --out.")


def run(name: str, request: Request, *, as_json: bool) -> int:
    """Returns the exit status."""
    if request.text is not None and request.ids is not None:
        raise Error("Give the prompt as text or with --ids, not both.")
    _require_other_file(request.out, request.against)

    async def job(host: NativeHost) -> Trace:
        model, add_ons = hosted(await open_on(host, name)), [await open_on(host, each) for each in request.add_ons]
        other = None if request.against is None else await open_other(await host.locate(request.against))
        against = hosted(other) if isinstance(other, Model) else other
        options = trace.TraceOptions(request.n_ctx, add_ons, None if request.out else trace.LOGIT_VALUES)
        tracing = await trace.prepare(model, await _prompt(model, request, against), against, options)
        steps = trace.chosen_steps(tracing, request.pattern)
        request.budget.require(tracing.download)
        await _run(tracing, steps, request.out, [model.model, *add_ons, *([other] if isinstance(other, Model) else [])])
        return await trace.result(model, tracing, steps)

    result = run_job(job)
    print_lines([to_json(result)] if as_json else list(trace_lines(result, every_step=request.pattern is not None)))
    return _STATUS[result.verdict]
