import json
import math
import subprocess

import pytest

from tests.support.command import COMMAND, run, run_json
from tests.support.gguf_bytes import ARR, F32, STR, U64, Tensor, write

pytestmark = pytest.mark.usefixtures("render_once")


def test_the_real_quant_has_its_known_figures(real):
    report = run_json("report", real / "smol-Q4_K_M.gguf")
    assert (report["format"], report["parameters"], round(report["bits_per_weight"], 2)) == ("gguf", 134_515_008, 6.17)
    assert report["summary"] == {
        "architecture": "llama", "layers": 30, "hidden": 576, "vocab": 49152, "heads": 9, "kv_heads": 3,
        "tied_embeddings": True, "context": 8192, "experts": None, "experts_used": None,
    }  # fmt: skip
    assert report["metadata"]["general.file_type"] == {"type": "uint32", "value": 15, "name": "Q4_K_M"}
    assert {
        "name": "blk.4.ffn_down.weight", "type": "Q4_K", "shape": [576, 1536], "file": "smol-Q4_K_M.gguf",
        "offset": 0x289F6A0, "bytes": 576 * 6 * 144,
    } in report["tensors"]  # fmt: skip


def test_the_summary_takes_per_layer_arrays_and_leaves_the_unknown_null(cases):
    summary = run_json("report", cases / "per_layer_heads.gguf")["summary"]
    assert (summary["kv_heads"], summary["tied_embeddings"]) == ([2, 1], False)
    assert set(run_json("report", cases / "diffusion_without_metadata.gguf")["summary"].values()) == {None}


def test_arrays_are_cut_at_64_unless_full(tiny):
    cut, full = (run_json("report", tiny, *flags)["metadata"]["tokenizer.ggml.tokens"] for flags in ([], ["--full"]))
    assert (cut["length"], len(cut["value"]), len(full["value"]), cut["item_type"]) == (300, 64, 300, "string")


def test_json_is_strict_and_exact(tmp_path):
    write(tmp_path / "m", {"odd": (ARR, (F32, [math.nan, math.inf, -math.inf])), "big": (U64, 2**64 - 1)})
    metadata = run_json("report", tmp_path / "m")["metadata"]
    assert (metadata["odd"]["value"], metadata["big"]["value"]) == (["NaN", "Infinity", "-Infinity"], 2**64 - 1)


def test_text_lists_keys_and_tensors(tiny):
    lines = [" ".join(line.split()) for line in run("report", tiny).stdout.splitlines()]
    assert "general.file_type uint32 7 (Q8_0)" in lines
    assert any(line.startswith("blk.1.ffn_down.weight Q8_0 256 × 512 136.0 KiB") for line in lines)


@pytest.mark.parametrize("flags", [[], ["--full"], ["--json"]])
def test_text_from_a_file_cannot_act_on_the_terminal(tmp_path, flags):
    hostile = "\x1b]0;x\x07\x9b\r\u202e\x7f"
    write(
        tmp_path / hostile,
        {"general.architecture": (STR, hostile), hostile: (ARR, (STR, [hostile]))},
        [Tensor(hostile, (1,), 99, 4)],
    )
    said = (
        run("report", tmp_path / hostile, *flags).stdout + run("values", tmp_path / hostile, hostile, status=2).stderr
    )
    assert said.replace("\n", "").isprintable()


def test_a_terminal_without_unicode_gets_escapes(tiny):
    assert "256 \\xd7 512" in run("report", tiny, PYTHONIOENCODING="ascii").stdout


def test_out_writes_the_report(tiny, tmp_path):
    assert run("report", tiny, "--format", "json", "--out", tmp_path / "r.json").stdout == ""
    assert json.loads((tmp_path / "r.json").read_text()) == run_json("report", tiny)


@pytest.mark.parametrize("command", [["report"], ["values", "output.weight"]])
def test_out_never_replaces_a_model(tiny, tmp_path, command):
    data = tiny.read_bytes()
    (tmp_path / "link.npy").symlink_to(tiny)
    (tmp_path / "blob").write_bytes(data)
    for target in (tiny, tmp_path / "link.npy", tmp_path / "blob"):
        assert "never writes" in run(command[0], tiny, *command[1:], "--out", target, status=2).stderr
        assert target.read_bytes() == data


def test_a_job_that_cannot_be_done_exits_2_with_its_cause(cases, tiny, tmp_path):
    for arguments, cause in [
        ([cases / "pointer.gguf", "--json"], "LFS"),
        ([tmp_path / "none.gguf"], "There is no file"),
        ([tiny, "--out", tmp_path / "none" / "r.txt"], "Cannot write"),
        ([tiny, "--format", "pdf"], "pdf"),
    ]:
        done = run("report", *arguments, status=2)
        assert (done.stdout, cause in done.stderr) == ("", True)


def test_out_to_standard_output_keeps_what_that_holds(tiny, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([*COMMAND, "report", tiny, "--out", "/dev/stdout"], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith("earlier\ntiny.gguf\n")


def test_a_reader_that_stops_early_is_no_failure(tiny):
    with subprocess.Popen([*COMMAND, "report", tiny], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
