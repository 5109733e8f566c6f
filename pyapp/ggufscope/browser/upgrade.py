"""Loading the newest `gguf` release, for a type that is newer than this site."""

import importlib
import sys

from ggufscope.browser.engine import Engine
from ggufscope.errors import Error
from ggufscope.quants import registry


def _forget_gguf() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == "gguf"]:
        del sys.modules[name]
    importlib.invalidate_caches()
    registry.from_gguf.cache_clear()


async def upgrade_gguf(engine: Engine, index: str) -> str:
    """Install it ahead of the site's own copy, and return its version. An empty `index` is micropip's default."""
    import micropip

    try:
        await micropip.install("gguf", deps=False, reinstall=True, index_urls=index or None)
    except Exception as error:  # micropip raises ValueError, OSError and JavaScript errors
        raise Error(f"Could not load gguf from the package index: {str(error).splitlines()[0]}") from None
    version: str = micropip.list()["gguf"].version
    _forget_gguf()
    try:
        registry.from_gguf()
    except Exception as error:
        micropip.uninstall("gguf")
        _forget_gguf()
        raise Error(f"gguf {version} does not run in this page ({error}), so the built-in one stays.") from None
    return version
