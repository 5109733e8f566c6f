import os
import shlex
import signal
import stat
import subprocess
import sys
import time

import pytest

from tests.support.command import COMMAND, run
from tests.support.gguf_bytes import Tensor, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX permissions, signals and /dev/full")


def in_shell(arguments, redirection):
    line = f"{shlex.join([*COMMAND, *map(str, arguments)])} {redirection}"
    return subprocess.run(line, shell=True, capture_output=True, text=True)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_out_keeps_the_permissions_of_the_file_that_it_replaces(tiny, tmp_path, mode):
    out = tmp_path / "r.txt"
    out.touch()
    out.chmod(mode)
    run("report", tiny, "--out", out)
    assert (stat.S_IMODE(out.stat().st_mode), "Tiny Llama" in out.read_text()) == (mode, True)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_the_old_file_and_no_other(hub, tmp_path, name):
    write(tmp_path / "large.gguf", {}, [Tensor("t", (1024, 50_000), 0, 1024 * 50_000 * 4)])
    hub.add("o/r", tmp_path / "large.gguf")
    hub.delay = 0.2
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "t.npy").write_text("old")
    (folder / "t.npy").chmod(0o600)
    with subprocess.Popen(
        [*COMMAND, "values", "o/r", "t", "--out", folder / "t.npy"],
        preexec_fn=lambda: signal.signal(signal.Signals[name], signal.SIG_DFL),  # a background job ignores some
    ) as process:
        while not (partial := list(folder.glob(".*"))):
            assert process.poll() is None
            time.sleep(0.01)
        assert stat.S_IMODE(partial[0].stat().st_mode) == 0o600
        process.send_signal(signal.Signals[name])
    assert process.returncode
    assert (os.listdir(folder), (folder / "t.npy").read_text()) == (["t.npy"], "old")  # noqa: PTH208


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "closed|Bad file")])
@pytest.mark.parametrize("command", ["check", "--version", "--help"])
def test_standard_output_that_takes_nothing_is_named(tiny, command, redirection, cause):
    done = in_shell([command, tiny], redirection)
    assert (done.returncode, len(done.stderr.splitlines()), "fault" in done.stderr) == (2, 1, False)
    assert any(words in done.stderr for words in cause.split("|"))


def test_streams_that_are_not_needed_may_be_closed(tiny, tmp_path):
    (tmp_path / "r.txt").touch()
    assert in_shell(["report", tiny, "--out", tmp_path / "r.txt"], ">&- 2>&- <&-").returncode == 0
    assert "Tiny Llama" in (tmp_path / "r.txt").read_text()
    assert in_shell(["report", tmp_path / "none.gguf"], "2>/dev/full").returncode == 2
