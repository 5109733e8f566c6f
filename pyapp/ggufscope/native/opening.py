"""Opening a path or a link."""

import os

from ggufscope.formats.opening import entry_of
from ggufscope.model import Model
from ggufscope.opening import open_model
from ggufscope.sources.native import NativeHost


async def open_on(host: NativeHost, model: str | os.PathLike[str]) -> Model:
    location = await host.locate(model)
    return await open_model(location.folder, await entry_of(location))
