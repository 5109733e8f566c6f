"""The report as data."""

import platform
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ggufscope.arch import summary
from ggufscope.checks.examined import Examined, headline
from ggufscope.model import Finding, Model, PackedTensor, Part, Value
from ggufscope.overview import Overview
from ggufscope.reports.wording import enum_name
from ggufscope.version import __version__

ARRAY_ITEMS = 64


@dataclass(frozen=True)
class Report:
    """All that any format says."""

    model: Model
    overview: Overview
    findings: list[Finding]
    examined: Examined = field(default_factory=Examined)
    full: bool = False  # long arrays and strings are not cut


def versions() -> dict[str, str]:
    host = "Pyodide" if sys.platform == "emscripten" else platform.system()
    return {"ggufscope": __version__, "python": f"{platform.python_version()} ({host})", "numpy": np.__version__}


def build(report: Report) -> dict[str, Any]:
    model, most = report.model, None if report.full else ARRAY_ITEMS
    parameters, bits = summary.totals(model)
    return {
        "name": model.name,
        "format": model.format,
        "parameters": parameters,
        "bits_per_weight": bits,
        "summary": summary.summarise(model),
        "overview": _overview(report.overview),
        "headline": headline(report.findings, report.examined),
        "complete": report.examined.is_complete,
        "examined": report.examined,
        "findings": report.findings,
        "files": [_file(name, part, most, sharded=len(model.files) > 1) for name, part in model.files.items()],
        "metadata": _metadata(model.metadata, most),
        "tensors": list(model.tensors.values()),
        "packed": [_packed(tensor) for tensor in model.packed.values()],
        "versions": versions(),
    } | ({"ollama": model.ollama} if model.ollama else {})


def _packed(tensor: PackedTensor) -> dict[str, Any]:
    facts = {"name": tensor.name, "type": tensor.type, "shape": tensor.shape, "bytes": tensor.bytes}
    return facts | {"members": [member.name for member in tensor.members.values()], "problem": tensor.problem}


def _overview(overview: Overview) -> dict[str, Any]:
    return {
        "kind": overview.kind,
        "label": overview.label,
        "active_parameters": overview.active_parameters,
        "components": overview.components,
        "types": overview.types,
        "fallbacks": {name: each.wanted for each in overview.fallbacks for name in each.tensors},
        "embedding": overview.embedding,
        "stacks": [
            {
                "title": stack.title,
                "prefix": stack.prefix,
                "layers": stack.layers,
                "groups": [group.layers for group in stack.groups],
                "differences": stack.differences,
                "roles": stack.roles,
            }
            for stack in overview.stacks
        ],
        "outside": overview.outside,
    }


def _file(name: str, part: Part | None, most: int | None, *, sharded: bool) -> dict[str, Any]:
    if part is None:
        return {"name": name, "missing": True}
    return {
        "name": name,
        "missing": False,
        "bytes": part.source.size,
        "header_bytes": part.header_bytes,
        "version": part.version,
        "big_endian": part.big_endian,
        "tensors": len(part.tensors),
    } | ({"metadata": _metadata(part.metadata, most)} if sharded else {})


def _metadata(metadata: dict[str, Value], most: int | None) -> dict[str, Any]:
    entries = {}
    for key, value in metadata.items():
        entry = {"type": value.type, "value": value.plain(most)}
        if value.item_type:
            entry |= {"item_type": value.item_type, "length": len(value.content)}
        elif name := enum_name(key, value):
            entry["name"] = name
        entries[key] = entry
    return entries
