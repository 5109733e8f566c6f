"""See inside GGUF and safetensors files. The names in `__all__` are the whole public library."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from ggufscope.errors import Error
from ggufscope.quants.registry import decode
from ggufscope.version import __version__

if TYPE_CHECKING:
    import os

    from ggufscope.api.chat import Chat
    from ggufscope.api.check import ModelCheck, ScanExtent, ScannedTensor
    from ggufscope.api.check_all import ModelFinding
    from ggufscope.api.edit import EditedModel, SavedFile
    from ggufscope.api.explain import Block, Explanation
    from ggufscope.api.fit import CommandLine, Fit, PlacedFit
    from ggufscope.api.stats import ImatrixStats, TensorStats
    from ggufscope.api.tokens import Tokens
    from ggufscope.arch.summary import Summary
    from ggufscope.checks.examined import Coverage, Examined, FileHash, HashCoverage, HeaderCoverage, WeightsCoverage
    from ggufscope.compare.changes import Change, TextChange
    from ggufscope.edit.changes import ChangeMade
    from ggufscope.edits import Candidate, Edit
    from ggufscope.forward.against.divergence import Divergence, Uses
    from ggufscope.library.checking import check
    from ggufscope.library.comparing import diff
    from ggufscope.library.listing import list_models
    from ggufscope.library.lists import ContainerFindings, Findings, StatsList, StoredModels
    from ggufscope.library.model import OpenModel
    from ggufscope.library.plot import Plot
    from ggufscope.library.verifying import verify
    from ggufscope.memory.conversion import Conversion
    from ggufscope.model import Companion, Finding, Modelfile, PackedTensor, Packing, Tensor
    from ggufscope.native.stored import StoredModel
    from ggufscope.reports.diff import Diff, KeyDiff, SetAside, TensorDiff
    from ggufscope.reports.trace import ComparedStep, ComparedTrace, NextToken, Trace, TracedStep
    from ggufscope.reports.verification import Verification
    from ggufscope.tokenizer.chat.markers import Remark
    from ggufscope.verification.roles import Role
    from ggufscope.verification.verdict import VerifiedModel
    from ggufscope.weights.explain import Member
    from ggufscope.weights.histogram import Histogram

__all__ = [
    "Block",
    "Candidate",
    "Change",
    "ChangeMade",
    "Chat",
    "CommandLine",
    "Companion",
    "ComparedStep",
    "ComparedTrace",
    "ContainerFindings",
    "Conversion",
    "Coverage",
    "Diff",
    "Divergence",
    "Edit",
    "EditedModel",
    "Error",
    "Examined",
    "Explanation",
    "FileHash",
    "Finding",
    "Findings",
    "Fit",
    "HashCoverage",
    "HeaderCoverage",
    "Histogram",
    "ImatrixStats",
    "KeyDiff",
    "Member",
    "ModelCheck",
    "ModelFinding",
    "Modelfile",
    "NextToken",
    "OpenModel",
    "PackedTensor",
    "Packing",
    "PlacedFit",
    "Plot",
    "Remark",
    "Role",
    "SavedFile",
    "ScanExtent",
    "ScannedTensor",
    "SetAside",
    "StatsList",
    "StoredModel",
    "StoredModels",
    "Summary",
    "Tensor",
    "TensorDiff",
    "TensorStats",
    "TextChange",
    "Tokens",
    "Trace",
    "TracedStep",
    "Uses",
    "Verification",
    "VerifiedModel",
    "WeightsCoverage",
    "__version__",
    "check",
    "decode",
    "diff",
    "list_models",
    "open",
    "verify",
]

# Each module is imported when one of its names is first used, so that `decode` needs only numpy and gguf.
_MODULES = {
    "api.chat": "Chat",
    "api.check": "ModelCheck ScanExtent ScannedTensor",
    "api.check_all": "ModelFinding",
    "api.edit": "EditedModel SavedFile",
    "edit.changes": "ChangeMade",
    "edits": "Candidate Edit",
    "api.explain": "Block Explanation",
    "api.fit": "CommandLine Fit PlacedFit",
    "api.stats": "ImatrixStats TensorStats",
    "api.tokens": "Tokens",
    "arch.summary": "Summary",
    "checks.examined": "Coverage Examined FileHash HashCoverage HeaderCoverage WeightsCoverage",
    "compare.changes": "Change TextChange",
    "library.checking": "check",
    "library.comparing": "diff",
    "library.listing": "list_models",
    "library.lists": "ContainerFindings Findings StatsList StoredModels",
    "library.model": "OpenModel",
    "library.plot": "Plot",
    "library.verifying": "verify",
    "forward.against.divergence": "Divergence Uses",
    "reports.trace": "ComparedStep ComparedTrace NextToken Trace TracedStep",
    "reports.verification": "Verification",
    "verification.roles": "Role",
    "verification.verdict": "VerifiedModel",
    "memory.conversion": "Conversion",
    "model": "Companion Finding Modelfile PackedTensor Packing Tensor",
    "weights.explain": "Member",
    "native.stored": "StoredModel",
    "reports.diff": "Diff KeyDiff SetAside TensorDiff",
    "tokenizer.chat.markers": "Remark",
    "weights.histogram": "Histogram",
}


def open(model: str | os.PathLike[str], *, token: str | None = None) -> OpenModel:
    """Open a file, any one shard, a folder, an http(s) URL, a Hub link or `ollama:NAME:TAG`, reading only its header.

    `token` is for gated and private Hub repos. It defaults to `HF_TOKEN`, then to the `hf` login.
    """
    from ggufscope.library.model import OpenModel

    return OpenModel(model, token)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or a type checker would take any name

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"ggufscope.{module}"), name)
        raise AttributeError(f"module 'ggufscope' has no attribute {name!r}")
