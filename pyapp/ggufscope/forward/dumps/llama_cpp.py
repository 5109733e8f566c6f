"""What llama-eval-callback and llama-debug print and save."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ggufscope import jobs, limits
from ggufscope.errors import Error, NotFoundError
from ggufscope.forward.dumps.dump import Dump, Entry
from ggufscope.forward.plan import LOGITS
from ggufscope.quants.block import Array
from ggufscope.sources.base import Folder, Source
from ggufscope.text import from_text_file

DECIMALS, _EDGE = 4, 3  # a log has so many values from each end of each axis
SAVED = re.compile(r"(?i)(.*?)(?:-tokens\.bin|-prompt\.txt|\.bin|\.txt)")
_NODE = re.compile(
    r"(?:common_debug_cb_eval|ggml_debug): +(\S.{0,80}?) = \(\w+\) +(\w+)\(.{0,400}\) = "
    r"\{(\d{1,9}), (\d{1,9}), (\d{1,9}), (\d{1,9})\}"
)
_QUANTIZED_CACHE = re.compile(r"cache_[kv]_l\d{1,9} \(view\) = \((i?q\d\w{1,8}|f8\w{0,8})\)")
_NUMBER = re.compile(r"(?i)-?(?:\d+\.\d+|nan|inf)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LISTED_IDS = re.compile(r"number of input tokens = \d+\n((?:(?:[\d.]+ I)? +\d{1,9}\n)+)")
_IDS_AFTER_PIECES = re.compile(r"^Token ids \((\d{1,9})\):\n", re.MULTILINE)
_LOGIT_LINE = re.compile(r"^\d+: (\S+)$", re.MULTILINE)


@dataclass
class _Node:
    name: str
    shape: tuple[int, ...]
    adds_results: bool  # it is the sum of two, and not of one and a bias
    rows: list[str] = field(default_factory=list)
    total: str | None = None  # None where the log is cut

    async def entry(self) -> Entry:
        kept = tuple(np.r_[:_EDGE, size - _EDGE : size] if size > 2 * _EDGE else np.arange(size) for size in self.shape)
        printed = np.array(_NUMBER.findall(" ".join(self.rows)), np.float64)
        if printed.size != np.prod([len(each) for each in kept]) or not (total := _NUMBER.search(self.total or "")):
            raise Error(f"The lines of {self.name} in the log are damaged, or mixed with others.")

        async def read() -> Array:
            return printed.reshape([len(each) for each in kept])

        # Older builds add up only what they print.
        is_of_printed = np.isclose(float(total[0]), printed.sum(), 1e-5, printed.size * 10.0**-DECIMALS)
        return Entry(self.shape, read, kept, None if is_of_printed else float(total[0]))


def _ids_in(log: str) -> list[int] | None:
    if listed := _LISTED_IDS.search(log):
        return [int(line.split()[-1]) for line in listed[1].splitlines()]
    if start := _IDS_AFTER_PIECES.search(log):
        ids = re.findall(r"\((\d{1,9})\)[ \n]", log[start.end() :])
        return list(map(int, ids[: int(start[1])])) if len(ids) >= int(start[1]) else None
    return None


async def _last_pass(log: str) -> list[_Node]:
    """A warm-up, or earlier parts of a long prompt, may come before it."""
    nodes: list[_Node] = []
    for count, line in enumerate(lines := log.split("\n")[:-1]):
        line = line.strip()
        if line.startswith("[ ") and nodes:
            nodes[-1].rows.append(line)
        elif line.startswith("sum = ") and nodes:
            nodes[-1].total = line
        elif match := _NODE.search(line[:1000]):
            if len(nodes) > 1 and (match[1], match[2]) == (nodes[0].name, "GET_ROWS"):
                nodes.clear()
            is_turned = match[2] == "ROPE" and re.fullmatch(r"(Qcur|Kcur|k_pe)-\d+", match[1])
            name = match[1].replace("-", "_pos-") if is_turned else match[1]
            adds_results = match[2] == "ADD" and ".bias" not in line
            nodes.append(_Node(name, tuple(map(int, match.groups()[:1:-1])), adds_results))
            await jobs.progress("Reading the log", count, len(lines))
    return nodes


def _finished(nodes: list[_Node]) -> list[_Node]:
    """llama.cpp's tools often exit before their log is written out. Its last layer may then end in half a step."""
    is_filtered = not any(node.name.startswith("node_") for node in nodes)
    if is_filtered or any(node.name == LOGITS or re.search("(?i)nan", node.total or "") for node in nodes):
        return nodes
    last = next((match[0] for node in nodes[::-1] if (match := re.search(r"-\d+$", node.name))), "-0")
    return [node for node in nodes if not node.name.endswith((last, "result_norm"))]


async def _text_of(source: Source) -> str:
    limits.LOG_BYTES.check(source.size, source.name)
    return _COLOUR.sub("", from_text_file(await source.read_once(0, source.size), source.name, "replace"))


async def _saved_logits(folder: Folder, path: str, name: str, logits: Array) -> Dump:
    async def entry() -> Entry:
        return Entry(logits.shape, read)

    async def read() -> Array:
        return logits

    ids = None
    with suppress(NotFoundError):
        tokens = await folder.open(f"{path.rpartition('.')[0]}-tokens.bin")
        limits.TRACE_TOKENS.check(tokens.size // 4, tokens.name)
        ids = np.frombuffer(await tokens.read(0, tokens.size // 4 * 4), "<i4").tolist()
    return Dump(name, {LOGITS: entry}, ids)


async def read_logits(folder: Folder, path: str, source: Source) -> Dump:
    """The last token's, as bare float32."""
    limits.TOKEN_ID.check(source.size // 4, f"{source.name}, as logits,")
    logits = np.frombuffer(await source.read_once(0, source.size), "<f4")
    return await _saved_logits(folder, path, source.name, logits)


async def read_text(folder: Folder, path: str, source: Source) -> Dump | None:
    """None if it is neither a log nor a list of logits."""
    text = await _text_of(source)
    if _LOGIT_LINE.match(text):
        try:
            logits = np.array(_LOGIT_LINE.findall(text), np.float32)
        except ValueError:
            return None
        return await _saved_logits(folder, path, source.name, logits)
    if not (nodes := await _last_pass(text)):
        return None
    if cache := _QUANTIZED_CACHE.search(text):
        raise Error(
            f"{source.name} is of a run with a {cache[1]} cache, which changes attention. Leave out -ctk and -ctv."
        )
    named: dict[str, _Node] = {}
    for node in _finished(nodes):  # the last of a name is the finished step; RoPE finishes Q and K
        if node.total and node.name.replace("-", "_pos-") not in named:
            if node.adds_results and node.name.startswith("ffn_") and node.name in named:  # perhaps of the residual
                named[node.name.replace("-", "_b-")] = named[node.name]
            named[node.name] = node
    notes = [f"The log ends at {nodes[-1].name}, before the logits."] * (LOGITS not in named)
    entries = {name: partial(_Node.entry, node) for name, node in named.items()}
    return Dump(source.name, entries, _ids_in(text), is_log=True, notes=notes)
