"""What can be done about a finding, for a reader with a terminal."""

from ggufscope.edits import Edit, words_of
from ggufscope.memory.quoting import command_line
from ggufscope.model import Finding

_LONGEST = 300  # characters


def remedies(finding: Finding) -> list[tuple[str, str]]:
    """Each is a label, and the options to type."""

    def options(edits: list[Edit] | None) -> str:
        is_short = edits and sum(len(edit.argument) for edit in edits) <= _LONGEST
        return command_line(words_of(edits or []), "posix") if is_short else ""

    if finding.code == "template-differs":
        otherwise = "--from SOURCE --take template"
    else:
        otherwise = "the changes that --json lists" if finding.code.endswith("-differs") else "--fix"
    found = [("To mend it with ggufscope edit", finding.changes and (options(finding.changes) or otherwise))]
    found += (("A candidate for ggufscope edit", options(each.changes)) for each in finding.candidates or ())
    return [(label, line) for label, line in (*found, ("To load it as it is", finding.fix)) if line]
