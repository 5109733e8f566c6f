"""For unit tests of the layers below the library: the `Model` that they take."""

import asyncio

from ggufscope.formats.opening import entry_of, open_model
from ggufscope.sources.native import NativeHost


def model_of(name):
    """A local model's weights can still be read; of a remote one, only the header."""

    async def work():
        host = NativeHost()
        try:
            location = await host.locate(name)
            return await open_model(location.folder, await entry_of(location))
        finally:
            await host.close()

    return asyncio.run(work())
