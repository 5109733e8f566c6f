"""Faults in where a file's header and tensors lie, which are the same in every format."""

from collections.abc import Iterator

from ggufscope.model import Finding, Part
from ggufscope.text import plural, shorten, size_text, some


def broken_header(file: str, at: int, done: str, reason: str, *, cut: bool) -> Finding:
    cause = "The file is incomplete, or a length in it is damaged." if cut else "The file is damaged."
    return Finding(
        "error",
        "header-cut" if cut else "header-damaged",
        f"The header of {file} breaks off at byte {at:,}, after {done}: {reason}. {cause} "
        "Download or convert it again.",
    )


def layout_faults(part: Part, alignment: int) -> Iterator[Finding]:
    placed = sorted(((t.offset, t) for t in part.tensors if t.offset is not None), key=lambda pair: pair[0])
    size = part.source.size
    end, last, cut, overlaps, gaps = part.header_bytes, None, [], [], []
    for offset, tensor in placed:
        # A tensor of an unknown type has no size when the file ends before it.
        if tensor.size and offset + max(tensor.bytes, 1) > size:
            cut.append((offset, tensor))
        if not tensor.bytes:
            continue
        if offset < end and last:
            overlaps.append((tensor, last))
        elif offset - end >= alignment:
            gaps.append(tensor.name)
        if offset + tensor.bytes > end:
            end, last = offset + tensor.bytes, tensor

    if cut:
        offset, first = cut[0]
        where = f"{'inside' if offset < size else 'before'} {shorten(first.name, 120)}"
        yield Finding(
            "error",
            "truncated",
            f"{part.name} ends {where}: it has {size_text(size)} of the {size_text(max(end, offset))} that its header "
            f"describes, which leaves {plural(len(cut), 'tensor')} incomplete. Finish or repeat the download or copy.",
            tensor=first.name,
        )
    extra = size - -(-end // alignment) * alignment
    if extra > 0 and not part.header_is_broken:
        refused = part.format == "safetensors"
        yield Finding(
            "error" if refused else "warning",
            "trailing-data",
            f"{part.name} goes on for {size_text(extra)} after its last tensor"
            f"{', so loaders will refuse it' if refused else ''}. A download that was resumed wrongly does that, "
            "and may have damaged the weights too: compare its checksum, or download it again.",
        )
    if overlaps:
        pairs = some([f"{a.name} with {b.name}" for a, b in overlaps])
        message = (
            f"Tensors share bytes in {part.name} ({pairs}), so their values cannot all be right. Convert it again."
        )
        yield Finding("error", "tensors-overlap", message, tensor=overlaps[0][0].name)
    if gaps:
        message = f"{part.name} has unused bytes before {some(gaps)}. Loaders require each tensor to follow the last."
        yield Finding("error", "tensor-gap", message, tensor=gaps[0])
