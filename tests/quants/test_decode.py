import struct

import ml_dtypes
import numpy as np
import pytest

import ggufscope
from ggufscope.quants.registry import DECLARED
from tests.support import ggml
from tests.support.gguf_bytes import Tensor, write
from tests.support.reference import assert_same_bits, gguf_values, stored
from tests.support.synthetic_files import GGUF_DECODES
from tests.support.tiny_models import write_safetensors

NO_C_DECODER = {"Q8_1", "F32", "F64", "I8", "I16", "I32", "I64"}
C_DECODED = [name for name, kind in DECLARED.items() if kind.id is not None and name not in NO_C_DECODER]


def random_blocks(name, count):
    return np.random.default_rng(list(name.encode())).integers(0, 256, (count, DECLARED[name].block_bytes), np.uint8)


def test_ids_and_block_sizes_are_ggmls(llama_cpp):
    theirs = {name: (i, ggml.traits(i).block_size, ggml.traits(i).block_bytes) for name, i in ggml.types().items()}
    ours = {name: (kind.id, kind.weights, kind.block_bytes) for name, kind in DECLARED.items() if kind.id is not None}
    assert ours == theirs
    assert set(C_DECODED) == {*ggml.decodable_types(), "Q8_K"}


@pytest.mark.parametrize("name", C_DECODED)
def test_random_bytes_decode_as_in_ggml(llama_cpp, name):
    raw = random_blocks(name, 300_000 // DECLARED[name].weights)  # more than one chunk
    assert_same_bits(ggufscope.decode(raw.tobytes(), name), ggml.dequantize(raw, DECLARED[name].id).reshape(-1))


@pytest.mark.parametrize("kind", GGUF_DECODES, ids=lambda kind: kind.name)
def test_a_matrix_of_each_type_decodes_as_in_gguf(synthetic, kind):
    with ggufscope.open(path := synthetic / "all-types.gguf") as model:
        assert_same_bits(model.values(kind.name), gguf_values(path, kind.name))


def test_real_blocks_of_every_type_decode_as_in_ggml(real):
    expected = np.load(real / "all-types.npz")
    assert len(expected) >= 26
    with ggufscope.open(real / "all-types.gguf") as model:
        for name, values in expected.items():
            assert_same_bits(model.values(name), values)
            assert_same_bits(ggufscope.decode(stored(real / "all-types.gguf", name).data, name), values.reshape(-1))


@pytest.mark.parametrize("name", [name for name, kind in DECLARED.items() if kind.is_recent])
def test_a_file_with_a_recent_type_decodes_as_in_ggml_and_gets_a_note(llama_cpp, tmp_path, name):
    type_id = ggml.types()[name]
    raw = ggml.quantize(np.random.default_rng(0).standard_t(3, (8, 128)), type_id)
    write(tmp_path / "m.gguf", {}, [Tensor("t", (128, 8), type_id, raw.tobytes())])
    with ggufscope.open(tmp_path / "m.gguf") as model:
        assert_same_bits(model.values("t"), ggml.dequantize(raw, type_id))
        assert [(found.severity, found.code) for found in model.findings] == [("info", "newer-type")]


def test_fp8_of_a_checkpoint_gets_no_note_about_llama_cpp(tmp_path):
    write_safetensors(tmp_path / "m.safetensors", {"t": ("F8_E4M3", [2, 2], bytes(4))})
    with ggufscope.open(tmp_path / "m.safetensors") as model:
        assert model.findings == []


def test_q8_1_which_ggml_cannot_decode_is_scale_times_code():
    raw = random_blocks("Q8_1", 500)
    with np.errstate(invalid="ignore"):
        expected = raw[:, :2].copy().view("<f2").astype(np.float32) * raw[:, 4:].view(np.int8)
    assert_same_bits(ggufscope.decode(raw, "Q8_1"), expected.reshape(-1))


@pytest.mark.parametrize(
    ("name", "code", "dtype"),
    [
        ("F32", "f", "f4"),
        ("F64", "d", "f8"),
        ("I8", "b", "i1"),
        ("I16", "h", "i2"),
        ("I32", "i", "i4"),
        ("I64", "q", "i8"),
    ],
)
def test_plain_numbers_keep_their_dtype(name, code, dtype):
    raw = random_blocks(name, 1000).tobytes()
    assert_same_bits(ggufscope.decode(raw, name), np.array(struct.unpack(f"<1000{code}", raw), dtype))


@pytest.mark.parametrize(
    ("name", "dtype", "bits"),
    [
        ("F8_E4M3", ml_dtypes.float8_e4m3fn, 8),
        ("F8_E5M2", ml_dtypes.float8_e5m2, 8),
        ("F8_E4M3FNUZ", ml_dtypes.float8_e4m3fnuz, 8),
        ("F8_E5M2FNUZ", ml_dtypes.float8_e5m2fnuz, 8),
        ("F8_E8M0", ml_dtypes.float8_e8m0fnu, 8),
        ("F6_E2M3", ml_dtypes.float6_e2m3fn, 6),
        ("F6_E3M2", ml_dtypes.float6_e3m2fn, 6),
        ("F4", ml_dtypes.float4_e2m1fn, 4),
    ],
)
def test_every_code_of_the_small_floats_equals_ml_dtypes(name, dtype, bits):
    codes = range(2**bits)
    packed = sum(code << bits * code for code in codes).to_bytes(len(codes) * bits // 8, "little")
    assert_same_bits(ggufscope.decode(packed, name), np.array(codes, np.uint8).view(dtype).astype(np.float32))


def test_decode_takes_any_letter_case_and_no_bytes():
    assert ggufscope.decode(b"", "q4_K").shape == (0,)


@pytest.mark.parametrize(
    ("raw", "name", "cause"), [(bytes(145), "Q4_K", "144 bytes"), (b"", "Q9", "no decoder for type Q9")]
)
def test_decode_names_what_is_wrong(raw, name, cause):
    with pytest.raises(ggufscope.Error, match=cause):
        ggufscope.decode(raw, name)
