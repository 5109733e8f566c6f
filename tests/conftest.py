"""Fixtures for all tests. One that needs llama.cpp, torch or the network skips without it, except in CI."""

import os
import signal
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from filelock import FileLock
from hypothesis import settings

from ggufscope.native.host import hosted
from ggufscope.native.isolation import in_subprocess
from ggufscope.sources import client
from tests.support import conversions, ggml, real_files, servers, synthetic_files
from tests.support.gguf_bytes import write
from tests.support.reported_cases import CASES
from tests.support.tiny_models import tiny_llama

ROOT = Path(__file__).parent.parent
NEEDS_LLAMA_CPP = "needs llama.cpp: set LLAMA_CPP to a folder that .ci/build-llama-cpp has made"
NOT_COMPARED = ("compared with llama.cpp", False)
_RENDERED = {}
_GIVEN_ENVIRONMENT = dict(os.environ)
STORE_VARIABLES = ("OLLAMA_MODELS", "HF_HUB_CACHE", "LMSTUDIO_HOME", "LLAMA_CACHE")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_configure():
    """A shell starts a background job deaf to Ctrl-C, and the commands that tests interrupt would inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI. {report.longrepr[-1]}"
    return report


def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.getreports("passed")
    if count := sum(NOT_COMPARED in map(tuple, report.user_properties) for report in passed):
        terminalreporter.line(f"{count} tests passed without their last comparison, which {NEEDS_LLAMA_CPP}")


@pytest.fixture(scope="session", autouse=True)
def no_stored_models(tmp_path_factory):
    """No test sees this machine's stores. huggingface_hub, which is imported by now, keeps its downloads as ever."""
    empty = tmp_path_factory.mktemp("no-stores")
    with pytest.MonkeyPatch.context() as patch:
        for name in STORE_VARIABLES:
            patch.setenv(name, str(empty / name))
        for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def stores(monkeypatch, tmp_path):
    """The test's own places for Ollama's store, the Hugging Face cache, LM Studio's home and llama.cpp's cache."""
    folders = {name: tmp_path / name for name in ("ollama", "hub", "lm_studio", "llama_cpp")}
    folders["ollama"] = tmp_path / ".ollama" / "models"
    for variable, folder in zip(STORE_VARIABLES, folders.values(), strict=True):
        monkeypatch.setenv(variable, str(folder))
    return SimpleNamespace(**folders)


@pytest.fixture(autouse=True)
def same_random_numbers():
    """Whichever tests ran before."""
    conversions.reseed()


@pytest.fixture(scope="session")
def llama_cpp():
    if not ggml.prefix():
        pytest.skip(NEEDS_LLAMA_CPP)


@pytest.fixture
def has_llama_cpp(request):
    """For a test that checks our own result, and also asks llama.cpp where there is one."""
    if ggml.prefix():
        return True
    if os.environ.get("CI"):
        pytest.skip(NEEDS_LLAMA_CPP)
    request.node.user_properties.append(NOT_COMPARED)
    return False


def made_once(tmp_path_factory, name, make):
    """A folder for all of a run's processes."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            make(unfinished := tmp_path_factory.mktemp("partial"))
            unfinished.rename(folder)
    return folder


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    return made_once(tmp_path_factory, "synthetic", synthetic_files.make)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    return made_once(tmp_path_factory, "large", synthetic_files.make_large) / "large-sparse.gguf"


@pytest.fixture(scope="session")
def made_with_torch(tmp_path_factory):
    """Gives the folder that a script of tests/support writes, which is the script's first argument."""
    if not (python := os.environ.get("TORCH_PYTHON")):
        pytest.skip("needs torch: set TORCH_PYTHON to a Python with the packages that .ci/run lists")

    def made(script, *more):
        command = [python, "-I", ROOT / "tests" / "support" / f"{script}.py"]
        run = partial(subprocess.run, check=True, env=_GIVEN_ENVIRONMENT)  # with the usual cache for downloads
        return made_once(tmp_path_factory, script, lambda out: run([*command, out, *more]))

    return made


@pytest.fixture(scope="session")
def peft_adapters(made_with_torch):
    return made_with_torch("peft_adapters")


@pytest.fixture(scope="session")
def converted_models(made_with_torch, llama_cpp, network):
    return made_with_torch("converted_models", ggml.prefix() / "source")


@pytest.fixture(scope="session")
def converted_architectures(made_with_torch, llama_cpp):
    """NAME/ and NAME.f16.gguf, for most architectures that llama.cpp's converter makes."""
    return made_with_torch("converted_architectures", ggml.prefix() / "source")


@pytest.fixture(scope="session")
def packed_checkpoints(made_with_torch, llama_cpp):
    return made_with_torch("packed_checkpoints", ggml.prefix() / "source")


@pytest.fixture(scope="session")
def converter_outputs(made_with_torch, llama_cpp):
    """What llama.cpp's converter makes of tiny multimodal and FP8 checkpoints."""
    return made_with_torch("converter_outputs", ggml.prefix() / "source")


@pytest.fixture(scope="session")
def arch_models(tmp_path_factory, llama_cpp):
    """llama.cpp's own small models with random weights, of most architectures."""
    command = [ggml.prefix() / "bin" / "test-llama-archs", "-s", "1", "-o"]
    return made_once(tmp_path_factory, "archs", lambda out: subprocess.run([*command, out], check=True))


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


@pytest.fixture(params=["synthetic", "real"])
def samples(request):
    """The test runs on files that gguf wrote, and again on those of the Hub and llama.cpp."""
    names = {"synthetic": ("checkpoint", "m-", ""), "real": ("SmolLM2-135M-Instruct", "smol-", "smol-")}
    checkpoint, model, side_file = names[request.param]
    folder = request.getfixturevalue(request.param)
    return SimpleNamespace(
        checkpoint=folder / checkpoint,
        split=folder / "split",
        gguf=lambda label: folder / f"{model}{label}.gguf",
        side_file=lambda name: folder / f"{side_file}{name}",
    )


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for case in CASES:
        case.make(folder / case.file)
    return folder


@pytest.fixture
def render_once(monkeypatch):
    """Where the template is not the subject: the sandbox is started once for each distinct request."""

    async def render(request):
        if request not in _RENDERED:
            _RENDERED[request] = await in_subprocess(request)
        return _RENDERED[request]

    monkeypatch.setattr(type(hosted(None).host), "render", staticmethod(render))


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


@pytest.fixture
def short_start(monkeypatch):
    """Or the first read would hold the whole of a tiny model."""
    monkeypatch.setattr("ggufscope.sources.http.GGUF_START", 2**16)
