"""From a model and a prompt to the plan of a pass, or to the reason why there is none."""

import re
from collections.abc import Sequence

from ggufscope import limits
from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch.layers import Layout
from ggufscope.arch.settings.record import UnknownError
from ggufscope.arch.transforms import MisfitError
from ggufscope.errors import Error
from ggufscope.forward.add_ons import add_ons_of, misfit
from ggufscope.forward.blocks.decoder import decoder
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.loading import load, require_not_plain, settings_of
from ggufscope.forward.ops.products import Embed
from ggufscope.forward.plan import Plan
from ggufscope.model import Model
from ggufscope.text import some


def _require_all_used(net: Net) -> None:
    """A tensor that no step takes stands for something that the model does and the pass would not."""
    unused = [
        weight.stored.key
        for name, weight in net.weights.by_name.items()
        if name not in net.used and not conversion.MADE.search(name)
        if not (net.decoder.unused and re.search(net.decoder.unused, name))
    ]
    if unused:
        raise net.settings.refuse(f"what {some(unused)} does is not implemented")


def _require_rows(plan: Plan) -> None:
    tables = [step.op.table for step in plan.steps.values() if isinstance(step.op, Embed) and not step.op.by_position]
    rows = min(table.matrix.rows for table in tables)
    if (stray := next((token for token in plan.ids if not 0 <= token < rows), None)) is not None:
        raise Error(f"{plan.model.name} has no token {stray}: its embedding has the ids 0 to {rows - 1:,}.")


async def plan_of(
    model: Model, layout: Layout, ids: Sequence[int], *, n_ctx: int | None = None, add_ons: Sequence[Model] = ()
) -> Plan:
    """`n_ctx` is llama.cpp's context size. `add_ons` are LoRAs and control vectors to apply."""
    if not ids:
        raise Error("The prompt has no tokens.")
    limits.TRACE_TOKENS.check(len(ids), "The prompt")
    settings = settings_of(model)
    try:
        loaded = await load(settings, layout)
        settings.require_implemented_keys()
        added = await add_ons_of(list(add_ons), loaded.hparams, settings.count(k.N_EMBD), len(settings.reading.layers))
        net = Net(loaded, len(ids), n_ctx, list(added.changes.values()))
        head = decoder(net, added.directions)
        settings.require_implemented()
    except (UnknownError, MisfitError):
        raise settings.refuse("its settings are incomplete, or do not fit its tensors. The checks say more") from None
    _require_all_used(net)
    for name, changes in added.changes.items():
        require_not_plain(settings, [weight.stored.tensor.name for weight in changes.by_name.values()])
        if unused := [weight.stored.key for own, weight in changes.by_name.items() if own not in net.used]:
            raise misfit(name.rstrip(), f"the model has nothing like {some(unused)}")
    plan = Plan(model, settings.record, list(ids), net.steps, head, net.splits, loaded.notes)
    _require_rows(plan)
    return plan
