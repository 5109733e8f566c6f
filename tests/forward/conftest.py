"""What a pass is held against. It is slow to make, so it is kept beside the real files, by a digest of its recipe."""

import hashlib
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest
from filelock import FileLock

from tests.conftest import made_once
from tests.support import ggml, real_files
from tests.support import llama_logits as program

SUPPORT = Path(program.__file__).parent
KEPT = real_files.FOLDER.with_name("traced")

sys.path.append(str(SUPPORT))  # the designs import each other as they do under TORCH_PYTHON
import architecture_designs  # noqa: E402
import traced_designs  # noqa: E402


def kept_at(name, *recipe):
    """The paths of llama.cpp and of torch hold digests of their own."""
    described = json.dumps([ggml.prefix(), os.environ.get("TORCH_PYTHON"), *recipe], default=_described)
    return KEPT / f"{name}-{hashlib.sha256(described.encode()).hexdigest()[:16]}"


def _described(value):
    return inspect.getsource(value) if callable(value) else str(value)


def kept(folder, make):
    KEPT.mkdir(parents=True, exist_ok=True)
    with FileLock(KEPT / "lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
                (unfinished := Path(scratch, "partial")).mkdir()
                make(unfinished)
                unfinished.rename(folder)
    return folder


def _make_missing(folders):
    """In one process, since torch takes long to import."""
    if names := [name for name, folder in folders.items() if not folder.exists()]:
        with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
            script = [os.environ["TORCH_PYTHON"], "-I", SUPPORT / "traced_models.py"]
            subprocess.run([*script, scratch, ggml.prefix() / "source", *names], check=True)
            for name in names:
                (own := Path(scratch, "partial")).mkdir()
                for made in (Path(scratch, name), *Path(scratch).glob(f"{name}.*")):
                    shutil.move(made, own)
                own.rename(folders[name])


@pytest.fixture(scope="session")
def traced_models(tmp_path_factory, made_with_torch, llama_cpp):
    """NAME/, NAME.gguf and NAME.npz for each of traced_designs.py."""
    scripts = [(SUPPORT / f"{name}.py").read_text() for name in ("traced_models", "converted_architectures")]
    common = [scripts, architecture_designs.SIZES, architecture_designs.TOWER, traced_designs.TOKENS]
    folders = {name: kept_at(name, common, asdict(design)) for name, design in traced_designs.TRACED.items()}

    def gather(out):
        KEPT.mkdir(parents=True, exist_ok=True)
        with FileLock(KEPT / "lock"):
            _make_missing(folders)
        for folder in folders.values():
            shutil.copytree(folder, out, dirs_exist_ok=True)

    return made_once(tmp_path_factory, "traced_models", gather)


@pytest.fixture(scope="session")
def llama_logits(llama_cpp):
    return partial(program.logits, kept(kept_at("llama_logits", program.SOURCE.read_text()), program.build))


@pytest.fixture(scope="session")
def traced_real(request, made_with_torch, llama_cpp):
    """The same for smollm2 and gpt2 themselves."""

    def make(out):
        request.getfixturevalue("network")
        subprocess.run([os.environ["TORCH_PYTHON"], "-I", script, out, ggml.prefix() / "source"], check=True)

    script = SUPPORT / "traced_real.py"
    return kept(kept_at("real", script.read_text()), make)
