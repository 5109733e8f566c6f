"""The licences of everything that the site carries."""

import json
import re
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from pathlib import Path

from sitebuild.engine import PYODIDE
from sitebuild.environment import NODE_MODULES, ROOT, BuildError

_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def text(wheels: list[Path], bundled: Path) -> str:
    """`bundled` is the list of input files that the bundler wrote."""
    sections = [("ggufscope", (ROOT / "LICENSE").read_text("utf-8")), *_runtime(), *_npm(bundled), *_wheels(wheels)]
    return "\n\n".join(f"{'=' * 78}\n{title}\n{'=' * 78}\n\n{body.strip()}" for title, body in sections) + "\n"


def _runtime() -> Iterator[tuple[str, str]]:
    """Pyodide's npm package holds no licence files."""
    version = json.loads((PYODIDE / "package.json").read_text("utf-8"))["version"]
    yield (
        f"Pyodide {version}",
        "Mozilla Public License 2.0, whose text is under micropip below. Source: https://github.com/pyodide/pyodide\n"
        "It is built with Emscripten (MIT): https://github.com/emscripten-core/emscripten/blob/main/LICENSE",
    )
    places = [Path(sysconfig.get_path("stdlib"), "LICENSE.txt"), Path(sys.base_prefix, "LICENSE.txt")]
    yield (
        "Python, inside Pyodide",
        "Copyright (c) 2001 Python Software Foundation; All Rights Reserved. Its standard library is trimmed and\n"
        "compiled here. The licence, with those of the software it includes: https://docs.python.org/3/license.html\n\n"
        + next((path.read_text("utf-8") for path in places if path.is_file()), ""),
    )


def _npm(bundled: Path) -> Iterator[tuple[str, str]]:
    inputs = json.loads(bundled.read_text("utf-8"))
    names = {match[1] for path in inputs if (match := re.search(r".*node_modules/((?:@[^/]+/)?[^/]+)", path))}
    for name in sorted(names):
        version = json.loads((NODE_MODULES / name / "package.json").read_text("utf-8"))["version"]
        files = [path for path in sorted((NODE_MODULES / name).iterdir()) if _LICENCE_FILE.match(path.name)]
        yield _section(f"{name} {version}", [path.read_text("utf-8") for path in files])


def _wheels(wheels: list[Path]) -> Iterator[tuple[str, str]]:
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if _LICENCE_FILE.search(name.partition(".dist-info/")[2])]
            texts = [archive.read(name).decode(errors="replace") for name in names]
        yield _section(" ".join(wheel.name.split("-")[:2]), texts)


def _section(title: str, texts: list[str]) -> tuple[str, str]:
    if not any(texts):
        raise BuildError(f"{title} goes into the site, but no licence was found in it.")
    return title, "\n\n".join(texts)
