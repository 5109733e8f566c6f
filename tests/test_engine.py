import asyncio
import weakref

from ggufscope.browser.engine import Engine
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
