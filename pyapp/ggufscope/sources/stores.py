"""Where Ollama, huggingface_hub, LM Studio and llama.cpp keep models on this machine."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ggufscope.errors import Error, NotFoundError
from ggufscope.sources import ollama
from ggufscope.sources.base import Location
from ggufscope.sources.local import LocalFolder
from ggufscope.text import listed, suggestion

SYSTEM_ROOT = Path("/")
_SERVICE_STORE = "usr/share/ollama/.ollama/models"
_SERVICE_UNITS = ("usr/lib/systemd/system", "etc/systemd/system")
_SERVICE_SETTING = re.compile(
    r"""^[ \t]*Environment=.*?(?:"OLLAMA_MODELS=([^"\n]+)"|\bOLLAMA_MODELS=(?:"([^"\n]+)"|(\S+)))""", re.MULTILINE
)


def _expanded(text: str) -> Path:
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  (Path.expanduser raises for an unknown user)


def _variable(name: str) -> Path | None:
    text = os.path.expandvars(os.environ.get(name, "").strip().strip("\"'"))
    return _expanded(text) if text else None


def _folder(name: str, otherwise: str | Path) -> Path:
    return _variable(name) or _expanded(os.fspath(otherwise))


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, ValueError):
        return ""


def distinct(folders: Iterable[Path]) -> list[Path]:
    """Without those that are an earlier one by another path."""
    first: dict[str, Path] = {}
    for folder in folders:
        with suppress(ValueError):  # no path at all
            first.setdefault(os.path.realpath(folder), folder)
    return list(first.values())


def hf_home() -> Path:
    return _folder("HF_HOME", _folder("XDG_CACHE_HOME", "~/.cache") / "huggingface")


def hub_cache() -> Path:
    return _variable("HF_HUB_CACHE") or _folder("HUGGINGFACE_HUB_CACHE", hf_home() / "hub")


def llama_cpp_cache() -> Path:
    """For downloads by URL, and all those of older builds. Newer ones keep repos here only if LLAMA_CACHE is set."""
    caches = {"win32": _folder("LOCALAPPDATA", "~/AppData/Local"), "darwin": _expanded("~/Library/Caches")}
    return _folder("LLAMA_CACHE", caches.get(sys.platform, _folder("XDG_CACHE_HOME", "~/.cache")) / "llama.cpp")


def _application_data(on_windows: Path) -> Path:
    folders = {"win32": on_windows, "darwin": _expanded("~/Library/Application Support")}
    return folders.get(sys.platform, _folder("XDG_CONFIG_HOME", "~/.config"))


def lm_studio_folders() -> list[Path]:
    """The one that its settings name, and the default, which keeps what was downloaded before a move."""
    if home := _variable("LMSTUDIO_HOME"):
        homes, settings = [home], []
    else:
        pointed = _text_of(_expanded("~/.lmstudio-home-pointer")).strip()
        homes = list(map(_expanded, [pointed] if pointed else ["~/.lmstudio", "~/.cache/lm-studio"]))
        settings = [_application_data(_folder("APPDATA", "~/AppData/Roaming")) / "LM Studio"]
    moved = []
    for folder in [*homes, *settings]:
        with suppress(ValueError, RecursionError):
            match json.loads(_text_of(folder / "settings.json")):
                case {"downloadsFolder": str(path)} if path:
                    moved.append(_expanded(path))
    return distinct([*moved, *(home / "models" for home in homes)])


def _of_ollama_app() -> Iterator[Path]:
    """The desktop app's "Model location"."""
    database = _application_data(_folder("LOCALAPPDATA", "~/AppData/Local")) / "Ollama" / "db.sqlite"
    if os.path.isfile(database):  # noqa: PTH113  (unlike Path.is_file, it never raises)
        import sqlite3

        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as opened:
            yield from [_expanded(str(path)) for (path,) in opened.execute("SELECT models FROM settings") if path]


def _of_ollama_service() -> Iterator[Path]:
    for units in (SYSTEM_ROOT / each for each in _SERVICE_UNITS):
        for unit in [units / "ollama.service", *sorted(units.glob("ollama.service.d/*.conf"))]:
            yield from (Path("".join(found)) for found in _SERVICE_SETTING.findall(_text_of(unit)))
    yield SYSTEM_ROOT / _SERVICE_STORE


def ollama_stores() -> list[Path]:
    if store := _variable("OLLAMA_MODELS"):
        return [store]
    of_service = _of_ollama_service() if sys.platform == "linux" else ()
    return distinct([*_of_ollama_app(), _expanded("~/.ollama/models"), *of_service])


def is_there(folder: Path) -> bool:
    """Raises Error for one that cannot be read, lest it be taken for an empty one."""
    try:
        os.scandir(folder).close()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise Error(f"Cannot read {folder}: {error.strerror}.") from None
    return True


def ollama_names(store: Path) -> list[ollama.Name]:
    paths = sorted(store.glob("manifests/*/*/*/*")) if is_there(store / "manifests") else []
    names = (ollama.name_at(path.relative_to(store).as_posix()) for path in paths if not os.path.isdir(path))  # noqa: PTH112
    return [name for name in names if name and not name.companion]


def locate_ollama(text: str) -> Location:
    """In the first store that has the name, in this letter case if there are two."""
    wanted, stores = ollama.parse_name(text), ollama_stores()
    known, closed = list[str](), ""
    for store in stores:
        try:
            names = ollama_names(store)
        except Error as error:
            closed += f" {error}"
            continue
        if alike := [name for name in names if name.manifest.lower() == wanted.manifest.lower()]:
            name = min(alike, key=lambda name: name.manifest != wanted.manifest)
            return Location(LocalFolder(store), name.with_companion(wanted.companion).path)
        known += map(str, names)
    stem = str(wanted.with_companion("")).rpartition(":")[0].lower()
    tags = [name for name in known if name.rpartition(":")[0].lower() == stem]
    hint = f" It has {listed(tags)}." if tags else suggestion(str(wanted), known)
    advice = hint or (
        " ggufscope list names its models." if known else " If its store is elsewhere, set OLLAMA_MODELS."
    )
    raise NotFoundError(
        f"Ollama has no model {wanted.short} in {listed(list(map(str, stores)), 'or')}.{closed}{advice}"
    )


def within_ollama_store(path: Path) -> Location | None:
    """A manifest, or a folder of them, as seen from its store, where the blobs can be reached."""
    for whole in (Path(os.path.normpath(path.absolute())), Path(os.path.realpath(path))):
        for manifests in (whole, *whole.parents)[:5]:
            if manifests.name == "manifests" and os.path.isdir(manifests.parent / "blobs"):  # noqa: PTH112
                inside, is_folder = whole.relative_to(manifests.parent).as_posix(), os.path.isdir(whole)  # noqa: PTH112
                name = ollama.name_at(inside)
                if is_folder or (name and os.path.lexists(manifests.parent / name.manifest)):
                    return Location(LocalFolder(manifests.parent), inside, is_folder)
    return None
