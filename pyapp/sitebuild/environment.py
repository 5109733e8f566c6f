"""The tools that a build needs: Node, the npm packages, and a Python environment. Standard library only."""

import hashlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
WEB = ROOT / "web"
NODE_MODULES = WEB / "node_modules"
CACHE = ROOT / "build"
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if sys.platform == "win32" else "bin")
_OLDEST_NODE = 20


class BuildError(Exception):
    pass


def settings() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    """Its output goes to standard error, which keeps standard output for `serve`'s address."""
    program = shutil.which(command[0]) or str(command[0])
    if subprocess.call([program, *map(str, command[1:])], cwd=cwd, stdout=sys.stderr):
        raise BuildError(f"This failed: {' '.join(map(str, command))}")


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def digest(*inputs: Path | str) -> str:
    """A short name for the contents of these files and strings."""
    total = hashlib.sha256()
    for item in inputs:
        total.update(hashlib.sha256(item.read_bytes() if isinstance(item, Path) else item.encode()).digest())
    return total.hexdigest()[:16]


def require_node() -> None:
    advice = (
        f"Building the page needs Node.js {_OLDEST_NODE} or newer, with npm. "
        "Install it from https://nodejs.org or with your package manager, then run this again."
    )
    node = shutil.which("node")
    if not node or not shutil.which("npm"):
        raise BuildError(f"{'npm' if node else 'Node.js'} was not found. {advice}")
    version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout.strip()
    if int(version.lstrip("v").partition(".")[0] or 0) < _OLDEST_NODE:
        raise BuildError(f"This is Node.js {version}. {advice}")


def install_npm_packages() -> None:
    stamp = NODE_MODULES / f".installed-{digest(WEB / 'package-lock.json')}"
    if not stamp.exists():
        note("Installing the npm packages")
        run("npm", "ci", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error", cwd=WEB)
        stamp.touch()


def is_active() -> bool:
    return Path(sys.prefix).resolve() == VENV.resolve() and _stamp().exists()


def prepare() -> Path:
    """Make or update .venv, and return its Python."""
    python = SCRIPTS / "python"
    if not _stamp().exists():
        note("Installing the Python packages into .venv")
        if not shutil.which(SCRIPTS / "pip") and subprocess.call([sys.executable, "-m", "venv", "--clear", VENV]):
            raise BuildError("Could not create .venv. On Debian and Ubuntu, install python3-venv first.")
        run(python, "-m", "pip", "install", "--quiet", "--editable", ROOT, *settings()["dependency-groups"]["dev"])
        _stamp().touch()
    return python


def _stamp() -> Path:
    project = settings()
    return VENV / f".installed-{digest(str(ROOT), str(project['project']), str(project['dependency-groups']))}"
