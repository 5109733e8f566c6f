"""What `--budget` says, and what is downloaded without it."""

from dataclasses import dataclass

from ggufscope import notes
from ggufscope.errors import Error
from ggufscope.memory.offload import parse_size
from ggufscope.text import size_text

_UNASKED_BYTES = 2**30


@dataclass(frozen=True)
class Budget:
    bytes: int | None
    is_all: bool

    @classmethod
    def of(cls, text: str | None) -> "Budget":
        is_all = (text or "").strip().lower() == "all"
        return cls(None if is_all else parse_size(text or "", "--budget"), is_all)

    def within(self, download: int, sample: int) -> int | None:
        """Without one, a large download becomes a sample."""
        if self.bytes is None and not self.is_all and download > _UNASKED_BYTES:
            notes.tell("comparing a sample. --budget all compares every value.")
            return sample
        return self.bytes

    def require(self, download: int) -> None:
        """For a pass, which cannot be sampled."""
        if not self.is_all and download > (most := self.bytes or _UNASKED_BYTES):
            raise Error(
                f"Running this would download up to {size_text(download)}, which is more than the budget of "
                f"{size_text(most)}. --budget all allows it."
            )
        if download:
            notes.tell(f"downloading up to {size_text(download)}.")
