"""Lists of results that also say what they leave out, so that an empty or short one is not taken for a pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ggufscope.model import Finding
from ggufscope.text import plural, printable

if TYPE_CHECKING:
    from ggufscope.api.check_all import Check
    from ggufscope.api.stats import Stats, TensorStats
    from ggufscope.native.stored import Stored, StoredModel


def _findings_text(headline: str, findings: list[Finding]) -> str:
    def line(each: Finding) -> str:
        which = f"{printable(name)}: " if (name := getattr(each, "model", "")) else ""
        return f"  {each.severity}: {which}{each.message} [{each.code}]"

    return "\n".join([printable(headline), *map(line, findings)])


class ContainerFindings(list[Finding]):
    """The faults that were met in opening the files. It says nothing of keys, shapes, tokenizer or weights."""

    @property
    def headline(self) -> str:
        found = plural(len(self), "finding") if self else "No finding"
        return f"{found} in the container. The model itself is examined only by check()."

    def __repr__(self) -> str:
        return _findings_text(self.headline, self)

    def _repr_html_(self) -> str:
        from ggufscope.library import notebook

        return notebook.of_findings(self.headline, self)


class Findings(list[Finding]):
    """What `check` found, with the other fields of its JSON as attributes.

    An empty list is a pass only if `complete` is true. `headline` and `examined` say what was not looked at.
    `scan` is None without a scan, and `tensors` and `files` without a full one. With several models, these
    are in each of `models`, and each finding names its `model`.
    """

    def __init__(self, check: Check) -> None:
        super().__init__(check.findings)
        self.headline, self.complete, self.examined = check.headline, check.complete, check.examined
        self.scan, self.tensors, self.files = check.scan, check.tensors, check.files
        self.models = check.models

    def __repr__(self) -> str:
        return _findings_text(self.headline, self)

    def _repr_html_(self) -> str:
        from ggufscope.library import notebook

        return notebook.of_findings(self.headline, self, self.examined)


class StatsList(list["TensorStats"]):
    """Unless `complete` is true, `not_read` says which tensors lack figures or are not listed."""

    def __init__(self, stats: Stats) -> None:
        super().__init__(stats.tensors)
        self.complete, self.not_read = stats.complete, stats.not_read


class StoredModels(list["StoredModel"]):
    """`not_listed` says why a model that is there cannot be opened. Unless `complete`, a store could not be read."""

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored.models)
        self.complete, self.not_listed, self.searched = stored.complete, stored.not_listed, stored.searched
