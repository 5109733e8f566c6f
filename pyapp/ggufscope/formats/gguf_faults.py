"""What ggml's own loader would not accept in a GGUF header that we could read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from ggufscope.edits import Candidate, Edit
from ggufscope.formats.gguf_values import retyping
from ggufscope.formats.image_models import makes_images
from ggufscope.formats.shard_faults import split_number
from ggufscope.model import Finding, Part, Severity
from ggufscope.quants import foreign, registry
from ggufscope.text import plural, some
from ggufscope.version import LLAMA_CPP

_LONGEST_NAME = 63
_MOST_DIMENSIONS = 4
SPLIT_TYPES = {"split.count": "uint16", "split.no": "uint16", "split.tensors.count": "int32"}
_REFUSES = "so llama.cpp will refuse the file"


def find(part: Part, repeated_keys: dict[str, bool], alignment: int) -> Iterator[Finding]:
    yield from _preamble(part)
    for each in _keys(
        part, repeated_keys, alignment
    ):  # an edit is of the first shard's keys, and the split keys of others follow
        is_editable = not split_number(part, "split.no") or each.code == "split-key-type"
        yield each if is_editable else replace(each, changes=None, candidates=None)
    yield from _tensors(part)
    yield from _types(part)
    yield from _offsets(part, alignment)


def _preamble(part: Part) -> Iterator[Finding]:
    if part.version == 1:
        yield Finding("error", "old-version", f"{part.name} is GGUF version 1, {_REFUSES}. Convert the model again.")
    elif part.version not in (2, 3):
        message = (
            f"{part.name} says that it is GGUF version {part.version}. It was read as version 3, which may be wrong. "
            "It needs a newer llama.cpp, or is damaged: compare its SHA-256 with its source's."
        )
        yield Finding("warning", "unknown-version", message)
    if part.big_endian:
        yield Finding(
            "warning",
            "big-endian",
            f"{part.name} is big-endian, so llama.cpp loads it only on a big-endian machine. "
            "gguf-convert-endian turns it into a little-endian file.",
        )


def _removing(label: str, keys: Iterable[str]) -> Candidate:
    return Candidate(label, [Edit("remove", key) for key in keys])


def _repeats(part: Part, repeated: dict[str, bool]) -> Finding:
    last = {key.rpartition("#")[0]: key for key in repeated}
    names, later = list(last), _removing("Keep the first", repeated)
    message = f"{part.name} sets {some(names)} more than once, {_REFUSES}. The later values are listed with #2, #3."
    if all(repeated.values()):
        return Finding("error", "duplicate-key", message, key=names[0], changes=later.changes)
    earlier = _removing("Keep the last", [*names, *(key for key in repeated if key != last[key.rpartition("#")[0]])])
    return Finding("error", "duplicate-key", message, key=names[0], candidates=[later, earlier])


def _keys(part: Part, repeated: dict[str, bool], alignment: int) -> Iterator[Finding]:
    if repeated:
        yield _repeats(part, repeated)
    if "" in part.metadata:
        message = f"{part.name} has a key with no name, {_REFUSES}."
        yield Finding("error", "empty-key", message, candidates=[_removing("Remove it", [""])])
    if nested := [key for key, value in part.metadata.items() if value.item_type == "array"]:
        message = f"{some(nested)} holds arrays inside an array. GGUF allows that but ggml does not, {_REFUSES}."
        yield Finding("error", "nested-array", message, key=nested[0], candidates=[_removing("Remove it", nested)])
    for key, wanted in SPLIT_TYPES.items():
        is_read = key == "split.count" or (split_number(part, "split.count") or 0) > 1
        if is_read and (value := part.metadata.get(key)) and value.type != wanted:
            message = f"{key} in {part.name} is {value.type} and must be {wanted}, {_REFUSES}."
            changes = retyping(key, value, wanted)
            advice = "" if changes else " Split the model with llama-gguf-split."
            yield Finding("error", "split-key-type", message + advice, key=key, changes=changes)
    if stated := part.metadata.get(key := "general.alignment"):
        is_usable = alignment.bit_count() == 1 and stated.content in (alignment, str(alignment))
        if stated.type != "uint32" or not is_usable:
            found = stated.content if "int" in stated.type else "a value"
            message = f"{key} is {found} of type {stated.type} and must be a uint32 power of two, {_REFUSES}."
            if is_usable:
                yield Finding("error", "bad-alignment", message, key=key, changes=retyping(key, stated, "uint32"))
            else:
                yield Finding("error", "bad-alignment", message, key=key, candidates=[_removing("Remove it", [key])])


def _offsets(part: Part, alignment: int) -> Iterator[Finding]:
    """What gaps and overlaps do not cover: ggml wants the data in the table's order, and on aligned offsets."""
    placed = [(tensor.offset, tensor.name) for tensor in part.tensors if tensor.offset is not None]
    if early := [name for (before, _), (offset, name) in pairwise(placed) if offset < before]:
        message = f"The data of {some(early)} lies before that of the tensor listed ahead of it, {_REFUSES}."
        yield Finding("error", "tensor-order", f"{message} Write the data in the order of the table.", early[0])
    if odd := [name for offset, name in placed if offset % alignment]:
        message = f"{some(odd)} does not start at a multiple of {alignment} bytes, {_REFUSES}."
        yield Finding("error", "tensor-misaligned", f"{message} Pad each tensor when writing the file.", odd[0])


