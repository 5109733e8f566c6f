"""A model's keys, held against its source's configuration or keys."""

from dataclasses import dataclass, field

from ggufscope.compare.metadata import key_changes
from ggufscope.model import Finding, Model


@dataclass
class KeyVerdict:
    findings: list[Finding] = field(default_factory=list)  # an error makes the model wrong
    gaps: list[str] = field(default_factory=list)  # each makes it unverified
    compared: int = 0
    not_compared: list[str] = field(default_factory=list)  # keys of the model


async def judge_keys(model: Model, source: Model) -> KeyVerdict:
    found = await key_changes(model, source)
    changes = [change for change in found.changes if not change.key.startswith(("general.", "quantize."))]
    findings = [Finding("error", "key-differs", f"{each.key} is not the source's.", key=each.key) for each in changes]
    findings += [Finding("error", "key-differs", fault) for fault in found.faults]
    return KeyVerdict(findings, found.gaps, found.compared)
