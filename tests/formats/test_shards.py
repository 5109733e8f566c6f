import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import ggufscope
from tests.support.command import run, run_json
from tests.support.gguf_bytes import write
from tests.support.reference import assert_same_bits
from tests.support.tiny_models import tiny_llama, write_shards

INDEX = "model.safetensors.index.json"
NUMBERED = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]


def write_checkpoint(folder, names):
    for i, name in enumerate(names):
        save_file({f"t{i}": np.full(2, i, np.float32)}, folder / name)
    (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": {f"t{i}": n for i, n in enumerate(names)}}))


def codes(model):
    return [finding.code for finding in model.findings]


def test_a_split_equals_the_unsplit_file(samples):
    with ggufscope.open(samples.gguf("Q4_K_M")) as whole:
        for entry in [samples.split, *samples.split.iterdir()]:
            with ggufscope.open(entry) as split:
                assert {k: v for k, v in split.metadata.items() if not k.startswith("split.")} == dict(whole.metadata)
                assert (list(split.tensors), split.findings) == (list(whole.tensors), [])
        with ggufscope.open(samples.split) as split:
            for name in whole.tensors:
                assert_same_bits(split.values(name), whole.values(name))


def test_the_report_shows_each_shards_own_header(synthetic):
    report = run_json("report", synthetic / "split")
    assert [file["metadata"]["split.no"]["value"] for file in report["files"]] == [0, 1, 2, 3]
    assert [file["tensors"] for file in report["files"]] == [0, 100, 100, 72]
    tensor = next(t for t in report["tensors"] if t["name"] == "blk.29.ffn_norm.weight")
    stored = np.fromfile(synthetic / "split" / tensor["file"], np.float32, 288, offset=tensor["offset"])
    assert stored.tolist() == run_json("values", synthetic / "m-Q4_K_M.gguf", tensor["name"], "--cols", ":")["values"]


@pytest.mark.parametrize("names", [NUMBERED, ["embeddings.safetensors", "layers.safetensors"]])
@pytest.mark.parametrize("entry", [0, 1, INDEX, "."])
def test_a_checkpoint_opens_from_any_of_its_files(tmp_path, names, entry):
    write_checkpoint(tmp_path, names)
    with ggufscope.open(tmp_path / (names[entry] if isinstance(entry, int) else entry)) as model:
        assert {name: model.values(name).tolist() for name in model.tensors} == {"t0": [0, 0], "t1": [1, 1]}
        assert model.findings == []


def test_numbered_safetensors_need_no_index(tmp_path):
    write_checkpoint(tmp_path, NUMBERED)
    (tmp_path / INDEX).unlink()
    with ggufscope.open(tmp_path / NUMBERED[1]) as model:
        assert list(model.tensors) == ["t0", "t1"]


@pytest.mark.parametrize("numbers", [(0, 1, 2), (0, 1)])
def test_shards_may_count_from_zero(tmp_path, numbers):
    names = [f"model-{no:05}-of-00002.safetensors" for no in numbers]
    write_checkpoint(tmp_path, names)
    (tmp_path / INDEX).unlink()
    for name in names:
        with ggufscope.open(tmp_path / name) as model:
            assert (len(model.tensors), model.findings) == (len(numbers), [])


def test_an_index_alone_names_its_missing_shards(tmp_path):
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"a": NUMBERED[0], "b": NUMBERED[1]}}))
    assert ", ".join(NUMBERED) in run_json("report", tmp_path / INDEX)["findings"][0]["message"]
    assert f"2  {NUMBERED[1]}  missing" in run("report", tmp_path / INDEX).stdout


@pytest.mark.parametrize("ending", [" (1).gguf", ".gguf.part"])
def test_a_downloaders_marks_do_not_part_a_shard_from_the_others(tmp_path, ending):
    first, second = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    for entry in (second.rename(tmp_path / (second.stem + ending)), first, tmp_path):
        with ggufscope.open(entry) as model:
            assert (len(model.tensors), model.findings) == (21, [])


def test_an_index_that_disagrees_with_its_shards_is_reported(tmp_path):
    write_checkpoint(tmp_path, NUMBERED)
    save_file({"other": np.zeros(1)}, tmp_path / NUMBERED[1])
    with ggufscope.open(tmp_path) as model:
        assert codes(model) == ["shard-mismatch", "unindexed-tensor"]


@pytest.mark.parametrize("outside", ["../secret.safetensors", "/secret", "C:\\secret", "a/../../secret"])
def test_an_index_cannot_reach_outside_its_folder(tmp_path, outside):
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"t": outside}}))
    with pytest.raises(ggufscope.Error, match="not in its folder"):
        ggufscope.open(tmp_path / INDEX)


def test_missing_and_damaged_shards_are_named(tmp_path):
    first, second, third = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    first.unlink()
    third.write_bytes(b"")
    with ggufscope.open(second) as model:
        assert codes(model) == ["missing-shard", "damaged-shard"]
        assert first.name in model.findings[0].message
        assert f"{third.name} is empty" in model.findings[1].message
        assert len(model.tensors) == 7
        assert [header and header["split.no"] for header in model.files.values()] == [None, 1, None]


def test_shards_in_the_wrong_order_are_reported(tmp_path):
    first, second, third = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)
    second.write_bytes(third.read_bytes())
    with ggufscope.open(first) as model:
        assert "shard-mismatch" in codes(model)


def test_a_renamed_shard_says_that_it_is_one(tmp_path):
    write_shards(tmp_path / "m-00001-of-00003.gguf", 3)[1].rename(tmp_path / "blob")
    with ggufscope.open(tmp_path / "blob") as model:
        assert "shard 2 of 3" in model.findings[0].message


def test_a_whole_file_with_a_shards_name_is_whole(tmp_path):
    write(tmp_path / "m-00001-of-00003.gguf", *tiny_llama())
    with ggufscope.open(tmp_path / "m-00001-of-00003.gguf") as model:
        assert model.findings == []


def test_shards_are_found_in_any_letter_case(tmp_path):
    first, second = write_shards(tmp_path / "m-00001-of-00002.gguf", 2)
    second.rename(tmp_path / second.name.upper())
    for entry in (first, tmp_path / second.name.upper(), tmp_path):
        with ggufscope.open(entry) as model:
            assert (len(model.tensors), model.findings) == (21, [])


def test_the_hub_caches_links_lead_to_their_siblings(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshots").mkdir()
    write_checkpoint(blobs, NUMBERED)
    for i, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(f"../blobs/{file.rename(blobs / f'{i:064x}').name}")
    for entry in (tmp_path, snapshot, snapshot / NUMBERED[0]):
        with ggufscope.open(entry) as model:
            assert list(model.tensors) == ["t0", "t1"]


def test_a_folder_with_several_models_lists_them(tmp_path, tiny):
    write_shards(tmp_path / "big-Q8_0-00001-of-00002.gguf", 2)
    (tmp_path / "sha256-abc").write_bytes(tiny.read_bytes())
    (tmp_path / "notes").write_text("not a model")
    message = run("report", tmp_path, status=2).stderr.splitlines()
    assert "holds 3 models" in message[0]
    assert [line.split()[-1] for line in message[1:]] == ["big-Q8_0-00001-of-00002.gguf", "sha256-abc", "tiny.gguf"]
    assert message[1].split()[0] == "Q8_0"
