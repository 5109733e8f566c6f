"""Fixtures for all tests. One that needs llama.cpp, torch or the network skips without it, except in CI."""

import os
import subprocess
from pathlib import Path

import httpx
import pytest
from filelock import FileLock
from hypothesis import settings

from ggufscope.sources import client
from tests.support import ggml, real_files, servers
from tests.support.gguf_bytes import write
from tests.support.reported_cases import CASES
from tests.support.tiny_models import tiny_llama

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def llama_cpp():
    if not ggml.prefix():
        pytest.skip("needs llama.cpp: set LLAMA_CPP to the folder that holds its bin/ and lib/")


@pytest.fixture(scope="session")
def peft_adapters(tmp_path_factory):
    if not (python := os.environ.get("TORCH_PYTHON")):
        pytest.skip("needs PEFT: set TORCH_PYTHON to a Python that has torch, peft and transformers")
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "peft"  # one for all of a run's processes
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            partial = tmp_path_factory.mktemp("partial")
            subprocess.run([python, "-I", ROOT / "tests" / "support" / "peft_adapters.py", partial], check=True)
            partial.rename(folder)
    return folder


@pytest.fixture(scope="session")
def network():
    try:
        httpx.head(f"https://huggingface.co/{real_files.REPO}/resolve/main/config.json", timeout=60)
    except httpx.HTTPError as error:
        pytest.skip(f"needs huggingface.co: {error}")


@pytest.fixture(scope="session")
def real(request, llama_cpp):
    if not real_files.FOLDER.exists():
        request.getfixturevalue("network")
    return real_files.folder()


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for case in CASES:
        case.make(folder / case.file)
    return folder


@pytest.fixture
def tiny(tmp_path):
    path = tmp_path / "tiny.gguf"
    write(path, *tiny_llama())
    return path


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The stand-in Hub, which the library and the command line are pointed at."""
    stand_in = servers.Hub()
    monkeypatch.setenv("HF_ENDPOINT", stand_in.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf-home"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.delenv("HF_TOKEN_PATH", raising=False)
    monkeypatch.setattr(client, "BACK_OFF", (0, 0, 0, 0))
    yield stand_in
    stand_in.close()


@pytest.fixture(scope="session")
def site():
    folder = ROOT / "dist" / "site"
    assert folder.is_dir(), "Build the site first: python build.py"
    return folder
