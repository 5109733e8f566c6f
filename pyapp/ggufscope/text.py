"""Numbers and foreign text, worded for people."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from ggufscope.errors import Error

# Control characters, bidirectional overrides and lone surrogates: all can fake or break a display.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def from_utf8(data: bytes | bytearray) -> str:
    """Decode stored text. A byte that is not valid UTF-8 becomes its escape, such as `\\xff`."""
    return data.decode("utf-8", "backslashreplace")


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:  # half of a UTF-16 pair, which JSON and JavaScript allow
        return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    """Unlike `from_utf8` it loses nothing: such a byte becomes a lone surrogate."""
    return data.decode("utf-8", "surrogateescape")


def decoded(data: bytes, name: str, errors: str = "strict") -> str:
    """A file's text, without a byte order mark."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeError:
        raise Error(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def from_text_file(data: bytes, name: str, errors: str = "strict") -> str:
    """As Python's text mode reads it, with every line end as \\n."""
    return decoded(data, name, errors).replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """One line that is safe on a terminal, with control characters written as escapes."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quoted(text: str) -> str:
    """Foreign text, short and safe inside a sentence."""
    return f'"{printable(shorten(text, 60))}"'


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def count_text(count: int) -> str:
    for unit, size in (("T", 10**12), ("B", 10**9), ("M", 10**6)):
        if count >= size:
            return f"{count / size:.1f}{unit}"
    return f"{count:,}"


def share_text(share: float, digits: int = 1) -> str:
    """A percentage that reads as none or all only when it is."""
    step = 10.0 ** -(digits + 2)
    if 0 < share < step:
        return f"<{step:.{digits}%}"
    if 1 - step < share < 1:
        return f">{1 - step:.{digits}%}"
    return f"{share:.{digits}%}"


def percent_text(ratio: float) -> str:
    """To three significant digits, for figures that may be tiny."""
    return f"{100 * ratio:.3g}%"


def kl_text(divergence: float, uncertainty: float | None) -> str:
    return f"{divergence:.3g}" + ("" if uncertainty is None else f" ± {uncertainty:.2g}")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def shape_text(shape: Sequence[int]) -> str:
    return " × ".join(map(str, shape)) or "scalar"


def number_text(number: complex | np.generic) -> str:
    """The shortest text that reads back as the same number in its own precision."""
    if isinstance(number, bool | np.bool_):
        return "true" if number else "false"
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(str(number), str(number))


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    listed = ", ".join(shorten(name, 120) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def listed(names: Sequence[str], last: str = "and", most: int = 6) -> str:
    """As in "a, b and c"."""
    names = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def spans_text(numbers: Sequence[int], most: int = 8) -> str:
    """Rising numbers as "0–3, 5, 11", cut after `most` parts."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda item: item[1] - item[0])]
    parts = [text for run in runs for text in (map(str, run) if len(run) < 3 else [f"{run[0]}–{run[-1]}"])]
    if len(parts) <= most:
        return ", ".join(parts)
    last = int(parts[most - 2].rpartition("–")[2])
    return f"{', '.join(parts[: most - 1])} and {sum(number > last for number in numbers):,} more"


def suggestion(wanted: str, names: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the names closest to a mistyped one, or nothing."""
    near = [name for name, _ in zip(names, range(5000), strict=False)]
    matches = difflib.get_close_matches(wanted[:200], near, cutoff=cutoff)
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
