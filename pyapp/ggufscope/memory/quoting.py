"""Command lines in which a file's name stays text, whatever it holds."""

import re
import shlex
from collections.abc import Sequence
from typing import Literal

from ggufscope.text import printable

Shell = Literal["posix", "powershell"]

_BARE_IN_POWERSHELL = re.compile(r"--?[a-z][a-z-]*|[A-Za-z_][\w./:-]*|0|[1-9]\d*", re.ASCII)
# PowerShell takes typographic quotes for the plain ones.
_SINGLE_QUOTES = re.compile("['\u2018-\u201b]")
_ACTIVE_IN_DOUBLE_QUOTES = '"`$\u201c\u201d\u201e'


def _posix(word: str) -> str:
    if printable(word) == word:
        return shlex.quote(word)
    # A control character would act on the terminal that it is pasted into, even between quotes.
    body = word.rstrip("\n")  # which $(...) would drop
    escaped = "".join(_octal(char) if char == "\\" or printable(char) != char else char for char in body)
    return f'"$(printf %b {shlex.quote(escaped)})"' + (shlex.quote(word[len(body) :]) if body != word else "")


def _octal(char: str) -> str:
    errors = "surrogateescape" if "\udc80" <= char <= "\udcff" else "surrogatepass"
    return "".join(f"\\0{byte:03o}" for byte in char.encode("utf-8", errors))


def _powershell(word: str) -> str:
    if _BARE_IN_POWERSHELL.fullmatch(word):
        return word
    if printable(word) == word:
        return "'" + _SINGLE_QUOTES.sub(r"\g<0>\g<0>", word) + "'"
    coded = (f"$([char]{ord(c)})" if c in _ACTIVE_IN_DOUBLE_QUOTES or printable(c) != c else c for c in word)
    return f'"{"".join(coded)}"'


def command_line(words: Sequence[str], shell: Shell, creates: str | None = None) -> str:
    """llama.cpp's tools overwrite without asking, so a command that `creates` a file runs only if there is none."""
    quote = _posix if shell == "posix" else _powershell
    line = " ".join(map(quote, words))
    if creates is None:
        return line
    if shell == "posix":
        return f"test ! -e {quote(creates)} && {line}"
    return f"if (-not (Test-Path -LiteralPath {quote(creates)})) {{ {line} }}"


def as_path(path: str) -> str:
    """So that a program does not take it for an option, nor PowerShell for the home folder."""
    return f"./{path}" if path.startswith(("-", "~")) else path


def as_list_item(path: str) -> str:
    """For the options that llama.cpp reads as a row of CSV."""
    return '"' + path.replace('"', '""') + '"' if "," in path or path.startswith('"') else path
