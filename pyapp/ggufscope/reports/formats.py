"""A report in any of its formats."""

from typing import Literal

from ggufscope.reports import document, markdown, markup, page, plain_text, structure
from ggufscope.reports.structure import Report

Format = Literal["text", "md", "html", "xml", "json"]


def render(report: Report, form: Format) -> str:
    match form:
        case "json":
            return structure.to_json(structure.build(report))
        case "xml":
            return "\n".join(markup.lines(structure.build(report)))
        case "md":
            return markdown.text(document.build(report, for_an_issue=True))
    return "\n".join((page if form == "html" else plain_text).lines(document.build(report)))
