import base64
import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from sitebuild import space
from tests.support.command import serving
from tests.support.hosts import SpaceApi
from tests.support.servers import Server

ROOT = Path(__file__).parents[2]


def test_the_workflows_pass_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("needs actionlint on PATH")
    workflows = sorted((ROOT / ".github" / "workflows").glob("*.yml"))
    done = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert (len(workflows), done.returncode, done.stdout) == (2, 0, "")


def test_a_space_gets_the_whole_site_in_one_commit_and_loses_only_the_last_release(site, tmp_path):
    space.lay_out(site, tmp_path / "space")
    upload = "import sys, pathlib; from sitebuild import space; space.upload(pathlib.Path(sys.argv[1]), 'o/r')"
    with Server(SpaceApi) as hub:
        hub.files, hub.commits = {"release-0/engine/old.pack": "", "notes.txt": ""}, 0
        environment = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hf_x", "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_XET": "1"}
        subprocess.run([sys.executable, "-c", upload, tmp_path / "space"], env=os.environ | environment, check=True)
    files = {path: base64.b64decode(content) for path, content in hub.files.items()}
    card = yaml.safe_load(files.pop("README.md").decode().split("---")[1])
    built = {path.relative_to(site).as_posix(): path.read_bytes() for path in site.rglob("*") if path.is_file()}
    assert files == built | {"notes.txt": b""}
    assert (hub.commits, hub.created["type"], hub.created["sdk"], card["sdk"]) == (1, "space", "static", "static")
    assert files["index.html"].isascii()


def test_all_that_a_first_visit_can_need_is_under_10_mb_gzipped(site):
    files = [path for path in next(site.glob("release-*")).rglob("*") if path.is_file()]
    assert sum(len(gzip.compress(path.read_bytes(), 6)) for path in files) < 10_000_000


def test_serve_registers_no_service_worker(site):
    assert "offline.js" in (site / "index.html").read_text()
    with serving() as url:
        pages = [httpx.get(url + path).text for path in ("", "index.html")]
    assert all("app.js" in page and "offline.js" not in page for page in pages)
