"""The commands, through a real shell into the real llama.cpp and hf."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import httpx
import pytest
from huggingface_hub.cli import hf
from huggingface_hub.utils import filter_repo_objects

import ggufscope
from ggufscope.memory.offload import Machine
from ggufscope.memory.quoting import command_line
from tests.support import ggml
from tests.support.commands_of import commands
from tests.support.gguf_bytes import F32, STR, U32, write
from tests.support.sparse_designs import DESIGNS
from tests.support.tiny_models import TYPE_F32, WIDTH, tiny_llama, weights, write_shards

# Each with the spelling that PowerShell 7 passes on unchanged.
POWERSHELL = {
    "plain-Q4_K_M.gguf": "plain-Q4_K_M.gguf",
    "a b,c;d&e|(f)*.gguf": "'a b,c;d&e|(f)*.gguf'",
    "it's \u2018a\u2019 \u201ab\u201b": "'it''s \u2018\u2018a\u2019\u2019 \u201a\u201ab\u201b\u201b'",
    '$(x) $HOME `y` "z" \u201cw\u201d \\': "'$(x) $HOME `y` \"z\" \u201cw\u201d \\'",
    "@a": "'@a'",
    "1kb": "'1kb'",
    "a\n$b`'\u201d\x1b\\n%s\n": '"a$([char]10)$([char]36)b$([char]96)\'$([char]8221)$([char]27)\\n%s$([char]10)"',
}
AWKWARD = '-it\'s a "$(model)" `x`\n\u2019.gguf'


def environment():
    return os.environ | {
        "PATH": os.pathsep.join([f"{ggml.prefix()}/bin", str(Path(sys.executable).parent), os.defpath])
    }


def sh(command, more="", status=0):
    line = f"{command.line('posix')} {more}"
    done = subprocess.run(["sh", "-c", line], input=b"", capture_output=True, env=environment(), timeout=200)
    assert done.returncode == status, done.stderr[-1500:]
    return (done.stdout + done.stderr).decode(errors="replace")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("TEXT.txt").write_text("The cat sat on the mat, and the dog lay in the sun. " * 14)
    return tmp_path


def test_a_posix_shell_passes_any_name_on_unchanged():
    names = [*POWERSHELL, AWKWARD, "not utf-8 \udcff1"]
    line = command_line([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *names], "posix")
    assert json.loads(subprocess.check_output(["sh", "-c", line])) == names
    assert "\x1b" not in line


def test_powershell_spellings():
    assert {name: command_line([name], "powershell") for name in POWERSHELL} == POWERSHELL
    assert (
        command_line(["x", "-o", "[a]"], "powershell", "[a]")
        == "if (-not (Test-Path -LiteralPath '[a]')) { x -o '[a]' }"
    )


def test_the_small_model_runs(real, here):
    Path(AWKWARD).symlink_to(real / "smol-Q8_0.gguf")
    found = commands(f"./{AWKWARD}", 64, "q8_0", Machine(0, 4 * 2**30))
    assert "Paris" in sh(found["cli"], "-st -n 12 --temp 0 -p 'What is the capital of France?'")
    assert "pp64" in sh(found["bench"], "-r 1 -n 2")
    assert "embedding 0:" in sh(found["embedding"])
    assert "Final estimate" in sh(found["perplexity"], "--chunks 1")
    sh(found["imatrix"], "--chunks 1")
    with ggufscope.open(found["imatrix"].creates) as imatrix:
        assert "blk.29.ffn_down.weight.in_sum2" in imatrix.tensors

    with serving(found["server"]) as url:
        assert (
            httpx.get(f"{url}/props", trust_env=False).json()["default_generation_settings"]["n_ctx"] == 256
        )  # padded


def test_a_text_embedded_in_pieces_gives_the_same_vector(real):
    command = commands(real / "smol-Q8_0.gguf", 256)["embedding"]
    text = "-p '" + "The cat sat on the mat. " * 12 + "' --embd-output-format array"
    whole, pieces = (
        json.loads(re.search(r"\[\[.*\]\]", sh(command, f"{text} -ub {batch}"))[0])[0] for batch in (256, 32)
    )
    assert sum(a * b for a, b in zip(whole, pieces, strict=True)) > 0.999


@pytest.mark.parametrize("pooling", [1, 3], ids=["mean", "last"])
def test_the_server_embeds_a_text_that_fills_the_context(llama_cpp, here, pooling):
    metadata, tensors = tiny_llama()
    write(Path("e.gguf"), metadata | {"llama.pooling_type": (U32, pooling)}, tensors)
    with serving(commands("e.gguf", 1024)["server"]) as url:
        reply = httpx.post(f"{url}/v1/embeddings", json={"input": [260] * 1000}, trust_env=False, timeout=200).json()
    assert (reply["usage"]["prompt_tokens"], len(reply["data"][0]["embedding"])) == (1000, WIDTH)


@contextmanager
def serving(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line, url = f"exec {command.line('posix')} --host 127.0.0.1 --port {port}", f"http://127.0.0.1:{port}"
    with subprocess.Popen(["sh", "-c", line], env=environment(), stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None, "the server stopped"
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.HTTPError:
        return False


def test_new_files_are_made_once_and_never_overwritten(llama_cpp, here):
    write(Path(AWKWARD), *tiny_llama())
    found = commands(f"./{AWKWARD}")
    for name in ("imatrix", "quantize", "quantize with imatrix", "split"):
        sh(found[name])
        made = Path(found[name].creates).stat()
        sh(found[name], status=1)
        assert Path(found[name].creates).stat().st_mtime_ns == made.st_mtime_ns
    for name, kind in (("quantize", "Q4_K"), ("quantize with imatrix", "IQ3_XXS")):
        with ggufscope.open(found[name].creates) as quantized:
            assert quantized.tensors["blk.0.ffn_up.weight"].type == kind

    merge = commands(found["split"].creates.replace("00001-of", "00002-of"))["merge"]
    sh(merge, status=1)  # its name is the original's
    Path(AWKWARD).unlink()
    sh(merge)
    with ggufscope.open(f"./{AWKWARD}") as merged:
        assert list(merged.tensors) == [tensor.name for tensor in tiny_llama()[1]]


def test_files_that_go_with_a_model(llama_cpp, here):
    write(Path("MODEL.gguf"), *tiny_llama())
    adapter = {"general.type": "adapter", "general.architecture": "llama", "adapter.type": "lora"}
    halves = [weights("blk.0.attn_q.weight.lora_a", (WIDTH, 32)), weights("blk.0.attn_q.weight.lora_b", (32, WIDTH))]
    write(Path('a,"b".gguf'), {k: (STR, v) for k, v in adapter.items()} | {"adapter.lora.alpha": (F32, 1)}, halves)
    direction = weights("direction.1", (WIDTH,), TYPE_F32)
    write(Path("c,d.gguf"), {"general.architecture": (STR, "controlvector")}, [direction])
    # Random weights also pick bytes that are not UTF-8, at which llama-cli aborts.
    one_letter = "-st -n 1 -p a --logit-bias 260+100"
    lora, vector = (commands(name)["cli"] for name in ('a,"b".gguf', "c,d.gguf"))
    assert (lora.words[-2], vector.words[-2]) == ("--lora", "--control-vector")
    sh(lora, one_letter)
    assert "failed" not in sh(vector, one_letter)
    Path("c,d.gguf").unlink()  # llama-cli carries on without it, so only its words tell
    assert "failed to open GGUF file 'c,d.gguf'" in sh(vector, one_letter)
    write(Path("p.gguf"), {"general.architecture": (STR, "clip")}, [direction])
    assert commands("p.gguf")["server"].line("posix") == "llama-server -m MODEL.gguf --mmproj p.gguf"


def test_only_suitable_commands_are_offered(here):
    encoder = commands(DESIGNS["encoder"]().write(here / "e.gguf"))
    assert list(encoder) == ["server", "embedding", "quantize", "split"]
    assert "--embeddings" in encoder["server"].words
    windowed = commands(DESIGNS["gemma3"]().write(here / "a,b.gguf"))
    assert ("bench" in windowed, windowed["cli"].words[0]) == (False, "llama-completion")
    assert windowed["server"].words[-2:] == ["-np", "1"]


def test_a_hub_model_is_named_so_that_llama_cpp_picks_that_file(hub, tiny):
    hub.add("o/r", **dict.fromkeys(["m-BF16.gguf", "m-F16.gguf", "m-Q8_0.gguf", "mmproj-Q8_0.gguf", "m.gguf"], tiny))
    sources = {
        "o/r/m-Q8_0.gguf": "-hf o/r:Q8_0",
        "o/r/m-F16.gguf": "-hf o/r --hf-file m-F16.gguf",
        "o/r/m.gguf": "-hf o/r --hf-file m.gguf",
        "o/r/blob/refs%2Fpr%2F3/m.gguf": "-m o_r/m.gguf",
    }
    for link, source in sources.items():
        projector = " --no-mmproj" * source.startswith("-hf")  # which -hf would load beside the model
        assert commands(link)["cli"].line("posix") == f"llama-cli {source} -c 64{projector}"


@pytest.mark.parametrize(("stem", "count"), [("m", 2), ("m [1]", 2), ("m", 7)])
def test_hf_download_covers_every_shard_and_no_more(hub, tmp_path, stem, count):
    paths = write_shards(tmp_path / f"{stem}-00001-of-{count:05}.gguf", count)
    hub.add("o/r", **{f"{folder}/{path.name}": path for folder in ("Q8_0", "F16") for path in paths})
    download = commands(f"o/r/blob/refs%2Fpr%2F3/Q8_0/{paths[1].name}")["download"]
    with mock.patch("huggingface_hub.cli.download.snapshot_download", return_value="") as fetch:
        hf.app(download.words[1:], standalone_mode=False)
    asked = fetch.call_args.kwargs
    assert (asked["repo_id"], asked["revision"]) == ("o/r", "refs/pr/3")
    chosen = filter_repo_objects(hub.repos["o/r"], allow_patterns=asked["allow_patterns"])
    assert list(chosen) == [f"Q8_0/{path.name}" for path in paths]
