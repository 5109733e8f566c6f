"""Small files that an option names."""

from pathlib import Path

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.text import from_text_file


def read_bytes(path: Path) -> bytes:
    """It may be a pipe."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.CHAT_INPUT_BYTES.most + 1)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.") from None
    limits.CHAT_INPUT_BYTES.check_start(len(data), str(path))
    if not data:
        raise Error(f"{path} is empty.")
    return data


def read_text(path: Path) -> str:
    return from_text_file(read_bytes(path), str(path))
