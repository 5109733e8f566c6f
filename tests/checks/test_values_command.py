"""The options of `ggufscope check` that read the weights."""

import hashlib
import subprocess

import gguf
import numpy as np
import pytest

from tests.support import ggml
from tests.support.command import run, run_json
from tests.support.tiny_models import write_shards

pytestmark = pytest.mark.usefixtures("render_once")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_pattern_chooses_the_tensors(cases):
    path = cases / "nan_scale.gguf"
    assert run_json("check", path, "--deep", "--tensors", "blk.1.*")["findings"] == []
    found = run_json("check", path, "--deep", "--tensors", "ffn_down", status=1)
    assert found["findings"][0]["at"] == list(divmod(777 * 32, 512))
    assert found["scan"] == {"bytes_read": 2 * 512 * 256 // 32 * 34, "sampled": False, "finished": True}
    assert "No tensor" in run("check", path, "--deep", "--tensors", "nothing", status=2).stderr


def test_hashes_equal_those_of_llama_gguf_hash(llama_cpp, tiny):
    command = [ggml.prefix() / "bin" / "llama-gguf-hash", "--sha256", tiny.name]
    expected = subprocess.run(command, cwd=tiny.parent, capture_output=True, text=True, check=True).stdout
    lines = run("check", tiny, "--full").stdout.splitlines()
    assert [line for line in lines if line.startswith("sha256 ")] == expected.splitlines()


def test_a_full_scan_gives_exact_statistics_and_the_hash_of_the_file(tiny):
    tiny.write_bytes(tiny.read_bytes() + bytes(range(20)))
    found = run_json("check", tiny, "--full")
    assert found["files"] == [{"name": "tiny.gguf", "sha256": sha256(tiny)}]
    for own, tensor in zip(found["tensors"], gguf.GGUFReader(tiny).tensors, strict=True):
        values = gguf.quants.dequantize(tensor.data, tensor.tensor_type).astype(np.float64)
        assert (own["name"], own["max_abs"], own["zeros"]) == (tensor.name, abs(values).max(), (values == 0).sum())
        assert own["rms"] == pytest.approx(np.sqrt(np.mean(values**2)))


def test_each_shard_is_held_against_the_hubs_hash(hub, tmp_path):
    shards = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    hub.add("o/r", *shards)
    hub.hashes = {shard.name: sha256(shard) for shard in shards}
    run("check", shards[0], "--full")
    assert hub.seen == []
    data = bytearray(shards[1].read_bytes())
    data[-100] ^= 1
    shards[1].write_bytes(data)
    found = run_json("check", shards[0], "--source", "o/r", status=1)["findings"]
    assert [each["code"] for each in found] == ["source-differs", "source-matches", "source-matches"]
    assert shards[1].name in found[0]["message"]


def test_a_source_that_lacks_the_file_is_no_pass(hub, tiny):
    hub.add("o/r", **{"other.gguf": tiny})
    hub.hashes = {"other.gguf": "0" * 64}
    found = run_json("check", tiny, "--source", "o/r", status=2)
    assert ([each["code"] for each in found["findings"]], found["examined"]["hash"]["state"]) == (
        ["source-unknown"],
        "partial",
    )


def test_a_remote_sample_stays_within_its_budget_and_reaches_every_shard(hub, tmp_path, short_start):
    hub.add("o/r", *write_shards(tmp_path / "m-00001-of-00003.gguf", 3))
    run("check", "o/r")
    for_headers = hub.bytes_sent()
    hub.seen.clear()
    found = run_json("check", "o/r", "--deep", "--budget", "600K")
    assert 0 < hub.bytes_sent() - for_headers <= 600 * 1024
    assert len({seen.path.partition("?")[0] for seen in hub.seen if seen.span and seen.span.start}) == 3
    assert found["scan"]["sampled"]
    assert [each["code"] for each in found["findings"]] == ["values-sampled"]