def _past_a_limit(part: Part, advice: str) -> tuple[Severity, str]:
    """Image models are run by programs with readers of their own."""
    stated = part.metadata.get("general.architecture")
    name = stated.content if stated and stated.type == "string" else ""
    if makes_images(name, (each.name for each in part.tensors)):
        return "info", "which ggml's own loader refuses. An image runtime may take it."
    return "error", f"{_REFUSES}. {advice}"


def _tensors(part: Part) -> Iterator[Finding]:
    if names := [t.name for t in part.tensors if len(t.name.encode()) > _LONGEST_NAME]:
        severity, effect = _past_a_limit(part, "Shorten it in the converter.")
        message = f"The name of {some(names)} is longer than {_LONGEST_NAME} bytes, {effect}"
        yield Finding(severity, "long-tensor-name", message, tensor=names[0])
    if names := [t.name for t in part.tensors if len(t.shape) > _MOST_DIMENSIONS]:
        severity, effect = _past_a_limit(part, "Merge axes in the converter.")
        message = f"{some(names)} has more than {_MOST_DIMENSIONS} dimensions, {effect}"
        yield Finding(severity, "too-many-dimensions", message, tensor=names[0])
    if ragged := [t for t in part.tensors if id(t) in part.unreadable]:
        others = f" The same holds for {some([t.name for t in ragged[1:]])}." if ragged[1:] else ""
        message = f"{ragged[0].name} is invalid: {part.unreadable[id(ragged[0])]}, {_REFUSES}.{others}"
        yield Finding("error", "partial-block", f"{message} Quantize it to a type with smaller blocks.", ragged[0].name)


def _types(part: Part) -> Iterator[Finding]:
    by_type = defaultdict(list)
    for tensor in part.tensors:
        by_type[tensor.type].append(tensor.name)
    fork, retired = ({name: type_id for type_id, name in table.items()} for table in (foreign.FORK, foreign.RETIRED))
    unknown = []
    for name, tensors in by_type.items():
        users = f"{plural(len(tensors), 'tensor')} ({some(tensors, 2)})"
        if name in retired:
            yield Finding(
                "error",
                "retired-type",
                f"{name} (type {retired[name]}), used by {users}, was removed from ggml, {_REFUSES}. "
                f"Use a plain {'IQ4_NL' if name.startswith('IQ') else 'Q4_0'} file instead.",
                tensors[0],
            )
        elif name in fork:
            yield Finding(
                "warning",
                "fork-type",
                f"{name} (type {fork[name]}), used by {users}, is not in mainline llama.cpp. "
                "The file needs the ik_llama.cpp fork, and ggufscope shows only the bytes of those tensors.",
                tensors[0],
            )
        elif name in registry.DECLARED and registry.DECLARED[name].is_recent:
            message = (
                f"{name}, used by {users}, is a recent type. {LLAMA_CPP} reads it, but older builds and apps made "
                "from them refuse the file. Update them if they do."
            )
            yield Finding("info", "newer-type", message, tensors[0])
        elif registry.by_name(name) is None:
            unknown.append((f"{name}, used by {users}", tensors[0]))
    if unknown:
        yield Finding(
            "warning",
            "unknown-type",
            f"There is no decoder for {some([text for text, _ in unknown])}. "
            "The file needs a newer llama.cpp or a fork. "
            "A newer gguf package may decode it here (on the command line: pip install --upgrade gguf).",
            unknown[0][1],
        )
