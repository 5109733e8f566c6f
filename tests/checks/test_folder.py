"""Files beside a checkpoint that loaders take in its place, and files that were joined."""

import json
import shutil

import numpy as np
import pytest
import safetensors

from tests.support.changes import alarms, refusal
from tests.support.command import run_json
from tests.support.tiny_checkpoints import index_of, save, stored, tiny_adapter, tiny_checkpoint
from tests.support.tiny_models import write_safetensors, write_shards

pytestmark = pytest.mark.usefixtures("render_once")

INDEX, WEIGHTS = "model.safetensors.index.json", "model.safetensors"
FIRST, SECOND = (f"model-0000{no}-of-00002.safetensors" for no in (1, 2))
FILES, TENSORS = tiny_checkpoint()
STALE = {INDEX: index_of(TENSORS, 5)}


def found(path, *options, status=0):
    findings = run_json("check", path, *options, status=status)["findings"]
    return {each["code"]: each for each in findings if each["severity"] != "info"}


@pytest.mark.parametrize("entry", [".", FIRST, SECOND, INDEX])
def test_an_index_of_another_model_is_named_from_any_file(tmp_path, entry):
    save(tmp_path, FILES | STALE, TENSORS, shards=2)
    finding = found(tmp_path / entry, status=1)["foreign-index"]
    assert finding["severity"] == "error" and "model-00001-of-00005" in finding["message"]


def test_an_old_index_beside_one_file_stops_only_the_converter(tmp_path):
    save(tmp_path, FILES | STALE, TENSORS)
    assert list(found(tmp_path)) == ["foreign-index"]


@pytest.mark.parametrize("entry", [FIRST, INDEX, WEIGHTS])
@pytest.mark.parametrize("remote", [False, True])
def test_a_file_that_shadows_the_shards_is_named_from_any_file(hub, tmp_path, entry, remote):
    save(folder := tmp_path / "m", FILES, TENSORS, shards=2)
    write_safetensors(folder / WEIGHTS, TENSORS)
    hub.add("o/r", *folder.iterdir())
    assert list(found(f"o/r/{entry}" if remote else folder / entry)) == ["shadowed-shards"]


@pytest.mark.parametrize("entry", [FIRST, INDEX])
@pytest.mark.parametrize("stray", ["model-00003-of-00005.safetensors", "model-old.safetensors"])
def test_weights_that_were_left_behind_are_named(tmp_path, entry, stray):
    save(tmp_path, FILES, TENSORS, shards=2)
    write_safetensors(tmp_path / stray, TENSORS)
    findings = found(tmp_path / entry)
    assert list(findings) == ["stray-file"] and stray in findings["stray-file"]["message"]


def test_shards_that_the_index_passes_over_are_not_what_is_loaded(tmp_path):
    save(tmp_path, FILES, TENSORS, shards=2)
    save(tmp_path, FILES, TENSORS, shards=3)
    assert "transformers loads those instead" in found(tmp_path / FIRST)["stray-file"]["message"]


@pytest.mark.parametrize("shards", [1, 2])
def test_variants_and_further_parts_are_no_strays(tmp_path, shards):
    save(tmp_path, FILES, TENSORS, shards=shards)
    write_safetensors(tmp_path / "model.fp16.safetensors", TENSORS)
    write_safetensors(tmp_path / "model_mtp.safetensors", stored({"mtp.fc.weight": [4, 4]}))
    assert found(tmp_path / (WEIGHTS if shards == 1 else INDEX)) == {}


def test_an_index_may_list_the_one_file(tmp_path):
    save(tmp_path, FILES | {INDEX: {"weight_map": dict.fromkeys(TENSORS, WEIGHTS)}}, TENSORS)
    assert found(tmp_path) == {}


def test_an_adapters_configuration_is_a_fault_only_without_its_weights(tmp_path):
    save(tmp_path, FILES, TENSORS)
    save(tmp_path, *tiny_adapter(), stem="adapter_model")
    assert found(tmp_path / WEIGHTS) == {}
    (tmp_path / "adapter_model.safetensors").unlink()
    assert list(found(tmp_path / WEIGHTS)) == ["stray-adapter"]


def joined(path, pieces):
    path.write_bytes(b"".join(piece.read_bytes() for piece in pieces))
    return path


@pytest.mark.parametrize("order", [1, -1])
def test_shards_of_llama_gguf_split_must_not_be_joined(has_llama_cpp, samples, tmp_path, order):
    pieces = sorted(samples.split.iterdir())[::order]
    path = joined(tmp_path / "m.gguf", pieces[:2])
    (finding,) = alarms(path)
    assert (finding.severity, finding.code) == ("error", "joined-shards")
    assert f"byte {pieces[0].stat().st_size:,}" in finding.message and "--merge" in finding.message
    assert not has_llama_cpp or refusal(path)


def test_a_whole_model_loads_with_another_file_behind_it(has_llama_cpp, tiny, tmp_path):
    path = joined(tmp_path / "m.gguf", [tiny, write_shards(tmp_path / "x-00001-of-00002.gguf", 2)[0]])
    (finding,) = alarms(path)
    assert (finding.severity, finding.code) == ("warning", "trailing-data") and "joined" in finding.message
    assert not has_llama_cpp or not refusal(path)


def test_joined_safetensors_get_one_error(tmp_path):
    save(tmp_path / "shards", FILES, TENSORS, shards=2)
    shutil.copy(tmp_path / "shards" / "config.json", tmp_path)
    path = joined(tmp_path / WEIGHTS, [tmp_path / "shards" / name for name in (FIRST, SECOND)])
    assert list(found(path, status=1)) == ["joined-shards"]
    with pytest.raises(safetensors.SafetensorError):
        safetensors.safe_open(path, "np")


@pytest.mark.parametrize(
    ("dtype", "factor", "tied", "expected"),
    [
        ("F16", 1, True, []),
        ("F32", 1, True, []),
        ("F16", 1.002, True, ["tied-output-differs"]),
        ("F32", 1.1, True, ["tied-output-differs"]),
        ("F16", 1.1, False, []),
    ],
)
def test_one_trained_row_tells_an_output_from_a_copy(tmp_path, dtype, factor, tied, expected):
    _, shape, data = TENSORS["model.embed_tokens.weight"]
    output = np.frombuffer(data, "<f2").reshape(shape).astype("<f2" if dtype == "F16" else "<f4")
    output[299] *= factor
    save(tmp_path, FILES, TENSORS | {"lm_head.weight": (dtype, shape, output.tobytes())})
    (tmp_path / "config.json").write_text(json.dumps(FILES["config.json"] | {"tie_word_embeddings": tied}))
    findings = found(tmp_path, "--deep")
    assert list(findings) == expected and all(each["at"] == [299, 0] for each in findings.values())
