"""NaN and infinities, and where they are."""

import re
from collections.abc import Iterator

from ggufscope.checks.rule import Subject
from ggufscope.checks.values.reading import NonFinite, Reading
from ggufscope.model import Finding
from ggufscope.text import listed, plural, shorten, spans_text

# Attention masks, and the bounds of a clamp that is switched off.
_MAY_BE_INFINITE = re.compile(r"mask|(^|\.)(attn|attention)\.bias$|[._](min|max)$", re.IGNORECASE)


def _where(reading: Reading, found: NonFinite) -> str:
    tensor, kind = reading.tensor, reading.kind
    row, col = divmod(found.first, tensor.cols)
    block = found.first // kind.weights
    place = f"row {row}, column {col}" if len(tensor.shape) > 1 else f"index {col}"
    others = ""
    if len(tensor.shape) == 3 and reading.has_experts:
        expert, within = divmod(row, tensor.shape[1])
        place = f"expert {expert}, row {within}, column {col}"
        others = f" Experts {spans_text(sorted(found.matrices))} are affected." if len(found.matrices) > 1 else ""
    if reading.member and reading.member.role == "weights":
        return f"The first is at {place}{f', {found.cause}' * bool(found.cause)}.{others}"
    in_block = f", in block {block}" if kind.weights > 1 else ""
    byte = (tensor.offset or 0) + block * kind.block_bytes
    return f"The first is at {place}{in_block} (byte {byte:,} of {tensor.file}).{others}"


def _effect(subject: Subject) -> str:
    if subject.kind == "imatrix":
        return "llama-quantize stops at such an entry. Run llama-imatrix again, on a BF16 or F32 model."
    effect = "That spreads to every output that uses it"
    if subject.model.format == "gguf":
        effect += ", so llama.cpp prints garbage such as !!!!, and with --check-tensors may refuse the file"
    return (
        f"{effect}. Compare the file's SHA-256 with its source's. If they agree, make it again from sound weights, "
        "through BF16 or F32, since F16 overflows past 65,504."
    )


def findings(subject: Subject, stored: list[Reading], unpacked: list[Reading]) -> Iterator[Finding]:
    """A member speaks for itself only where the weights do not show its fault, as for an input's scale."""
    spoilt = {reading.key for reading in unpacked if reading.non_finite}
    for reading in [*unpacked, *(each for each in stored if not (each.member and each.name in spoilt))]:
        if not (found := reading.non_finite):
            continue
        if subject.kind == "imatrix" and reading.tensor.name.endswith(".stats"):
            continue  # llama-imatrix writes NaN for a statistic that does not apply, and quantizing uses none
        counts = [(found.nan, "NaN value"), (found.infinite, "infinite value")]
        what = listed([plural(count, noun) for count, noun in counts if count])
        blocks = f" in {plural(found.blocks, f'{reading.kind.name} block')}" if reading.kind.weights > 1 else ""
        said = f"{shorten(reading.key, 120)} holds {'' if reading.is_whole else 'at least '}{what}{blocks}."
        at = list(divmod(found.first, reading.tensor.cols))
        if not found.nan and _MAY_BE_INFINITE.search(reading.tensor.name):
            yield Finding("info", "infinite-bound", f"{said} That is usual in a mask or a bound.", reading.key, at=at)
        else:
            message = f"{said} {_where(reading, found)} {_effect(subject)}"
            yield Finding("error", "non-finite-values", message, reading.key, at=at)
