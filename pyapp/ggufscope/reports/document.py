"""The report as sections of sentences and tables, which text, Markdown and HTML each set in their own way."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ggufscope.arch import summary
from ggufscope.arch.tensor_names import layer_number, role_of
from ggufscope.checks.examined import Examined, headline
from ggufscope.model import Finding, Model, PackedTensor, Tensor, Value
from ggufscope.overview import Overview, ollama
from ggufscope.overview.shares import Portion
from ggufscope.reports.structure import Report, versions
from ggufscope.reports.wording import enum_name, type_text, value_text
from ggufscope.text import count_text, plural, shape_text, share_text, shorten, size_text, some, spans_text

_ARRAY_ITEMS, _VALUE_WIDTH, _TEMPLATE_LINES = 8, 100, 200
_PATH_KEYS = re.compile(r"^quantize\.imatrix\.|^imatrix\.datasets$|_name_or_path$")
_ABSOLUTE_PATH = re.compile(r"(?:file://|[A-Za-z]:[\\/]|~?/\w[^/\s]*/|\\\\\w)[^\n]*")


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()  # the columns of numbers


@dataclass(frozen=True)
class Findings:
    findings: list[Finding]


Block = str | Table | Findings


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    folded: bool = False


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: list[Section]

    @classmethod
    def without_empty(cls, title: str, subtitle: str, sections: list[Section]) -> "Document":
        return cls(title, subtitle, [s for s in sections if any(not isinstance(b, Table) or b.rows for b in s.blocks)])


def versions_section() -> Section:
    return Section("Versions", [", ".join(f"{name} {version}" for name, version in versions().items())])


def build(report: Report, *, for_an_issue: bool = False) -> Document:
    """For an issue, tensors are summarised by role, and stored paths lose their folders."""
    model = report.model
    findings: list[Block] = [Findings(report.findings)] if report.findings else []
    head, *details = _overview(report.overview)
    sections = [
        head,
        Section("Findings", [headline(report.findings, report.examined), *findings]),
        _examined(report.examined),
        *_ollama(model, report.full),
        *details,
        Section(f"Metadata ({len(model.metadata):,})", [_metadata(model.metadata, report.full, for_an_issue)], True),
        *_shards(report, for_an_issue),
        Section(
            f"Tensors ({len(model.tensors):,}; shapes are rows × columns)",
            [_by_role(model) if for_an_issue else _tensors(model)],
            folded=True,
        ),
        versions_section(),
    ]
    return Document.without_empty(model.name, summary.headline(model), sections)


def _examined(examined: Examined) -> Section:
    sentences = [f"{part}: {state.lower()}. {text}" for part, state, text in examined.rows()]
    hashes = Table(["File", "SHA-256"], [[file.name, file.sha256] for file in examined.hash.files])
    return Section("What was examined", [*sentences, *([hashes] if hashes.rows else [])])


def _ollama(model: Model, full: bool) -> Iterator[Section]:
    if not (modelfile := model.ollama):
        return
    rows = [[name, value if full else shorten(value, _VALUE_WIDTH)] for name, value in ollama.settings(modelfile)]
    rows += [
        [each.role, f"{each.name} ({size_text(each.bytes) if each.present else 'missing'})"]
        for each in modelfile.companions
    ]
    yield Section("Ollama", [ollama.prompting(model).sentence, Table([], rows)])
    lines = (modelfile.template or "").splitlines()
    most = len(lines) if full else _TEMPLATE_LINES
    rest = [f"And {plural(len(lines) - most, 'more line')}."] if len(lines) > most else []
    yield Section("Ollama's template", [Table([], [[line] for line in lines[:most]]), *rest], folded=True)


def _portions(heading: str, portions: list[Portion], total: int) -> Table:
    rows = [
        [
            p.label,
            f"{p.tensors:,}",
            count_text(p.parameters),
            share_text(p.parameters / (total or 1)),
            size_text(p.bytes),
        ]
        for p in portions
    ]
    return Table([heading, "Tensors", "Weights", "Share", "Size"], rows, right=[1, 2, 3, 4])


def _overview(overview: Overview) -> Iterator[Section]:
    facts = [[fact.label, f"{fact.value} ({fact.remark})" if fact.remark else fact.value] for fact in overview.facts]
    yield Section("Overview", [overview.purpose, Table([], facts)])
    fell_back = [f"{each.type} in place of {each.wanted}: {some(each.tensors)}." for each in overview.fallbacks]
    yield Section("Types", [*overview.quantization, *fell_back, _portions("Type", overview.types, overview.parameters)])
    yield Section("Parameters", [_portions("Part", overview.components, overview.parameters)], folded=True)
    yield Section("Embedding", [*overview.embedding], folded=True)
    for stack in overview.stacks:
        groups = [f"Alike, with {plural(g.tensors, 'tensor')} each: {spans_text(g.layers, 24)}." for g in stack.groups]
        counts = Table(["Role", "Count"], [[role, f"{count:,}"] for role, count in stack.roles.items()], right=[1])
        title = f"{stack.title} ({plural(stack.layers, 'layer')} in {shorten(stack.prefix, 80)})"
        yield Section(title, [*stack.differences, *(groups if len(groups) > 1 else []), counts], folded=True)
    if overview.stacks and overview.outside:
        yield Section("Outside the layers", [some(overview.outside, 12)], folded=True)


def without_folders(key: str, value: Value) -> Value:
    if value.item_type == "string" and not key.startswith("tokenizer."):
        return Value("array", [without_folders(key, item) for item in value.items(0, _ARRAY_ITEMS + 1)], "string")
    if value.type == "string" and (_PATH_KEYS.search(key) or _ABSOLUTE_PATH.fullmatch(value.content)):
        return Value("string", re.split(r"[\\/]", value.content.rstrip("\\/"))[-1])
    return value


def _metadata(metadata: dict[str, Value], full: bool, for_an_issue: bool) -> Table:
    rows = []
    for key, value in metadata.items():
        shown = without_folders(key, value) if for_an_issue else value
        text = (
            value_text(shown) if full and not for_an_issue else shorten(value_text(shown, _ARRAY_ITEMS), _VALUE_WIDTH)
        )
        name = enum_name(key, value)
        rows.append([key, type_text(value), f"{text} ({name})" if name else text])
    return Table(["Key", "Type", "Value"], rows)


def _shards(report: Report, for_an_issue: bool) -> Iterator[Section]:
    model = report.model
    if len(model.files) == 1:
        return
    rows = [
        [str(number), name, *([size_text(part.source.size), f"{len(part.tensors):,}"] if part else ["missing", ""])]
        for number, (name, part) in enumerate(model.files.items(), 1)
    ]
    yield Section("Shards", [Table(["Shard", "File", "Size", "Tensors"], rows, right=[0, 2, 3])], folded=True)
    for part in model.parts[1:] if not for_an_issue else ():
        yield Section(f"Metadata of {part.name}", [_metadata(part.metadata, report.full, False)], folded=True)


def _tensors(model: Model) -> Table:
    shard = {name: [str(number)] * (len(model.files) > 1) for number, name in enumerate(model.files, 1)}

    def row(name: str, tensor: Tensor) -> list[str]:
        offset = "" if tensor.offset is None or isinstance(tensor, PackedTensor) else f"{tensor.offset:#x}"
        return [name, tensor.type, shape_text(tensor.shape), size_text(tensor.bytes), offset, *shard[tensor.file]]

    rows = []
    for key, tensor in model.unpacked.tensors.items():
        members = tensor.members.values() if isinstance(tensor, PackedTensor) else ()
        rows += [row(key, tensor), *(row(f"└ {member.name}", member) for member in members)]
    return Table(["Name", "Type", "Shape", "Size", "Offset", *["Shard"] * (len(model.files) > 1)], rows, right=[3, 4])


def _by_role(model: Model) -> Table:
    alike: defaultdict[tuple[str, str, tuple[int, ...]], list[Tensor]] = defaultdict(list)
    for tensor in model.unpacked.tensors.values():
        alike[role_of(tensor.name), tensor.type, tensor.shape].append(tensor)
    rows = []
    for (role, kind, shape), tensors in alike.items():
        layers = sorted({number for tensor in tensors if (number := layer_number(tensor.name)) is not None})
        rows.append(
            [
                role if tensors[1:] else tensors[0].name,
                kind,
                shape_text(shape),
                f"{len(tensors):,}",
                spans_text(layers, 16),
            ]
        )
    return Table(["Name", "Type", "Shape", "Count", "Layers"], sorted(rows, key=lambda row: row[0]), right=[3])
