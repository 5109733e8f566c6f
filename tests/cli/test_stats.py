import csv
import io
import json

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ggufscope
from tests.support.command import run, run_json
from tests.support.reference import gguf_values
from tests.support.reported_cases import imatrix_unused_expert
from tests.support.tiny_models import write_safetensors


def figures(values):
    values = values.astype(np.float64)
    found = {"min": values.min(), "max": values.max(), "mean": values.mean(), "std": values.std()}
    return found | {"rms": np.sqrt(np.mean(values**2)), "max_abs": np.abs(values).max(), "zeros": np.sum(values == 0)}


def assert_figures(row, values):
    expected = figures(values)
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-12)


def by_name(printed):
    return {row["name"]: row for row in printed["tensors"]}


def test_figures_are_numpys_of_ggufs_values(tiny):
    printed = run_json("stats", tiny)
    assert printed["complete"] and list(by_name(printed)) == [each.name for each in gguf.GGUFReader(tiny).tensors]
    for name, row in by_name(printed).items():
        assert_figures(row, gguf_values(tiny, name))
    row = by_name(printed)["blk.1.attn_q.weight"]
    assert (row["layer"], row["role"], row["type"], row["shape"]) == (1, "attn_q.weight", "Q8_0", [256, 256])
    assert f"{row['rms']:.4g}" in run("stats", tiny, "--tensors", "blk.1.attn_q").stdout
    assert "Did you mean" in run("stats", tiny, "--tensors", "output.wieght", status=2).stderr


def test_odd_tensors_and_scaled_ones(tmp_path):
    codes = np.arange(-8, 8).reshape(4, 4)
    tensors = {
        "bad": np.array([np.nan, -np.inf, 0, 3, -5], np.float32),
        "lost": np.full(3, np.nan, np.float16),
        "empty": np.zeros((0, 4), np.float32),
        "scalar": np.array(-(2**63)),
        "mask": np.array([True, False]),
        "fp8.weight": codes.astype(ml_dtypes.float8_e4m3fn),
        "fp8.weight_scale": np.array([0.25], np.float32),
    }
    save_file(tensors, path := tmp_path / "m.safetensors")
    rows = by_name(run_json("stats", path))
    assert_figures(rows["bad"], tensors["bad"][2:])
    assert_figures(rows["fp8.weight"], codes * 0.25)
    for name in ("scalar", "mask"):
        assert_figures(rows[name], tensors[name])
    assert [(rows[name]["nan"], rows[name]["infinite"]) for name in ("bad", "lost", "empty")] == [
        (1, 1),
        (3, 0),
        (0, 0),
    ]
    assert rows["lost"]["rms"] is rows["empty"]["rms"] is None
    assert "1 NaN, 1 infinite" in run("stats", path).stdout


def test_an_imatrix_gives_the_mean_squares_that_calibration_reached(tmp_path, synthetic):
    imatrix_unused_expert(path := tmp_path / "imatrix.gguf")
    name = "blk.1.ffn_down_exps.weight"
    sums, counts = (gguf_values(path, f"{name}.{part}")[[0, 1, 3]] for part in ("in_sum2", "counts"))
    row = by_name(run_json("stats", path))[name]
    assert_figures(row, sums / counts)
    assert (row["experts"], row["experts_reached"], row["total"]) == (4, 3, pytest.approx((sums / counts).sum()))
    assert "3 of 4 experts reached" in run("stats", path).stdout
    assert run_json("stats", path, "--tensors", "*.1.*.counts")["tensors"][0]["max"] == 500

    new, old = (by_name(run_json("stats", synthetic / each)) for each in ("imatrix.gguf", "imatrix.dat"))
    assert {key: row["rms"] for key, row in old.items()} == pytest.approx({key: row["rms"] for key, row in new.items()})


@pytest.mark.parametrize("damage", ["cut", "packed", "shard", "imatrix"])
def test_what_cannot_be_read_is_no_pass(tiny, tmp_path, synthetic, damage):
    path = tmp_path / "m"
    if damage == "packed":
        save_file({"a.qweight": np.ones((4, 4), np.int32), "b": np.ones(2, np.float32)}, path)
    elif damage == "shard":
        shards = sorted((synthetic / "split").iterdir())
        for shard in shards[:-1]:
            (path := tmp_path / shard.name).symlink_to(shard)
    else:
        path.write_bytes((tiny if damage == "cut" else synthetic / "imatrix.gguf").read_bytes()[:-100])
    printed = run_json("stats", path, status=2)
    assert not printed["complete"] and printed["not_read"]
    assert all((row["rms"] is None) == bool(row["error"]) for row in printed["tensors"])
    assert any(row["rms"] for row in printed["tensors"])
    assert printed["not_read"][0] in run("stats", path, "--format", "csv", status=2).stderr
    with ggufscope.open(path) as model:
        assert not model.stats().complete
        for row in filter(lambda row: row["error"], printed["tensors"]):
            with pytest.raises(ggufscope.Error):
                model.stats(row["name"])


def test_a_server_that_fails_leaves_the_rest_unread(hub, synthetic):
    hub.add("o/r", synthetic / "m-BF16.gguf")
    with ggufscope.open("o/r") as model:
        hub.faults["503"] = 10_000
        found = model.stats()
    assert not found.complete and len(found) == len(model.tensors) and found[-1].error


def test_csv_holds_the_json_and_keeps_names_as_text(tmp_path):
    marked = [
        "=1+1",
        "+a",
        "-a",
        "@SUM(1)",
        " =a",
        "1-2",
        "3.50",
        "1e5",
        "MAR1",
        "sept.2",
        "1:30 pm",
        "TRUE",
        "'a",
        "#N/A",
    ]
    kept = ["0.weight", "decoder.1", "direction.1", 'a,"b"']
    written = {name: f"'{name}" for name in marked} | {name: name for name in kept}
    written |= {"a;=b": "a;'=b", "\t=x\r\n": r"\t=x\r\n"}
    write_safetensors(path := tmp_path / "m", dict.fromkeys(written, ("F32", [1], np.float32(-0.1).tobytes())))
    run("stats", path, "--format", "csv", "--out", tmp_path / "s.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "s.csv").read_text())))
    assert [row["name"] for row in rows] == list(written.values())
    assert rows[0]["role"] == "'=1+1"
    expected = run_json("stats", path)["tensors"][0]
    assert list(rows[0]) == list(expected)
    assert all(json.loads(rows[0][name]) == expected[name] for name in ("shape", "min", "rms", "zeros"))
    assert "never writes" in run("stats", path, "--out", path, status=2).stderr
