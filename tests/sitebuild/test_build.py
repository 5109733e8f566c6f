import shutil
import subprocess
import sys
from pathlib import Path

import httpx

import ggufscope
from tests.support.command import serving

ROOT = Path(__file__).parents[2]


def test_a_missing_node_is_named_with_what_to_install(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "build.py"], env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "Node.js 20 or newer" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_site_carries_its_dependencies_notices(site):
    lines = (site / "NOTICES.txt").read_text("utf-8").splitlines()
    titles = {lines[i + 1].split()[0] for i in range(len(lines) - 2) if lines[i] == lines[i + 2] == "=" * 78}
    assert titles >= {
        "Pyodide",
        "numpy",
        "gguf",
        "micropip",
        "pyyaml",
        "jinja2",
        "markupsafe",
        "preact",
        "comlink",
        "@fontsource-variable/inter",
    }


def test_the_sample_is_sound_and_says_that_it_is_synthetic(site):
    with ggufscope.open(site / "sample.gguf") as model:
        assert (model.findings, len({tensor.type for tensor in model.tensors.values()})) == ([], 7)
        assert "Synthetic" in model.metadata["general.name"]


def test_installed_from_a_git_url_it_serves_the_site(network, tmp_path, tiny):
    clone, target = tmp_path / "clone", tmp_path / "installed"
    generated = shutil.ignore_patterns(".git", ".venv", "build", "dist", "node_modules")
    shutil.copytree(ROOT, clone, ignore=generated)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *arguments], cwd=clone, check=True)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, f"git+{clone.as_uri()}"]
    subprocess.run(install, check=True)
    assert sorted(path.name for path in target.iterdir() if "dist-info" not in path.name) == ["bin", "ggufscope"]

    (target / "ggufscope" / "site" / "marker.txt").write_text("installed")
    with serving(tiny, cwd=target) as url:  # `python -m` looks in its working folder first
        base = url.partition("#")[0]
        assert httpx.get(f"{base}marker.txt").text == "installed"
        release = next((target / "ggufscope" / "site").glob("release-*")).name
        assert httpx.get(f"{base}{release}/engine/pyodide.asm.wasm").content[:4] == b"\0asm"
