"""The Adapter view's calls."""

from functools import partial

from ggufscope.adapters.adapter import Adapter, adapter_of, short_name, with_own_alpha
from ggufscope.adapters.adapter_summary import AdapterSummary, adapter_summary
from ggufscope.browser.engine import Engine
from ggufscope.browser.heatmap import MatrixInfo, register
from ggufscope.errors import Error


async def _adapter(engine: Engine, model: int) -> Adapter:
    return await engine.once(model, "adapter", partial(adapter_of, engine.model(model)))


async def adapter_info(engine: Engine, model: int) -> AdapterSummary:
    return adapter_summary(engine.model(model), await _adapter(engine, model))


async def adapter_matrix(engine: Engine, model: int, name: str) -> MatrixInfo:
    opened, adapter = engine.model(model), await _adapter(engine, model)
    if name not in adapter.targets:
        raise Error(f"{opened.name} does not change {name}.")
    target = await with_own_alpha(opened, adapter.targets[name])
    product = "Unscaled B·A" if target.scaling.scale is None else f"{target.scaling.scale:.4g} × B·A"
    detail = "" if target.problem else f"{product}{', before DoRA rescales it' * adapter.is_dora}, {target.change.axes}"
    return await register(engine, (model,), name, target.change.matrix, short_name(name), detail)
