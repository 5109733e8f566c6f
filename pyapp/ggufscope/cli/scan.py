"""The part of `ggufscope check` that reads the weights."""

from dataclasses import dataclass
from typing import Any

from ggufscope.checks.values.plan import REMOTE_BUDGET, plan_of
from ggufscope.checks.values.published import Published, published
from ggufscope.checks.values.record import ScanRecord
from ggufscope.checks.values.scan import Scan
from ggufscope.errors import Error
from ggufscope.memory.offload import parse_size
from ggufscope.model import Model
from ggufscope.reports.structure import strict
from ggufscope.reports.table import table
from ggufscope.sources.native import NativeHost
from ggufscope.text import printable, share_text


@dataclass(frozen=True)
class Request:
    pattern: str | None
    budget: int | None
    everything: bool  # also of a remote model
    full: bool
    source: str | None


def request_of(
    *, deep: bool, pattern: str | None, budget: str | None, full: bool, source: str | None
) -> Request | None:
    """Each option implies those that it needs."""
    full, everything = full or source is not None, (budget or "").strip().lower() == "all"
    size = None if everything else parse_size(budget or "", "--budget")
    if full and size is not None:
        raise Error("--full and --source read every byte, so they take no --budget.")
    if source is not None and pattern is not None:
        raise Error("--source needs the hash of the whole file, so it takes no --tensors.")
    wanted = deep or full or pattern is not None or budget is not None
    return Request(pattern, size, everything or full, full, source) if wanted else None


async def prepare(request: Request, model: Model, host: NativeHost) -> tuple[Scan, Published | None]:
    budget = request.budget
    if budget is None and not (model.local or request.everything):
        budget = REMOTE_BUDGET
    source = None if request.source is None else await published(host.client(), request.source)
    plan = await plan_of(model, request.pattern, budget)
    return Scan(model, plan, full=request.full, hash_files=request.full and request.pattern is None), source


def facts(record: ScanRecord) -> dict[str, Any]:
    """For JSON."""
    if not (scan := record.latest):
        return {}
    found: dict[str, Any] = {
        "scan": {"bytes_read": scan.bytes_read, "sampled": scan.plan.is_sample, "finished": scan.finished}
    }
    if scan.full:
        found["tensors"] = [
            {
                "name": each.key,
                "rms": strict(each.rms),
                "max_abs": each.largest,
                "zeros": each.zeros,
                "sha256": each.sha256,
            }
            for each in record.measured()
        ]
        found["files"] = [{"name": name, "sha256": digest} for name, digest in record.file_hashes.items()]
    return found


def lines(record: ScanRecord) -> list[str]:
    if not record.measured():
        return []
    rows = [
        [each.key, f"{each.rms:.4g}", f"{each.largest:.4g}", share_text(each.zero_share, 2)]
        for each in record.measured()
    ]
    files = [f"{digest}  {printable(name)}" for name, digest in record.file_hashes.items()]
    return [
        *table([["Tensor", "RMS", "Largest", "Zeros"], *rows], right=(1, 2, 3)),
        "",
        "Tensors, as llama-gguf-hash --sha256 prints them:",
        *record.manifest(),
        "",
        *(["Whole files, as sha256sum prints them:", *files, ""] if files else []),
    ]
