import asyncio
import weakref

from ggufscope.browser import compare, verification
from ggufscope.browser.engine import Engine
from tests.support.conversions import HEADS, normal, reordered, write_checkpoint, write_gguf
from tests.support.inner import model_of


class Derived:
    def __init__(self):
        self.itself = self


def test_closing_a_model_frees_what_was_derived_from_it_though_that_refers_to_itself(tiny):
    engine = Engine(None)
    engine.models[1] = model_of(tiny)

    async def make():
        return Derived()

    derived = weakref.ref(asyncio.run(engine.once(1, "picture", make)))
    assert derived()
    engine.close(1)
    assert derived() is None


def test_a_pair_that_verifying_has_measured_still_gets_its_cause(tmp_path):
    q, engine, which = normal(32, 32), Engine(None), {"a": 1, "b": 2, "rules": []}
    twice = write_gguf(tmp_path / "m.gguf", "llama", {"blk.0.attn_q.weight": reordered(reordered(q, HEADS), HEADS)})
    source = write_checkpoint(tmp_path / "hf", {"model.layers.0.self_attn.q_proj.weight": q})
    engine.models |= {1: model_of(twice), 2: model_of(source)}

    async def results():
        await verification.verify_values(engine, [1], 2, None, sample=False)
        await compare.compare_values(engine, which, sample=False, imatrix=None)
        return (await compare.comparison(engine, which)).results

    (result,) = asyncio.run(results())
    assert "applied twice" in result.cause
