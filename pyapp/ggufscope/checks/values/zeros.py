"""Zeroed tensors and stretches. Zeros that a model means follow its rows; a gap in a download does not."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from ggufscope.arch.conversion import transforms_for
from ggufscope.arch.registry import architecture_of
from ggufscope.arch.transforms import ADD_ONE
from ggufscope.checks.rule import Subject
from ggufscope.checks.values import prefilter
from ggufscope.checks.values.members import Member
from ggufscope.checks.values.reading import Reading
from ggufscope.model import Finding
from ggufscope.text import listed, plural, shorten, size_text, some
from ggufscope.weights.region import extent

_LEAST_STRETCH, _LONG_STRETCH, _HUGE_STRETCH = 4096, 64 * 1024, 2**20  # bytes
_SLACK = 64  # bytes: the padding between tensors, or a neighbouring weight's bytes that happen to be zero
_MAY_BE_ZERO = re.compile(
    r"bias|mask|_ids$|lora[._]?(b|up|embedding_a)|pos(ition(al)?)?_?emb|token_type|_token$|running_|zero|filter"
    r"|\.(in_sum2|counts)$",
    re.IGNORECASE,
)
_WEIGHTS = re.compile(r"(weight|blocks|packed)$")
_MAIN_NORM = re.compile(r"(attn_norm|ffn_norm|output_norm|input_layernorm|attention_layernorm|model\.norm)\.weight$")
_NEVER_ZERO = ("output_norm.weight", "rope_freqs.weight")  # in a GGUF, whose converter has added any 1
_NEEDED = re.compile(
    r"^position_embd\.weight$|\.position_embeddings\.weight$|\.weight_scale(_inv|_2)?$|^(blk\.\d+\.\w+|output)\.scale$"
)
_ADVICE = (
    "A download that was preallocated and not finished leaves this, as does a write that failed. {runtime} loads "
    "such a file without complaint and gives worse output, or garbage. Compare its SHA-256 with its source's, "
    "then download or convert it again."
)


@dataclass(frozen=True)
class _Run:
    reading: Reading
    span: range  # of bytes in the tensor

    @property
    def start(self) -> int:
        return (self.reading.tensor.offset or 0) + self.span.start

    @property
    def stop(self) -> int:
        return self.start + extent(self.span)

    @property
    def is_whole(self) -> bool:
        return extent(self.span) == self.reading.tensor.bytes


def _runs(reading: Reading) -> list[_Run]:
    whole = reading.all_zero and reading.is_whole and reading.bytes_read
    return [_Run(reading, span) for span in ([range(reading.bytes_read)] if whole else reading.zero_runs)]


def _is_fault_in_packed(subject: Subject, run: _Run, member: Member) -> bool:
    """Zero points, biases and groups may well be zeros. Codes, scales and weights are so only where lines are dead."""
    reading, size, row = run.reading, extent(run.span), member.row_bytes
    if member.role not in ("codes", "scales", "weights") or _MAY_BE_ZERO.search(reading.name):
        return False
    if run.is_whole:
        return subject.kind != "diffusion" or member.role == "scales"
    (down, across), lines = member.placing.block, member.lines_of(run.span)
    if down > 1 and across > 1:
        return True  # the scale of a block or of an expert
    served = size * member.matrix.stored.bytes // member.stored.bytes  # bytes of codes
    if member.role == "codes" and _is_sparse(reading):
        return False
    if down > 1:  # a row of scales serves a group of columns, and a dead row of weights has one number in each
        return size >= min(row, _LEAST_STRETCH) and (size % row > 0 or lines.stop % member.lines > 0)
    if not (reading.is_whole or reading.has_token_rows) and size >= reading.longest_piece:
        return 8 * (lines.start % member.lines) < 7 * member.lines
    slack = 0 if member.role == "scales" else min(_SLACK, row // 8)
    has_rows = member.stored.bytes % row == 0 and member.role != "weights"
    if has_rows and size >= _LEAST_STRETCH and (-run.span.start % row > slack or run.span.stop % row > slack):
        return size >= min(2 * row, _HUGE_STRETCH)
    if (reading.has_token_rows and not member.placing.by_columns) or not reading.is_whole:
        return False
    an_expert = reading.has_experts and size * member.all_lines >= member.stored.bytes * member.lines
    is_padding = run.span.stop == member.stored.bytes
    is_long = 4 * size >= member.stored.bytes or (served >= _HUGE_STRETCH and not is_padding)
    return an_expert or (is_long and served >= _LEAST_STRETCH)


def _is_hole_in_codes(run: _Run, weights: Reading | None) -> bool:
    """Where a code of 0 is the lowest weight, zeros are no dead lines unless the weights are zeros too."""
    member, middle = run.reading.member, run.span.start + extent(run.span) // 2
    if not (member and member.role == "codes" and member.placing.is_centred and weights and weights.is_whole):
        return False
    is_long = extent(run.span) >= max(_LEAST_STRETCH, min(2 * member.row_bytes, _HUGE_STRETCH))
    are_all_kept = len(weights.zero_runs) < prefilter.MOST_RUNS
    return is_long and are_all_kept and not any(middle in blank for blank in weights.zero_runs)


def _is_sparse(reading: Reading) -> bool:
    in_runs = sum(map(extent, reading.zero_runs)) / reading.bytes_read
    return reading.kind.weights == 1 and in_runs < 0.98 and reading.zero_share - in_runs > 0.8 * (1 - in_runs)


def _is_fault(subject: Subject, run: _Run) -> bool:
    reading, size, row = run.reading, extent(run.span), run.reading.row_bytes
    name = reading.tensor.name
    if reading.member:
        return _is_fault_in_packed(subject, run, reading.member)
    if run.is_whole and _NEEDED.search(name) and reading.kind.dtype.kind == "f":
        return True
    if _MAY_BE_ZERO.search(name) or (reading.kind.dtype.kind in "iub" and not _WEIGHTS.search(name)):
        return False
    if not reading.is_matrix:
        record = architecture_of(subject.model)
        adds_one = not record or record.conversion is None or ADD_ONE in transforms_for(record, "attn_norm.weight")
        needed = (_MAIN_NORM.search(name) and not adds_one) or (name in _NEVER_ZERO and record)
        return size >= _LONG_STRETCH or bool(run.is_whole and needed)
    if run.is_whole:
        return subject.kind != "diffusion"  # whose gates and control branches start as zeros
    if size < _LEAST_STRETCH or _is_sparse(reading):
        return False
    if not (reading.is_whole or reading.has_token_rows) and size >= reading.longest_piece:
        # A sample does not show where the run ends, so zeros near the end of a matrix may be its padding.
        rows = reading.tensor.shape[-2]
        return 8 * (run.span.start // row % rows) < 7 * rows
    slack = min(max(_SLACK, reading.kind.block_bytes), row // 8)
    if -run.span.start % row > slack or run.span.stop % row > slack:
        return size >= min(2 * row, _HUGE_STRETCH)
    if reading.has_token_rows or not reading.is_whole:
        return False  # token rows are judged by their tokens
    shape = reading.tensor.shape
    an_expert = reading.has_experts and size >= shape[1] * row
    is_padding = run.span.stop == reading.tensor.bytes
    return an_expert or 4 * size >= reading.bytes_read or (size >= _HUGE_STRETCH and not is_padding)


def _stretches(readings: list[Reading]) -> Iterator[list[_Run]]:
    """Runs that follow each other in a file."""
    stretch: list[_Run] = []
    for run in (run for reading in readings for run in _runs(reading)):
        if stretch:
            last = stretch[-1]
            same_file = last.reading.tensor.file == run.reading.tensor.file
            if not (same_file and last.reading is not run.reading and run.start - last.stop < _SLACK):
                yield stretch
                stretch = []
        stretch.append(run)
    if stretch:
        yield stretch


def _experts(first: int, last: int, rows: int) -> str:
    low, high = first // rows, last // rows
    return f" (expert {low})" if low == high else f" (experts {low}–{high})"


def _part_of_packed(run: _Run, member: Member) -> str:
    name, stored = shorten(member.matrix.name, 120), shorten(member.stored.name, 120)
    if member.role not in ("codes", "scales", "weights"):
        return stored if run.is_whole else f"part of {stored}"
    if not run.is_whole:
        lines = member.lines_of(run.span)
        first, last = lines.start, lines.stop - 1
        experts = _experts(first, last, member.lines) if run.reading.has_experts else ""
        if not member.placing.by_columns:
            name = f"rows {first}–{last} of {name}{experts}"
        elif first // member.lines == last // member.lines:
            name = f"columns {first % member.lines}–{last % member.lines} of {name}{experts}"
        else:
            name = f"part of {name}{experts}"
    if member.role == "weights":
        return name
    return f"the {member.role} of {name}" + f" (in {stored})" * (member.stored.name != member.matrix.name)


def _part(run: _Run) -> str:
    reading = run.reading
    if reading.member:
        return _part_of_packed(run, reading.member)
    name, shape = shorten(reading.key, 120), reading.tensor.shape
    if run.is_whole or len(shape) < 2:
        return name if run.is_whole else f"part of {name}"
    first, last = (reading.place(byte)[0] for byte in (run.span.start + _SLACK, max(run.span.stop - _SLACK, 0)))
    experts = _experts(first, last, shape[1]) if reading.has_experts else ""
    return f"rows {first}–{last} of {name}{experts}"


def _fault(subject: Subject, stretch: list[_Run]) -> Finding:
    first, last = stretch[0], stretch[-1]
    advice = _ADVICE.format(runtime="llama.cpp" if subject.model.format == "gguf" else "A runtime")
    member, at = first.reading.member, first.reading.place(first.span.start)
    if len(stretch) == 1 and first.is_whole:
        said = f"{_part(first)} is all zeros."
        if member and member.role != "weights":
            said = f"{shorten(member.matrix.name, 120)} has only zeros for its {member.role}, in {member.stored.name}."
        return Finding("warning", "zero-tensor", f"{said} {advice}", first.reading.name)
    if member and member.role == "weights":
        return Finding(
            "warning", "zero-stretch", f"There are only zeros in {_part(first)}. {advice}", first.reading.name, at=at
        )
    parts = [_part(run) for run in stretch]
    if len(parts) > 6:
        parts = [*parts[:4], plural(len(parts) - 5, "more tensor"), parts[-1]]
    message = (
        f"{first.reading.tensor.file} holds only zeros for {size_text(last.stop - first.start)}, from byte "
        f"{first.start:,} to {last.stop:,}: {listed(parts)}. {advice}"
    )
    return Finding("warning", "zero-stretch", message, first.reading.name, at=at)


def findings(subject: Subject, stored: list[Reading], unpacked: list[Reading]) -> Iterator[Finding]:
    """A packed matrix's weights speak only where its members' bytes do not, which tell more."""
    meant: list[str] = []
    named: set[str] = set()
    weights = {reading.name: reading for reading in unpacked}

    def is_fault(run: _Run) -> bool:
        return _is_fault(subject, run) or _is_hole_in_codes(run, weights.get(run.reading.name))

    of_weights = ([run] for reading in unpacked if reading.name not in named for run in _runs(reading))
    for stretch in chain(_stretches(stored), of_weights):
        if any(map(is_fault, stretch)):
            while stretch[0].reading.member and not is_fault(stretch[0]):
                stretch.pop(0)  # such as zero points that lie just before
            named |= {run.reading.name for run in stretch}
            yield _fault(subject, stretch)
        elif subject.kind != "imatrix":
            whole = [run.reading for run in stretch if run.is_whole]
            meant += [each.key for each in whole if not each.member or each.member.role == "weights"]
    if meant:
        message = (
            f"All zeros: {some(meant)}. That is usual for biases, masks, norms that add 1, and parts that start "
            "at zero and were not trained, such as a LoRA's B matrices."
        )
        yield Finding("info", "unused-tensors", message, meant[0])
