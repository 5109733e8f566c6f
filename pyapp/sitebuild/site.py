"""Laying out the static site."""

import shutil
from pathlib import Path

from sitebuild import engine, notices, sample
from sitebuild.environment import CACHE, WEB, install_npm_packages, require_node, run


def build(site: Path) -> None:
    require_node()
    install_npm_packages()
    staging = CACHE / "site"
    shutil.rmtree(staging, ignore_errors=True)
    shutil.copytree(WEB / "public", staging)
    wheels = engine.build(staging / "engine")
    bundled = CACHE / "bundled.json"
    run("node", "tools/bundle.mjs", staging, bundled, cwd=WEB)
    sample.write(staging / "sample.gguf")
    (staging / "NOTICES.txt").write_text(notices.text(wheels, bundled), "utf-8")
    shutil.rmtree(site, ignore_errors=True)
    site.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(staging, site)
