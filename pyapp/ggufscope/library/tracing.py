"""`OpenModel.trace`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from ggufscope.api import trace as api
from ggufscope.api.budget import Budget
from ggufscope.api.host import Hosted
from ggufscope.forward.dumps import arrays
from ggufscope.forward.dumps.dump import Dump
from ggufscope.forward.dumps.opening import model_or_dump, open_other
from ggufscope.forward.plan import Step
from ggufscope.library.blocking import wait
from ggufscope.library.model import ModelOrName, OpenModel, Other, opened
from ggufscope.model import Model
from ggufscope.native.host import hosted
from ggufscope.quants.block import Array
from ggufscope.reports.trace import Trace
from ggufscope.sources.native import NativeHost


async def _other(against: "Other | None", host: NativeHost) -> Hosted | Dump | None:
    if against is None or isinstance(against, Mapping):
        return None if against is None else await arrays.of_mapping(against)
    if isinstance(against, OpenModel):
        other = await model_or_dump(against._hosted.model)
    else:
        other = await open_other(await host.locate(against))
    return hosted(other) if isinstance(other, Model) else other


def _keep(into: dict[str, Array], step: Step, values: Array) -> None:
    into[step.name] = values.copy()


def trace(
    model: OpenModel,
    prompt: api.Prompt,
    against: "Other | None",
    pattern: str | None,
    apply: Sequence[ModelOrName],
    n_ctx: int | None,
    budget: Budget,
    into: dict[str, Array] | None,
) -> Trace:
    async def job(own: Hosted, add_ons: list[Model]) -> Trace:
        other = await _other(against, model._host)
        options = api.TraceOptions(n_ctx, add_ons, api.LOGIT_VALUES if into is None else None)
        tracing = await api.prepare(own, prompt, other, options)
        steps = api.chosen_steps(tracing, pattern)
        budget.require(tracing.download)
        await tracing.run(None if into is None else api.saving(tracing, steps, partial(_keep, into)))
        return await api.result(own, tracing, steps)

    own = model._with_caveats_told() if isinstance(prompt, str) else model._hosted
    with ExitStack() as stack:
        return wait(job(own, [stack.enter_context(opened(each, model._token)).model for each in apply]))
