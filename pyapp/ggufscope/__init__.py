"""See inside GGUF and safetensors files. The names in `__all__` are the whole public library."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ggufscope.errors import Error
from ggufscope.quants.registry import decode
from ggufscope.version import __version__

if TYPE_CHECKING:
    import os

    from ggufscope.library import OpenModel

__all__ = ["Error", "__version__", "decode", "open"]


def open(model: str | os.PathLike[str], *, token: str | None = None) -> OpenModel:
    """Open a file, any one shard, a folder, an http(s) URL or a Hub link, reading only its header.

    `token` is for gated and private Hub repos. It defaults to `HF_TOKEN`, then to the `hf` login.
    """
    from ggufscope.library import OpenModel  # needs threads and httpx, which Pyodide lacks

    return OpenModel(model, token)
