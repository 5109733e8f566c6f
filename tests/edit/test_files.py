"""Where copies go, and that nothing is lost on the way."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import ggufscope
from ggufscope.native import saving
from tests.support import stores as store_makers
from tests.support.changes import alarms, complete, refusal
from tests.support.command import COMMAND, run, run_json
from tests.support.gguf_bytes import STR, Tensor, write
from tests.support.tiny_models import tiny_llama, write_shards

pytestmark = pytest.mark.usefixtures("render_once")
RENAME = ("--set", "general.name=Another name")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def renamed(tmp_path_factory):
    metadata, tensors = tiny_llama()
    write(
        path := tmp_path_factory.mktemp("expected") / "m.gguf",
        metadata | {"general.name": (STR, "Another name")},
        tensors,
    )
    return path.read_bytes()


def test_llama_cpp_runs_an_edited_real_model_as_it_runs_the_source(real, tmp_path):
    source, options = real / "smol-Q4_K_M.gguf", [*RENAME, "--set", "general.alignment=4096"]
    run("edit", source, "--out", out := tmp_path / "m.gguf", *options)
    run("edit", real / "split", "--out", tmp_path / "split", *options)
    first = min((tmp_path / "split").iterdir())
    assert complete(out).stdout == complete(first).stdout == complete(source).stdout != ""


def test_the_source_is_out_of_reach_by_any_path_and_no_file_is_replaced(tiny, tmp_path):
    (tmp_path / "soft").symlink_to(tiny)
    (tmp_path / "hard").hardlink_to(tiny)
    (tmp_path / "dangling.gguf").symlink_to(tmp_path / "none")
    (tmp_path / "here").symlink_to(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = tiny.read_bytes(), sorted(tmp_path.iterdir())
    for out in (tiny.name, "soft", "hard", "dangling.gguf", f"here/{tiny.name}", "here", "", "notes.txt"):
        assert "never replaces" in run("edit", tiny, "--out", tmp_path / out, *RENAME, status=2).stderr
    assert "There is no folder" in run("edit", tiny, "--out", tmp_path / "a" / "b.gguf", status=2).stderr
    assert "--out" in run("edit", tiny, *RENAME, status=2).stderr
    run("edit", tiny, "--out", tmp_path / "new" / "", *RENAME, "--dry-run")
    assert (tiny.read_bytes(), sorted(tmp_path.iterdir())) == before


def test_a_private_model_gives_a_private_copy(tiny, tmp_path):
    tiny.chmod(0o400)
    run("edit", tiny, "--out", out := tmp_path / "out.gguf", *RENAME)
    assert out.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("kept", [30, 3000, -100])
def test_a_file_that_is_cut_is_refused(tiny, tmp_path, kept):
    tiny.write_bytes(tiny.read_bytes()[:kept])
    assert "cannot be edited" in run("edit", tiny, "--out", tmp_path / "out.gguf", status=2).stderr
    assert list(tmp_path.iterdir()) == [tiny]


def test_a_checkpoint_is_refused(synthetic, tmp_path):
    assert "not a GGUF" in run("edit", synthetic / "checkpoint", "--out", tmp_path / "m.gguf", status=2).stderr


def test_a_folder_goes_into_a_folder_and_one_failure_leaves_the_others(tiny, tmp_path, renamed):
    (quants := tmp_path / "quants").joinpath("more").mkdir(parents=True)
    for name in ("a.gguf", "more/a.gguf"):
        shutil.copy(tiny, quants / name)
    run("edit", tiny, "--out", quants / "z.gguf", "--set", "quantize.by=me")
    (quants / "b.gguf").write_bytes(tiny.read_bytes()[:-99])
    store_makers.projector(quants / "mmproj.gguf")
    options = ["--out", quants / "out", *RENAME, "--remove", "quantize.*"]
    result = run_json("edit", quants, *options, status=2)
    assert [(each["name"], each["written"]) for each in result["models"]] == [
        *[("a.gguf", True), ("b.gguf", False), ("more/a.gguf", True), ("z.gguf", True)]
    ]
    assert "ends inside" in result["models"][1]["error"] and result["models"][1]["out"] is None
    assert result["skipped"] == ["mmproj.gguf is no model (projector); name it to edit it."]
    assert contents(quants / "out") == dict.fromkeys(["a.gguf", "more/a.gguf", "z.gguf"], renamed)
    assert "0 of 4 models" in run("edit", quants, *options, status=2).stdout  # its own results are no sources
    assert "Give --out a folder" in run("edit", tiny, quants / "z.gguf", "--out", tmp_path / "x.gguf", status=2).stderr
    assert "No model has" in run("edit", quants, "--out", tmp_path / "x", "--remove", "quantise.*", status=2).stderr
    assert not list(tmp_path.glob("x*"))


@pytest.mark.parametrize("has_links", [True, False])
def test_a_split_model_stays_split_and_whole(has_llama_cpp, tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    shards = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    rename = ["--rename-tensor", "output.weight=head.weight"]
    (result,) = run_json("edit", *shards, "--out", tmp_path / "new.gguf", *rename, status=1)["models"]
    new = [tmp_path / f"new-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
    assert [(file["path"], file["changed"]) for file in result["files"]] == [
        (str(path), path == new[2]) for path in new
    ]
    assert [a.samefile(b) for a, b in zip(shards, new, strict=True)] == [has_links, has_links, False]
    assert [a.read_bytes() == b.read_bytes() for a, b in zip(shards, new, strict=True)] == [True, True, False]

    run("edit", new[1], "--out", tmp_path / "tied", "--remove-tensor", "head.weight")
    first = tmp_path / "tied" / new[0].name
    assert alarms(first) == [] and not (has_llama_cpp and refusal(first))
    new[1].unlink()
    assert "Missing 1 of 3" in run("edit", new[0], "--out", tmp_path / "x", status=2).stderr


def test_a_hub_model_and_an_ollama_model_become_files(hub, stores, tiny, tmp_path, renamed):
    hub.add("o/r", tiny)
    store_makers.add_to_ollama(stores.ollama, "chat/1b", model=tiny)
    run("edit", "o/r", "ollama:chat:1b", "--out", tmp_path / "out", *RENAME)
    assert contents(tmp_path / "out") == {"tiny.gguf": renamed, "ollama-chat-1b.gguf": renamed}


def test_too_little_room_is_found_before_writing(tiny, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=tiny.stat().st_size - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for more in ([], ["--dry-run"]):
        assert "is free there" in run("edit", tiny, "--out", f"{tmp_path}/a/b/", *more, status=2).stderr
    assert list(tmp_path.iterdir()) == [tiny]


@pytest.mark.parametrize("mishap", ["source changes", "name is taken", "disk is full"])
def test_a_mishap_while_writing_leaves_nothing(tiny, tmp_path, monkeypatch, mishap):
    out, fill = tmp_path / "out.gguf", saving._fill

    async def disturbed(*arguments):
        await fill(*arguments)
        if mishap == "disk is full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.utime(tiny, (1, 1)) if mishap == "source changes" else out.write_text("theirs")

    monkeypatch.setattr(saving, "_fill", disturbed)
    with ggufscope.open(tiny) as model, pytest.raises(ggufscope.Error, match=r"has changed|never replaces|No space"):
        model.save(out)
    assert {name: data for name, data in contents(tmp_path).items() if name != tiny.name} == (
        {"out.gguf": b"theirs"} if mishap == "name is taken" else {}
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("is_library", [False, True])
def test_a_signal_leaves_nothing(tmp_path, number, is_library):
    write(source := tmp_path / "m.gguf", {}, [Tensor("a", (2**30,), 0, 2**32)])
    out, script = f"{tmp_path}/out/", "import sys, ggufscope; ggufscope.open(sys.argv[1]).save(sys.argv[2])"
    command = [sys.executable, "-c", script, source, out] if is_library else [*COMMAND, "edit", source, "--out", out]
    heed = partial(signal.signal, number, signal.SIG_DFL)  # the tests themselves may run under nohup
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=heed) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob("out/.*")):
            time.sleep(0.005)
        assert list(tmp_path.glob("out/*.gguf")) == []
        process.send_signal(number)
    assert process.returncode != 0
    assert list(tmp_path.iterdir()) == [source]
