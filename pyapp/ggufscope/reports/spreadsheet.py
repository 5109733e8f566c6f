"""CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from ggufscope.text import printable

_FORMULA = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # with their full-width forms
# Some locales part cells at a semicolon, whatever the quotes around it.
_FORMULA_STARTS = re.compile(rf"^(?=\s|'|\"|#|{_FORMULA})|(?<=;)(?=[\s\"]*{_FORMULA})")
_WORDS = re.compile(r"[^\W\d]+")
# All that a number, date, time or truth value is spelled with, apart from digits and punctuation.
_VALUE_WORD = re.compile(
    r"[aeptz]|[ap]m|st|nd|rd|th|true|false|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sept?(ember)?|oct(ober)?|(nov|dec)(ember)?|(mon|tue|tues|wed|wednes|thu|thurs|fri|sat|satur|sun)(day)?",
    re.IGNORECASE,
)


def _as_text(text: str) -> str:
    """With an apostrophe before what would be read as a formula or a value."""
    text = _FORMULA_STARTS.sub("'", printable(text))
    is_value = text[:1] not in ("", "'") and all(map(_VALUE_WORD.fullmatch, _WORDS.findall(text)))
    return "'" * is_value + text


def _cell(value: object) -> object:
    if isinstance(value, list):
        return str(value)
    return _as_text(value) if isinstance(value, str) else value


def csv_text(headings: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """The cells are JSON's values, of which a list holds numbers. Null is an empty cell."""
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows([headings, *(map(_cell, row) for row in rows)])
    return file.getvalue().removesuffix("\n")
