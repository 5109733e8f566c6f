"""Where results and errors go."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ggufscope.errors import Error
from ggufscope.formats import recognise
from ggufscope.formats.catalogue import SeveralModelsError
from ggufscope.model import Model
from ggufscope.sources.base import FIRST_READ
from ggufscope.sources.local import LocalSource
from ggufscope.text import printable


def prepare_streams() -> None:
    """A terminal that cannot show a character gets its escape."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def print_error(error: Exception) -> None:
    if isinstance(error, SeveralModelsError):
        lines = error.lines()
    elif isinstance(error, Error):
        lines = [str(error)]
    elif isinstance(error, MemoryError):
        lines = ["There is not enough memory for this. Choose less, or write it to a file with --out."]
    else:
        lines = [f"This is a fault in ggufscope; please report it. {type(error).__name__}: {error}"]
    print("ggufscope:", "\n".join(map(printable, lines)), file=sys.stderr)


def _is_model_file(path: Path, models: Sequence[Model]) -> bool:
    """An earlier export as .npy is none, unless it is being read."""
    sources = (source for model in models for source in model.sources)
    if any(isinstance(source, LocalSource) and source.path.samefile(path) for source in sources):
        return True
    with path.open("rb") as file:
        kind = recognise.kind_of(file.read(FIRST_READ))
    return path.suffix.lower() in (".gguf", ".safetensors") or kind not in (None, "npy")


def _is_standard_stream(path: Path) -> bool:
    """As /dev/stdout is, even when the shell has pointed it at a file."""
    return any(os.path.samestat(path.stat(), os.fstat(stream)) for stream in (1, 2))


@contextmanager
def writing(path: Path, *models: Model) -> Iterator[BinaryIO]:
    """A file for `--out`. It replaces what is there only once it is complete, and never replaces a model."""
    try:
        if path.is_file() and _is_model_file(path, models):
            raise Error(f"{path} belongs to a model, and ggufscope never writes to those. Choose another name.")
        if path.exists() and (not path.is_file() or _is_standard_stream(path)):
            with path.open("ab") as file:
                yield file
            return
        target = path.resolve()
        partial = target.with_name(f".ggufscope-{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from None
