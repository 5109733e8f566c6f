"""The record of what was examined and what was not, which goes wherever findings go."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from ggufscope.model import Finding
from ggufscope.text import listed, plural

# "absent" is for a part that the model does not have, and "skipped" for one that it has or may have.
State = Literal["checked", "partial", "running", "skipped", "absent"]

STATE_LABELS: dict[State, str] = {
    "checked": "Checked",
    "partial": "In part",
    "running": "Still scanning",
    "skipped": "Not checked",
    "absent": "None",
}
_SEVERITY_NOUNS = {"error": "error", "warning": "warning", "info": "note"}


@dataclass(frozen=True)
class Coverage:
    state: State = "skipped"
    text: str = "It has not been looked at."


@dataclass(frozen=True)
class HeaderCoverage(Coverage):
    shapes_skipped: bool = False  # of a model whose tensors were held against nothing


@dataclass(frozen=True)
class WeightsCoverage(Coverage):
    tensors: int = 0  # that the headers list
    tensors_read: int = 0  # to their end
    bytes: int = 0
    bytes_read: int = 0


@dataclass(frozen=True)
class FileHash:
    name: str
    sha256: str


@dataclass(frozen=True)
class HashCoverage(Coverage):
    files: list[FileHash] = field(default_factory=list)


@dataclass(frozen=True)
class Examined:
    """By default, nothing was."""

    header: HeaderCoverage = HeaderCoverage()
    tokenizer: Coverage = Coverage()
    template: Coverage = Coverage()
    weights: WeightsCoverage = WeightsCoverage()
    hash: HashCoverage = field(default_factory=HashCoverage)

    @property
    def parts(self) -> dict[str, Coverage]:
        """By their names in a sentence."""
        contents = {"header": self.header, "tokenizer": self.tokenizer, "chat template": self.template}
        return contents | {"weights": self.weights, "file hash": self.hash}

    @property
    def is_complete(self) -> bool:
        """Whether all of the model itself was examined. The hash needs a source, which many models lack."""
        return all(part.state in ("checked", "absent") for part in self.parts.values() if part is not self.hash)

    def rows(self) -> list[tuple[str, str, str]]:
        """(part, state, text), for people."""
        return [(name.capitalize(), STATE_LABELS[part.state], part.text) for name, part in self.parts.items()]


def combined(models: list[Examined]) -> Examined:
    """The states of several models as one, for a headline."""

    def state(part: str) -> State:
        states = {each.parts[part].state for each in models} - {"absent"}
        return "partial" if len(states) > 1 else next(iter(states), "absent")

    header, tokenizer, template, weights, hashes = map(state, Examined().parts)
    tensors, read = sum(each.weights.tensors for each in models), sum(each.weights.tensors_read for each in models)
    return Examined(
        HeaderCoverage(header, "", any(each.header.shapes_skipped for each in models)),
        Coverage(tokenizer),
        Coverage(template),
        WeightsCoverage(weights, "", tensors, read),
        HashCoverage(hashes),
    )


def headline(findings: list[Finding], examined: Examined) -> str:
    """What was found, together with what that does not cover."""

    def named(state: State) -> list[str]:
        return [name for name, part in examined.parts.items() if part.state == state]

    counts = Counter(finding.severity for finding in findings)
    found = listed([plural(count, _SEVERITY_NOUNS[severity]) for severity, count in counts.items()])
    if counts["error"] or counts["warning"]:
        sentences = [f"{found}."]
    else:
        sound = f"Nothing is wrong in the {listed(named('checked'), 'or')}" if named("checked") else "No fault so far"
        sentences = [f"{sound} ({found})." if found else f"{sound}."]
    weights, extent = examined.weights, {}
    if examined.header.shapes_skipped:
        extent["header"] = "header (shapes were not checked)"
    if weights.tensors_read < weights.tensors:  # or else the rest is in a header that could not be read
        extent["weights"] = f"weights ({weights.tensors_read:,} of {plural(weights.tensors, 'tensor')} read whole)"
    gaps: dict[State, str] = {"running": "Still scanning", "partial": "Checked in part", "skipped": "Not checked"}
    for state, opening in gaps.items():
        if names := [name if state == "skipped" else extent.get(name, name) for name in named(state)]:
            sentences.append(f"{opening}: {listed(names)}.")
    return " ".join(sentences)
