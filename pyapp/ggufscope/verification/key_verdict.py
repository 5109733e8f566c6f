"""What holding a model's keys against its source finds."""

from dataclasses import dataclass, field

from ggufscope.edits import Edit
from ggufscope.model import Finding, Severity, Value


@dataclass
class KeyVerdict:
    findings: list[Finding] = field(default_factory=list)  # an error makes the model wrong
    gaps: list[str] = field(default_factory=list)  # each makes it unverified
    compared: int = 0
    not_compared: list[str] = field(default_factory=list)  # keys of the model

    def add(
        self,
        severity: Severity,
        code: str,
        message: str,
        key: str | None = None,
        changes: list[Edit] | None = None,
        fix: str | None = None,
    ) -> None:
        self.findings.append(Finding(severity, code, message, key=key, fix=fix, changes=changes))


def scalar(value: Value | None) -> bool | int | float | str | None:
    """In the form that --override-kv takes; None for an array."""
    if value is None or value.item_type:
        return None
    plain: bool | int | float | str = value.plain()
    return float(str(value.content)) if isinstance(plain, float) else plain
