"""Dumps among the files that the user hands to the Trace view."""

from dataclasses import dataclass

from ggufscope.browser.engine import Engine
from ggufscope.browser.host import PickedFile, PickedFolder
from ggufscope.errors import Error
from ggufscope.forward.dumps.dump import Dump
from ggufscope.forward.dumps.opening import open_other
from ggufscope.model import Model
from ggufscope.sources.base import Location
from ggufscope.text import printable

_ENDINGS = (".npz", ".npy", ".log", "-tokens.bin", "-prompt.txt")


@dataclass(frozen=True)
class DumpInfo:
    name: str
    ids: str | None  # its prompt, if it says


async def _opened(engine: Engine, files: list[PickedFile]) -> Model | Dump:
    """Several loose files count as a folder."""
    folder, first = PickedFolder(engine.host, files), files[0]["path"]
    if "/" not in first and not files[1:]:
        return await open_other(Location(folder, first, is_folder=False))
    if "/" not in first:
        folder.name = f"{first} and {len(files) - 1:,} more"
    return await open_other(Location(folder, "", is_folder=True))


async def dump_of(engine: Engine, files: list[PickedFile]) -> Dump:
    if isinstance(found := await _opened(engine, files), Model):
        raise Error(f"{found.name} is a model, not a dump. Open it, and choose it under Against.")
    return found


async def dump_info(engine: Engine, files: list[PickedFile], was_dropped: bool) -> DumpInfo | None:
    """None for dropped files that are no dump, and so are opened as in any other view."""
    paths = [each["path"].lower() for each in files]
    if was_dropped and any(path.endswith(".gguf") for path in paths):
        return None
    try:
        dump = await dump_of(engine, files)
    except Error:
        if was_dropped and not all(path.endswith(_ENDINGS) for path in paths):
            return None
        raise
    return DumpInfo(printable(dump.name), ", ".join(map(str, dump.ids)) if dump.ids else None)
