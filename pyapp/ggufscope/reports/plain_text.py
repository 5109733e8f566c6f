"""The report as text for a terminal."""

from collections.abc import Iterator

from ggufscope.architecture import summary
from ggufscope.architecture.overview import Overview
from ggufscope.model import Model, Value
from ggufscope.reports import overview_text
from ggufscope.reports.table import table
from ggufscope.reports.wording import enum_name, type_text, value_text
from ggufscope.text import printable, shape_text, shorten, size_text

_ARRAY_ITEMS, _VALUE_WIDTH = 8, 100


def lines(model: Model, overview: Overview, *, full: bool) -> Iterator[str]:
    yield printable(model.name)
    yield printable(summary.headline(model))
    yield from overview_text.lines(overview)

    if model.findings:
        yield "\nFindings"
        yield from (printable(f"  {f.severity}: {f.message} [{f.code}]") for f in model.findings)

    yield f"\nMetadata ({len(model.metadata):,})"
    yield from _metadata(model.metadata, full=full)
    sharded = len(model.files) > 1
    for number, (name, part) in enumerate(model.files.items() if sharded else (), 1):
        state = f"{size_text(part.source.size)}, {len(part.tensors):,} tensors" if part else "missing"
        yield f"\nShard {number}: {printable(name)} ({state})"
        if part and part is not model.parts[0]:
            yield from _metadata(part.metadata, full=full)

    yield f"\nTensors ({len(model.tensors):,}; shapes are rows × columns)"
    shard = {name: f"shard {number}" if sharded else "" for number, name in enumerate(model.files, 1)}
    rows = [
        [
            key,
            t.type,
            shape_text(t.shape),
            size_text(t.bytes),
            "" if t.offset is None else f"at {t.offset:#x}",
            shard[t.file],
        ]
        for key, t in model.tensors.items()
    ]
    yield from table(rows, right=[3])


def _metadata(metadata: dict[str, Value], *, full: bool) -> Iterator[str]:
    rows = []
    for key, value in metadata.items():
        text = value_text(value) if full else shorten(value_text(value, _ARRAY_ITEMS), _VALUE_WIDTH)
        name = enum_name(key, value)
        rows.append([key, type_text(value), f"{text} ({name})" if name else text])
    return table(rows)
