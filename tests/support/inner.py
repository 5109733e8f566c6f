"""For unit tests of the layers below the library: the `Model` that they take."""

import asyncio

from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost


def model_of(name):
    """A local model's weights can still be read; of a remote one, only the header."""

    async def work():
        host = NativeHost()
        try:
            return await open_on(host, name)
        finally:
            await host.close()

    return asyncio.run(work())
