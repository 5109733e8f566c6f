"""`check` and every report say what was examined, and what was not."""

import json
import signal
import subprocess
import threading

import gguf
import pytest
from tokenizers import Tokenizer
from tokenizers.models import BPE

from tests.support.command import COMMAND, run, run_json
from tests.support.gguf_bytes import STR, Tensor, write
from tests.support.tiny_checkpoints import save, tiny_checkpoint
from tests.support.tiny_models import TYPE_F16, TYPE_F32, tiny_llama, write_shards

pytestmark = pytest.mark.usefixtures("render_once")


def states(found):
    return " ".join(found["examined"][part]["state"] for part in ("header", "tokenizer", "template", "weights", "hash"))


@pytest.mark.parametrize(
    ("options", "expected", "read"),
    [
        ([], "skipped skipped", 0),
        (["--tensors", "blk.1."], "partial skipped", 9),
        (["--deep"], "checked skipped", 21),
        (["--full"], "checked partial", 21),
    ],
)
def test_a_sound_file_is_complete_only_once_every_weight_is_read(tiny, options, expected, read):
    found, tensors = run_json("check", tiny, *options), gguf.GGUFReader(tiny).tensors
    assert (states(found), found["complete"]) == (f"checked checked checked {expected}", read == 21)
    weights = found["examined"]["weights"]
    assert (weights["tensors_read"], weights["tensors"]) == (read, len(tensors))
    assert weights["bytes"] == sum(tensor.n_bytes for tensor in tensors)
    assert ("weights" in found["headline"].partition(".")[0]) == found["complete"]
    text = run("check", tiny, *options).stdout
    assert found["headline"] in text
    assert f"{read} of 21 tensors" in text


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("general.architecture", "unheard-of", "partial checked checked"),
        ("tokenizer.ggml.model", "unheard-of", "checked partial checked"),
        ("tokenizer.chat_template", "llama3", "checked checked partial"),
        ("tokenizer.chat_template", "{{ raise_exception('no') }}", "checked checked partial"),
        ("tokenizer.chat_template", "", "checked checked absent"),
    ],
)
def test_what_no_rule_could_cover_is_not_called_checked(tmp_path, key, value, expected):
    metadata, tensors = tiny_llama()
    write(tmp_path / "m.gguf", metadata | {key: (STR, value)}, tensors)
    found = run_json("check", tmp_path / "m.gguf", "--deep")
    assert (states(found), found["complete"]) == (f"{expected} checked skipped", "absent" in expected)


def test_what_is_missing_or_unreadable_is_not_called_checked(tmp_path, cases):
    first, second, _ = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    second.unlink()
    assert states(run_json("check", first, "--deep", status=1)) == "partial checked checked partial skipped"
    assert states(run_json("check", cases / "truncated.gguf", "--deep", status=1)).endswith("partial skipped")
    assert set(states(run_json("check", cases / "pointer.gguf", status=1)).split()) == {"skipped"}

    files, tensors = tiny_checkpoint()
    save(folder := tmp_path / "model", {"config.json": files["config.json"]}, tensors)
    assert states(run_json("check", folder)).startswith("checked skipped skipped")
    Tokenizer(BPE({"a": 0, "b": 1}, [])).save(str(folder / "tokenizer.json"))
    assert states(run_json("check", folder)).startswith("checked checked absent")
    (folder / "tokenizer.json").write_text("{")
    assert states(run_json("check", folder, status=2)).startswith("checked skipped skipped")
    (folder / "config.json").unlink()
    assert states(run_json("check", folder, status=2)).startswith("partial")


@pytest.mark.parametrize("form", ["text", "md", "html", "xml", "json"])
def test_every_report_says_that_the_weights_were_not_read(tiny, form):
    written = run("report", tiny, "--format", form).stdout
    for said in ("Not checked: weights and file hash", "0 of 21 tensors", "300 tokens", "No SHA-256 is known"):
        assert said in written


def served(hub, tmp_path, first_bytes, when_far_in):
    """`when_far_in` is called once the scan is well past the first tensor, with 64 GiB to go."""
    tensors = [Tensor("first", (8,), TYPE_F32, first_bytes * 8), Tensor("rest.bias", (2**16, 2**19), TYPE_F16, 2**36)]
    write(tmp_path / "m.gguf", {"general.architecture": (STR, "unheard-of")}, tensors)
    hub.add("o/r", tmp_path / "m.gguf")

    class Requests(list):
        def append(self, request):
            super().append(request)
            if hub.bytes_sent() > 2**25:
                when_far_in()

    hub.seen = Requests()


@pytest.mark.parametrize(("first_bytes", "status"), [(b"\1" * 4, 2), (b"\xff" * 4, 1)])
def test_ctrl_c_prints_what_was_found_and_is_no_pass(hub, tmp_path, first_bytes, status):
    far_in = threading.Event()
    served(hub, tmp_path, first_bytes, far_in.set)
    command = [*COMMAND, "check", "o/r", "--full", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        was_reached = far_in.wait(120)
        process.send_signal(signal.SIGINT)
        out, said = process.communicate()
    found = json.loads(out)
    assert (was_reached, process.returncode, found["complete"], found["scan"]["finished"]) == (
        True,
        status,
        False,
        False,
    )
    assert "Stopped" in said
    assert "1 of 2 tensors" in found["headline"]
    assert ("non-finite-values" in [each["code"] for each in found["findings"]]) == (status == 1)
    assert ([each["name"] for each in found["tensors"]], found["files"]) == (["first"], [])


def test_a_server_that_fails_loses_no_finding(hub, tmp_path):
    served(hub, tmp_path, b"\xff" * 4, lambda: hub.faults.update({"short": 1000}))
    done = run("check", "o/r", "--budget", "all", status=1)
    assert "first holds 8 NaN values" in done.stdout
    assert "Checked in part" in done.stdout
    assert "until then" in done.stderr
