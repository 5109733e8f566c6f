"""An imatrix in a few sentences, with its figures by tensor and by layer."""

from collections.abc import Iterator
from dataclasses import dataclass

from ggufscope.adapters.sentences import with_missing_parts
from ggufscope.compare import importance
from ggufscope.compare.importance import ImatrixEntry, ImatrixLayer
from ggufscope.model import Model
from ggufscope.text import listed, plural, shorten, some


@dataclass(frozen=True)
class ImatrixSummary:
    sentences: list[str]
    tensors: list[ImatrixEntry]
    layers: list[ImatrixLayer]


def _about_imatrix(model: Model, entries: list[ImatrixEntry]) -> Iterator[str]:
    datasets, chunks, size = (model.get(f"imatrix.{key}") for key in ("datasets", "chunk_count", "chunk_size"))
    names = [shorten(str(name), 120) for name in datasets if name] if isinstance(datasets, list) else []
    made = f" from {plural(chunks, 'chunk')}" if isinstance(chunks, int) else ""
    made += f" of {size:,} tokens" if made and isinstance(size, int) else ""
    yield f"Made{made} on {listed(names) or 'a dataset that it does not name'}."
    unread = [each.unread for each in entries if each.unread]
    if unread:
        yield f"{len(unread):,} of {plural(len(entries), 'tensor')} cannot be read. {unread[0]}"
    if experts := sum(each.experts for each in entries if each.experts > 1):
        reached = sum(each.covered for each in entries if each.experts > 1)
        which = f"the {experts:,} expert matrices that were read" if unread else f"its {experts:,} expert matrices"
        yield f"Calibration reached {reached:,} of {which}."
    if empty := [each.name for each in entries if not each.figures and not each.unread]:
        yield f"Calibration never reached {some(empty)}."


async def imatrix_summary(model: Model) -> ImatrixSummary:
    entries = await importance.imatrix_entries(model)
    return ImatrixSummary(
        with_missing_parts(model, _about_imatrix(model, entries)), entries, importance.imatrix_layers(entries)
    )
