"""`ggufscope list`."""

import sys

from ggufscope.cli.output import print_lines
from ggufscope.cli.runner import run_job
from ggufscope.native.stored import TITLES, Stored, search
from ggufscope.reports.strict_json import to_json
from ggufscope.reports.table import table
from ggufscope.text import printable, size_text


def run(*, as_json: bool) -> int:
    """Returns the exit status."""
    stored = run_job(lambda _: search()).stored
    print_lines([to_json(stored)] if as_json else _lines(stored))
    for sentence in [*(model.problem for model in stored.models if model.problem), *stored.not_listed]:
        print("Note:", printable(sentence), file=sys.stderr)
    return 0 if stored.complete else 2


def _lines(stored: Stored) -> list[str]:
    if not stored.models:
        return ["No model was found in:", *table([[folder] for folder in stored.searched])]
    rows = [[TITLES[model.store], size_text(model.bytes), model.name] for model in stored.models]
    return list(table([["Store", "Size", "Name"], *rows], right=[1]))
