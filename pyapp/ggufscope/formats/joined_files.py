"""Files that were joined end to end, as with cat. Each piece still has its own header."""

from ggufscope.formats import gguf, recognise
from ggufscope.formats.shard_faults import split_number
from ggufscope.model import Finding, Part

_HEAD_BYTES = 64


async def _second_header(part: Part) -> int | None:
    """Where it starts. A GGUF may end with or without the padding of its last tensor."""
    end = max([part.header_bytes, *((tensor.offset or 0) + tensor.bytes for tensor in part.tensors if tensor.bytes)])
    alignment = gguf.alignment_of(part) if part.format == "gguf" else 1
    for start in dict.fromkeys([-(-end // alignment) * alignment, end]):
        head = await part.source.read(start, min(_HEAD_BYTES, part.source.size - start))
        if recognise.kind_of(head) == part.format:
            return start
    return None


async def explain_trailing_data(part: Part, *, is_alone: bool) -> None:
    """Replace the finding on data after the last tensor, if that data is another file."""
    trailing = next((finding for finding in part.findings if finding.code == "trailing-data"), None)
    if not trailing or not (start := await _second_header(part)):
        return
    said = f"{part.name} is several files joined end to end, as cat does: another header starts at byte {start:,}."
    count = split_number(part, "split.count") or 0
    if part.format == "safetensors":
        advice = "Loaders refuse that. Shards need no merge: keep them as separate files, beside their index."
        found = Finding("error", "joined-shards", f"{said} {advice}")
    elif count > 1 and is_alone:
        advice = (
            f"llama.cpp sees only one of the {count} shards, and refuses the model. Keep the shards apart under their "
            "own names and give llama.cpp the first, or merge them with llama-gguf-split --merge."
        )
        found = Finding("error", "joined-shards", f"{said} {advice}")
    else:
        advice = "llama.cpp reads the first and ignores the rest, for joining does not merge them. Keep each apart."
        found = Finding("warning", "trailing-data", f"{said} {advice}")
    part.findings[part.findings.index(trailing)] = found
