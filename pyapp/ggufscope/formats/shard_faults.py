"""Shards that are missing, or that do not belong together."""

import posixpath
from collections.abc import Iterator

from ggufscope.errors import Error, NotCachedError, NotFoundError
from ggufscope.formats.shards import Index
from ggufscope.model import Finding, Format, Part
from ggufscope.text import some


class NotDroppedError(NotFoundError):
    """The file may well be beside the model, but the page was not given it."""


def split_number(part: Part, key: str) -> int | None:
    value = part.metadata.get(key)
    return int(value.content) if value and "int" in value.type else None


def find(
    model_format: Format, files: dict[str, Part | None], problems: dict[str, Error], index: Index | None
) -> Iterator[Finding]:
    parts = [part for part in files.values() if part]
    if missing := [name for name, error in problems.items() if isinstance(error, NotFoundError)]:
        headless = model_format == "gguf" and next(iter(files)) in missing
        advice = "Put all shards in one folder."
        if isinstance(problems[missing[0]], NotDroppedError):
            advice = f"Drop the other {'shard' if len(missing) == 1 else 'shards'} anywhere on this page."
        if isinstance(problems[missing[0]], NotCachedError):
            advice = "They are not cached: get them with hf download."
        yield Finding(
            "error",
            "missing-shard",
            f"Missing {len(missing):,} of {len(files):,} shards: {some(missing, 8)}. The model cannot load without them"
            f"{', and only the first holds its metadata' if headless else ''}. {advice}",
        )
    for error in problems.values():
        if not isinstance(error, NotFoundError):
            yield Finding("error", "damaged-shard", str(error))
    if strangers := [part.name for part in parts if part.format != model_format]:
        yield _mismatch(f"{some(strangers)} is not in the format of the other shards.")
    elif model_format == "gguf":
        yield from _split_faults(files)
    elif index:
        yield from _index_faults(files, index)


def _mismatch(message: str) -> Finding:
    return Finding("error", "shard-mismatch", f"{message} Take all the files from one version of the model.")


def _split_faults(files: dict[str, Part | None]) -> Iterator[Finding]:
    parts = [(no, part) for no, part in enumerate(files.values()) if part]
    first = parts[0][1]
    if len(files) == 1:
        is_joined = any(finding.code == "joined-shards" for finding in first.findings)
        if (count := split_number(first, "split.count") or 0) > 1 and not is_joined:
            yield Finding(
                "error",
                "missing-shard",
                f"{first.name} is shard {(split_number(first, 'split.no') or 0) + 1} of {count}, and the others "
                "cannot be found by its name. Name them as llama.cpp expects: "
                f"NAME-00001-of-{count:05}.gguf and so on.",
            )
        return
    whole = [(no, part) for no, part in parts if not part.header_is_broken]
    place = {part.name: (split_number(part, "split.no"), split_number(part, "split.count")) for _, part in whole}
    if wrong := [part.name for no, part in whole if place[part.name] != (no, len(files))]:
        yield _mismatch(f"split.no and split.count in {some(wrong)} do not agree with the file's name.")
    if whole and whole[0][0] == 0 and "split.tensors.count" not in first.metadata:
        yield _mismatch(f"{first.name} has no split.tensors.count, so llama.cpp refuses it.")
    totals = {split_number(part, "split.tensors.count") for _, part in whole} - {None}
    found = sum(len(part.tensors) for _, part in parts)
    if len(totals) > 1 or (len(whole) == len(files) and totals - {found}):
        yield _mismatch(
            f"The shards hold {found:,} tensors, but split.tensors.count says {' and '.join(map(str, totals))}."
        )


def _index_faults(files: dict[str, Part | None], index: Index) -> Iterator[Finding]:
    held = {name.casefold(): {tensor.name for tensor in part.tensors} for name, part in files.items() if part}
    in_file = {name: held.get(posixpath.normpath(name).casefold()) for name in set(index.weight_map.values())}
    absent = [
        tensor for tensor, name in index.weight_map.items() if (has := in_file[name]) is not None and tensor not in has
    ]
    if absent:
        yield _mismatch(f"{index.source.name} lists {some(absent)} in a shard that does not hold it.")
    if extra := sorted(name for names in held.values() for name in names if name not in index.weight_map):
        message = f"{index.source.name} does not list {some(extra)}, so a loader that goes by the index may skip it."
        yield Finding("warning", "unindexed-tensor", message, extra[0])
