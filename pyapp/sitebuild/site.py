"""Laying out the static site."""

import json
import shutil
from pathlib import Path

from sitebuild import engine, notices, sample
from sitebuild.environment import CACHE, WEB, digest, install_npm_packages, require_node, run

RELEASE_PREFIX = "release-"


def name_release(site: Path, files: Path) -> None:
    """Name the folder after all that it holds, and move the page and the service worker out of it, pointing to it."""
    paths = sorted(path for path in files.rglob("*") if path.is_file())
    names = [path.relative_to(files).as_posix() for path in paths]
    release = RELEASE_PREFIX + digest(*paths, *names)
    kept = [f"{release}/{name}" for name in names if name not in ("index.html", "offline.js")]
    page, worker = ((files / name).rename(site / name) for name in ("index.html", "offline.js"))
    page.write_text(page.read_text("ascii").replace("RELEASE/", f"{release}/"), "ascii")
    worker.write_text(f'const RELEASE="{release}",FILES={json.dumps(kept)};\n{worker.read_text("utf-8")}', "utf-8")
    files.rename(site / release)


def build(site: Path) -> None:
    require_node()
    install_npm_packages()
    staging = CACHE / "site"
    shutil.rmtree(staging, ignore_errors=True)
    files, bundled = staging / "release", CACHE / "bundled.json"
    shutil.copytree(WEB / "public", files)
    wheels = engine.build(files / "engine")
    run("node", "tools/bundle.mjs", files, bundled, cwd=WEB)
    name_release(staging, files)
    (staging / ".nojekyll").touch()  # or GitHub Pages would run Jekyll over it
    sample.write(staging / "sample.gguf")
    (staging / "NOTICES.txt").write_text(notices.text(wheels, bundled), "utf-8")
    shutil.rmtree(site, ignore_errors=True)
    site.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(staging, site)
