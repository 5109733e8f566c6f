"""The site's engine folder: Pyodide, and all Python code compiled ahead of time by that same Pyodide."""

import gzip
import json
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from sitebuild import kernels
from sitebuild.environment import CACHE, NODE_MODULES, ROOT, WEB, digest, note, run, settings

PYODIDE = NODE_MODULES / "pyodide"
_COMPILER = WEB / "tools" / "precompile.mjs"
_PACKAGE = ROOT / "pyapp" / "ggufscope"
_SANDBOX = _PACKAGE / "tokenizer" / "chat" / "sandbox.py"
_NATIVE_PLATFORM = "manylinux2014_x86_64"

Files = dict[str, bytes]

_UNUSED_IN_WHEELS = re.compile(
    r"""\.dist-info/ | /tests/ | ^_yaml/ | ^gguf/scripts/ | _tests\.cpython | _umath_linalg | lapack_lite | _simd
    | ^numpy/(random|fft|f2py|polynomial|ma|testing|ctypeslib|_pyinstaller)/ | ^numpy/conftest""",
    re.VERBOSE,
)
# numpy imports these at its start. They hold LAPACK and docstrings.
_LEFT_EMPTY = ("numpy/linalg/_umath_linalg.py", "numpy/_core/_add_newdocs.py", "numpy/_core/_add_newdocs_scalars.py")
_UNUSED_MODULES = """
    _pydatetime _pyio _pyrepl bdb cProfile cmd compileall configparser ctypes dbm doctest filecmp fileinput ftplib
    getopt imaplib mailbox modulefinder multiprocessing optparse pdb pickletools plistlib poplib profile pstats pty
    pyclbr pydoc shelve smtplib socketserver sqlite3 symtable tabnanny timeit tomllib trace unittest wave wsgiref xml
    xmlrpc zipapp zoneinfo
"""
_UNUSED_IN_STDLIB = re.compile(
    rf"""^({"|".join(_UNUSED_MODULES.split())})(/|\.py) | ^asyncio/windows | ^http/server
    | ^encodings/(cp(?!437)|mac_|iso|euc|shift|big5|gb|koi|hz|johab)""",
    re.VERBOSE,
)


def build(folder: Path) -> list[Path]:
    """Fill the folder, and return the wheels that went into it."""
    folder.mkdir(parents=True)
    for name in ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm"):
        shutil.copy(PYODIDE / name, folder)
    # With no packages in the lock file, Pyodide and micropip have no CDN to turn to.
    lock = json.loads((PYODIDE / "pyodide-lock.json").read_text("utf-8"))
    (folder / "pyodide-lock.json").write_text(json.dumps({"info": lock["info"], "packages": {}}))

    wheels = pinned_wheels()
    micropip = next(wheel for wheel in wheels if wheel.name.startswith("micropip-"))
    jinja = [wheel for wheel in wheels if wheel.name.lower().startswith(("jinja2-", "markupsafe-"))]
    libraries = [wheel for wheel in wheels if wheel not in (micropip, *jinja)]
    stdlib = PYODIDE / "python_stdlib.zip"
    ours = [path for path in sorted(_PACKAGE.rglob("*.py")) if path.parent.name not in ("cli", "library", "native")]
    ours.append(kernels.build())
    bundles: dict[str, tuple[list[Path], Callable[[], Files]]] = {
        "stdlib": ([stdlib], lambda: _unzip([stdlib], _UNUSED_IN_STDLIB)),
        "libraries": (libraries, lambda: _library_files(libraries) | dict.fromkeys(_LEFT_EMPTY, b"")),
        # All that the template renderer loads. Outside the package, its module does not bring numpy with it.
        "jinja": ([*jinja, _SANDBOX], lambda: _library_files(jinja) | {"chat_sandbox.py": _SANDBOX.read_bytes()}),
        "ggufscope": (
            ours,
            lambda: {path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes() for path in ours},
        ),
    }
    for name, (inputs, files) in bundles.items():
        shutil.copy(_compiled(f"{name}.pack", inputs, files), folder / f"{name}.pack")
    shutil.copy(micropip, folder / "micropip.zip")
    return wheels


def pinned_wheels() -> list[Path]:
    pins = settings()["tool"]["ggufscope"]["engine"]
    folder = CACHE / "wheels" / digest(str(pins))
    if not folder.exists():
        note("Fetching the engine's wheels")
        partial = folder.with_suffix(".partial")
        for platform, wheels in ((pins["platform"], pins["wheels"]), (_NATIVE_PLATFORM, pins["native-wheels"])):
            options = ["--no-deps", "--only-binary=:all:", "--python-version", pins["python"], "--platform", platform]
            run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", partial, *options, *wheels)
        partial.rename(folder)
    return sorted(folder.glob("*.whl"))


def _unzip(archives: list[Path], unused: re.Pattern[str]) -> Files:
    files: Files = {}
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            files |= {
                name: archive.read(name) for name in archive.namelist() if not (unused.search(name) or name[-1] == "/")
            }
    return files


def _library_files(wheels: list[Path]) -> Files:
    files = _unzip(wheels, _UNUSED_IN_WHEELS)
    return {name: data for name, data in files.items() if name.endswith((".py", "wasm32-emscripten.so"))}


def _compiled(name: str, inputs: list[Path], files: Callable[[], Files]) -> Path:
    """A zip with .pyc in place of .py, kept until its inputs change.

    It is gzipped as a whole, which is smaller, and which the browser undoes faster than Python could. Its name does not
    say so, since some hosts would then undo it themselves.
    """
    key = digest(Path(__file__), _COMPILER, PYODIDE / "package.json", *inputs, *(str(path) for path in inputs))
    target = CACHE / "compiled" / f"{key}-{name}"
    if not target.exists():
        note(f"Compiling {name}")
        target.parent.mkdir(parents=True, exist_ok=True)
        for stale in target.parent.glob(f"*-{name}"):
            stale.unlink()
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            source, compiled = Path(scratch, "source.zip"), Path(scratch, "compiled.zip")
            with zipfile.ZipFile(source, "w") as archive:
                for path, data in files().items():
                    archive.writestr(path, data)
            run("node", _COMPILER, source, compiled, cwd=WEB)
            compiled.write_bytes(gzip.compress(compiled.read_bytes(), mtime=0))
            compiled.rename(target)
    return target
