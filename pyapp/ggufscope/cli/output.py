"""Where results and errors go."""

import errno
import io
import logging
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from ggufscope import notes
from ggufscope.errors import Error
from ggufscope.formats import recognise
from ggufscope.formats.catalogue import SeveralModelsError
from ggufscope.model import Model
from ggufscope.native.scratch import scratch
from ggufscope.sources.base import FIRST_READ
from ggufscope.sources.local import LocalSource
from ggufscope.text import printable


def prepare_streams() -> None:
    """A terminal that cannot show a character gets its escape. A closed stream is empty, and output to it fails."""
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: PTH123, SIM115
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("ggufscope: %(message)s"))
    notes.logger.handlers = [handler]


def print_lines(lines: list[str]) -> None:
    try:
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):  # then `head` has seen enough, which is no failure
            reason = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise Error(f"Cannot write to standard output: {reason}.") from None


def _discard(stream: TextIO) -> None:
    """Or Python would try to write the rest as it exits, and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_error(error: Exception) -> None:
    if isinstance(error, SeveralModelsError):
        lines = error.lines()
    elif isinstance(error, Error):
        lines = [str(error)]
    elif isinstance(error, MemoryError):
        lines = ["There is not enough memory for this. Choose less, or write it to a file with --out."]
    elif isinstance(error, OSError) and error.strerror:
        _discard(sys.stdout)
        lines = [f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."]
    else:
        lines = [f"This is a fault in ggufscope; please report it. {type(error).__name__}: {error}"]
    try:
        print("ggufscope:", "\n".join(map(printable, lines)), file=sys.stderr)
    except OSError:
        _discard(sys.stderr)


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


def _take_permissions(path: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(path, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        if path.stat().st_gid != old.st_gid:
            mode &= ~stat.S_IRWXG  # they were meant for another group
    path.chmod(mode)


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
        with scratch() as held:
            partial = held.beside(target)
            partial.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            with partial.open("wb") as file:
                yield file
            if target.exists():
                _take_permissions(partial, target.stat())
            partial.replace(target)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from None


def send(text: str, out: Path | None, *models: Model) -> list[str]:
    """Write the text to `--out`, or else return it as the lines to print."""
    if out is None:
        return [text]
    with writing(out, *models) as file:
        file.write(f"{text}\n".encode())
    return []
