"""Small files that an option names."""

from pathlib import Path

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.text import from_text_file


def read_bytes(path: Path, limit: limits.Limit = limits.CHAT_INPUT_BYTES) -> bytes:
    """It may be a pipe."""
    try:
        with path.open("rb") as file:
            data = file.read(limit.most + 1)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from None
    limit.check_start(len(data), str(path))
    if not data:
        raise Error(f"{path} is empty.")
    return data


def read_text(path: Path, limit: limits.Limit = limits.CHAT_INPUT_BYTES) -> str:
    return from_text_file(read_bytes(path, limit), str(path))
