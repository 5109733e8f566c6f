"""What a llama.cpp tree has that we lack, read from the tables in its source. None of its code is run."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ggufscope.arch import enums
from ggufscope.arch.converter_classes import PROJECTORS_BY_CLASS
from ggufscope.arch.projectors.registry import ALIASES, PROJECTORS
from ggufscope.arch.registry import ARCHITECTURE_BY_CLASS, ARCHITECTURES
from ggufscope.quants.registry import DECLARED
from ggufscope.text import printable
from ggufscope.tokenizer.llama_cpp.families import FAMILIES, WITHOUT_TOKENS
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS
from sitebuild.environment import BuildError

_STRING_OR_COMMENT = {
    "c": re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL),
    "python": re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|#[^\n]*"""),
}
_STRINGS = r"""["']([^"'\n]+)["']"""
_NO_MODELS = {"clip", "gptj", "(unknown)"}  # names among llama.cpp's architectures, for which it has no loader
_NEVER_LOOKED_UP = {"MiniMaxM3VLForConditionalGeneration"}  # registered, but in neither of the converter's maps


@dataclass(frozen=True)
class Table:
    title: str
    file: str  # that holds theirs
    theirs: Collection[str]
    ours: Collection[str]

    @property
    def lacking(self) -> list[str]:
        return sorted({*self.theirs} - {*self.ours})

    @property
    def dropped(self) -> list[str]:
        return sorted({*self.ours} - {*self.theirs})


def _code(source: Path, file: str) -> str:
    """Without comments, in which retired entries stay."""
    try:
        text = (source / file).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise BuildError(f"{source / file} cannot be read: {error.strerror}. Has llama.cpp moved it?") from None
    return _STRING_OR_COMMENT["python" if file.endswith(".py") else "c"].sub(lambda match: match[1] or "", text)


def _found(source: Path, file: str, entry: str, start: str = "") -> list[str]:
    """The entries of a file, or of the table in it whose braces open after `start`."""
    code = _code(source, file)
    if start:
        table = re.search(rf"\b{start}\b[^;{{}}()]*\{{(.*?)(?:\}}\s*;|^\}}\s*$)", code, re.DOTALL | re.MULTILINE)
        code = table[1] if table else ""
    return [" = ".join(match.groups()) for match in re.finditer(entry, code)]


def _registered(source: Path) -> set[str]:
    files = (f"conversion/{path.name}" for path in source.glob("conversion/*.py"))
    calls = (call for file in files for call in _found(source, file, r"@ModelBase\.register\(([^)]*)\)"))
    return {name for call in calls for name in re.findall(_STRINGS, call)} - _NEVER_LOOKED_UP


def _tables(source: Path) -> Iterator[Table]:
    def table(title: str, ours: Collection[str], file: str, entry: str, start: str = "") -> Table:
        return Table(title, file, _found(source, file, entry, start), ours)

    yield table("Architectures", {*ARCHITECTURES, *_NO_MODELS}, "src/llama-arch.cpp", _STRINGS, "LLM_ARCH_NAMES")
    types = [f"{name} = {kind.id}" for name, kind in DECLARED.items() if kind.id is not None]
    yield table("Types", types, "ggml/include/ggml.h", r"GGML_TYPE_(?!COUNT\b)(\w+)\s*(?:=\s*)?(\w*)", "enum ggml_type")
    labels = [f"{name} = {number}" for number, name in enums.names_for("general.file_type").items()]
    label = r"LLAMA_FTYPE_(?:MOSTLY_|ALL_)?(\w+)\s*(?:=\s*)?(\w*)"
    yield table("File types", labels, "include/llama.h", label, "enum llama_ftype")
    vocab = "src/llama-vocab.cpp"
    yield table("Tokenizer models", {*FAMILIES, *WITHOUT_TOKENS}, vocab, rf"tokenizer_model\s*==\s*{_STRINGS}")
    yield table("Pre-tokenizers", PRE_TOKENIZERS, vocab, rf"tokenizer_pre\s*==\s*{_STRINGS}")
    yield table("Projector types", {*PROJECTORS, *ALIASES}, "tools/mtmd/mtmd-impl.h", _STRINGS, "PROJECTOR_TYPE_NAMES")

    maps, key = "conversion/__init__.py", rf"{_STRINGS}\s*:"
    text = table("Converter classes of text models", ARCHITECTURE_BY_CLASS, maps, key, "TEXT_MODEL_MAP")
    projectors = table("Converter classes of projectors", PROJECTORS_BY_CLASS, maps, key, "MMPROJ_MODEL_MAP")
    yield from (text, projectors)
    mapped = {*text.theirs, *projectors.theirs}
    registered = _registered(source)
    yield Table("Converter classes that its maps omit", "conversion/*.py", registered, registered & mapped)


def tables_of(source: Path) -> list[Table]:
    """Raises BuildError unless every table was found, and is recognisably the one that we know."""
    if not (source / "src").is_dir() or not (source / "ggml").is_dir():
        raise BuildError(f"{source} is no llama.cpp source tree: it lacks the folders src and ggml.")
    tables = list(_tables(source))
    for table in tables:
        if 3 * len(table.dropped) >= 2 * len(table.ours):
            raise BuildError(
                f"{table.title}: the table was not found in {source / table.file}, or is mostly gone. "
                "If llama.cpp has moved or reshaped it, adapt pyapp/sitebuild/upstream.py."
            )
    return tables


def report(tables: list[Table]) -> Iterator[str]:
    for table in tables:
        if table.lacking:
            yield printable(f"{table.title}: we lack {', '.join(table.lacking)}")
        else:
            yield f"{table.title}: we lack none"
        if table.dropped:
            yield f"  Only we have {', '.join(table.dropped)}"
