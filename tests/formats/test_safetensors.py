import json
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

import ggufscope
from tests.support.command import run_json
from tests.support.reference import assert_same_bits
from tests.support.tiny_models import write_safetensors

CONFIG = {
    "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 8, "num_attention_heads": 4,
    "num_key_value_heads": 2, "vocab_size": 5, "rope_scaling": {"factor": 8.0}, "name": "模型",
}  # fmt: skip


@pytest.fixture
def checkpoint(tmp_path):
    save_file({"model.embed_tokens.weight": np.ones((5, 8), np.float32)}, tmp_path / "model.safetensors")
    return tmp_path


def test_every_dtype_that_the_library_writes(tmp_path):
    rng = np.random.default_rng(0)
    own = ["f8", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "c8"]
    widened = ["f2", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    tensors = {
        np.dtype(d).name: np.frombuffer(rng.bytes(60 * np.dtype(d).itemsize), d).reshape(3, 4, 5) for d in own + widened
    }
    tensors |= {
        "bool": rng.random((2, 3)) < 0.5,
        "scalar": np.array(2.5, np.float32),
        "empty": np.zeros((0, 3), np.int8),
    }
    save_file(tensors, tmp_path / "m", {"note": "é"})
    with ggufscope.open(tmp_path / "m") as model, np.errstate(invalid="ignore"):
        assert (model.format, dict(model.metadata), model.findings) == ("safetensors", {"note": "é"}, [])
        for name, array in tensors.items():
            assert_same_bits(model.values(name), array.astype(np.float32) if array.dtype in widened else array)


def test_a_whole_checkpoint_equals_the_librarys_reading(samples):
    folder = samples.checkpoint
    with ggufscope.open(folder) as model, safe_open(folder / "model.safetensors", "np") as theirs:
        assert sorted(model.tensors) == sorted(theirs.keys())
        for name in model.tensors:
            assert_same_bits(model.values(name), theirs.get_tensor(name).astype(np.float32))


@pytest.mark.parametrize(
    ("dtype", "small", "bits"), [("F4", ml_dtypes.float4_e2m1fn, 4), ("F6_E3M2", ml_dtypes.float6_e3m2fn, 6)]
)
def test_packed_floats_whose_rows_end_inside_a_byte(tmp_path, dtype, small, bits):
    codes = np.random.default_rng(0).integers(0, 2**bits, (8, 7), np.uint8)
    packed = sum(int(code) << bits * i for i, code in enumerate(codes.flat)).to_bytes(56 * bits // 8, "little")
    write_safetensors(tmp_path / "m", {"t": (dtype, [8, 7], packed)})
    expected = codes.view(small).astype(np.float32)
    with ggufscope.open(tmp_path / "m") as model:
        assert_same_bits(model.values("t"), expected)
        assert_same_bits(model.values("t", slice(1, 6), slice(2, 5)), expected[1:6, 2:5])
        assert_same_bits(model.values("t", slice(3, 4), slice(0, 3)), expected[3:4, 0:3])


@pytest.mark.parametrize(
    ("entry", "code"),
    [
        ('{"dtype":"F32","shape":[3],"data_offsets":[4,8]}', "size-mismatch"),
        ('{"dtype":"Q8_0","shape":[1],"data_offsets":[4,8]}', "unknown-dtype"),
        ('{"dtype":"F32","shape":[-1],"data_offsets":[4,8]}', "bad-tensor-entry"),
        ('{"dtype":"F32","shape":[1.0],"data_offsets":[4,8]}', "bad-tensor-entry"),
        ("7", "bad-tensor-entry"),
        ('{"dtype":"F32","shape":[2],"data_offsets":[0,8]}', "tensors-overlap"),
        ('{"dtype":"F32","shape":[2],"data_offsets":[4,12]}', "truncated"),
        ('{"dtype":"U8","shape":[1],"data_offsets":[4,5]}', "trailing-data"),
        ('{"dtype":"F32",,', "header-damaged"),
        ("9" * 5000, "header-damaged"),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_entry_is_reported_and_the_rest_is_kept(tmp_path, entry, code):
    header = f'{{"good":{{"dtype":"F32","shape":[],"data_offsets":[0,4]}},"bad":{entry}}}'.encode()
    (tmp_path / "m").write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2f", 1.5, 2))
    with ggufscope.open(tmp_path / "m") as model:
        assert [finding.code for finding in model.findings] == [code]
        assert model.values("good") == 1.5


@pytest.mark.parametrize("error", [-9, -1, 1, 8])
def test_a_wrong_header_length_never_shifts_the_values(tmp_path, error):
    header = json.dumps(
        {name: {"dtype": "U8", "shape": [16], "data_offsets": [i * 16, i * 16 + 16]} for i, name in enumerate("ab")}
    )
    (tmp_path / "m").write_bytes(struct.pack("<Q", len(header) + error) + header.encode() + bytes(range(32)))
    with ggufscope.open(tmp_path / "m") as model, pytest.raises(ggufscope.Error, match="breaks off"):
        model.values("a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["config.json", "CONFIG.JSON"])
def test_config_supplies_the_hyperparameters_in_any_form(checkpoint, encoding, name):
    (checkpoint / name).write_text(json.dumps(CONFIG, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    report = run_json("report", checkpoint / "model.safetensors")
    assert report["summary"] == {
        "architecture": "llama", "layers": 2, "hidden": 8, "vocab": 5, "heads": 4, "kv_heads": 2,
        "tied_embeddings": True, "context": None, "experts": None, "experts_used": None,
    }  # fmt: skip
    assert report["metadata"]["config.rope_scaling.factor"] == {"type": "float64", "value": 8.0}
    assert report["metadata"]["config.name"]["value"] == "模型"


@pytest.mark.parametrize("text", ['{"hidden_size": 8,}', "[1]", ""])
def test_a_broken_config_is_a_warning(checkpoint, text):
    (checkpoint / "config.json").write_text(text)
    with ggufscope.open(checkpoint) as model:
        assert [(f.severity, f.code) for f in model.findings] == [("warning", "bad-config")]
        assert len(model.tensors) == 1


@pytest.mark.parametrize(
    ("config", "field", "expected"),
    [
        ({"multi_query": True, "new_decoder_architecture": False, "num_kv_heads": 71}, "kv_heads", 1),
        ({"multi_query": True, "new_decoder_architecture": True, "num_kv_heads": 8}, "kv_heads", 8),
        ({"num_attention_heads": 32, "multi_query_group_num": 2}, "kv_heads", 2),
        ({"n_heads": 32, "attn_config": {"kv_n_heads": 8}}, "kv_heads", 8),
        ({"hidden_size": 8.0}, "hidden", 8),
        ({"hidden_size": "8"}, "hidden", 8),
        ({"text_config": {"tie_word_embeddings": False}}, "tied_embeddings", False),
        ({"architectures": ["LlamaForSequenceClassification"]}, "tied_embeddings", None),
    ],
)
def test_the_summary_knows_other_ways_to_write_a_config(checkpoint, config, field, expected):
    (checkpoint / "config.json").write_text(json.dumps(config))
    with ggufscope.open(checkpoint) as model:
        assert getattr(model.summary, field) == expected


def test_packed_weights_are_labelled(tmp_path):
    save_file({"q_proj.qweight": np.zeros((2, 2), np.int32)}, tmp_path / "m")
    with ggufscope.open(tmp_path / "m") as model:
        assert [(f.severity, f.code) for f in model.findings] == [("info", "packed-weights")]


@pytest.mark.parametrize("length", [100_000_000, 100_000_001])
def test_a_header_is_too_long_when_the_library_says_so(tmp_path, length):
    path = tmp_path / "m.safetensors"
    header = json.dumps({"t": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}).encode()
    path.write_bytes(struct.pack("<Q", length) + header.ljust(length) + b"\7")
    try:
        safe_open(path, "np")
        expected = []
    except SafetensorError:
        expected = [("error", "oversized-header")]
    with ggufscope.open(path) as model:
        assert [(finding.severity, finding.code) for finding in model.findings] == expected
        assert model.values("t").item() == 7
    path.unlink()
