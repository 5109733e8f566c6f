"""A report or a comparison in any of their formats."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from ggufscope.reports import document, markdown, markup, page, plain_text, structure
from ggufscope.reports.document import Document
from ggufscope.reports.strict_json import strict, to_json
from ggufscope.reports.structure import Report

Format = Literal["text", "md", "html", "xml", "json"]


def in_format(form: Format, data: Callable[[], object], written: Callable[..., Document]) -> str:
    match form:
        case "json":
            return to_json(data())
        case "xml":
            return "\n".join(markup.lines(strict(data())))
        case "md":
            return markdown.text(written(for_an_issue=True))
    return "\n".join((page if form == "html" else plain_text).lines(written()))


def render(report: Report, form: Format) -> str:
    return in_format(form, partial(structure.build, report), partial(document.build, report))
