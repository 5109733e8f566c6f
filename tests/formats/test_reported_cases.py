import gzip
import io
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest

import ggufscope
from tests.support.reference import assert_same_bits, gguf_values
from tests.support.reported_cases import CASES

# The cases whose fault lies in the container, so that reading alone finds it.
FOUND_BY_READING = {
    "big_endian", "fork_tensor_type", "truncated", "missing_shard", "duplicate_tensor", "long_tensor_name",
    "partial_block", "removed_tensor_type",
}  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.file)
def test_each_case_opens_or_is_named(cases, case):
    if case.opens:
        with ggufscope.open(cases / case.file) as model:
            assert model.tensors
            severities, said = [f.severity for f in model.findings], " ".join(f.message for f in model.findings)
        if case.make.__name__ not in FOUND_BY_READING:
            assert severities == []
            return
        assert severities == [case.worst]
    else:
        with pytest.raises(ggufscope.Error) as raised:
            ggufscope.open(cases / case.file)
        said = str(raised.value)
    for mention in case.mentions:
        assert mention.lower() in said.replace(case.file, "").lower()


@pytest.mark.parametrize(
    "name",
    [
        "healthy", "alignment_64", "big_endian", "fork_tensor_type", "truncated", "missing_shard-00001-of-00003",
        "duplicate_tensor", "long_tensor_name", "partial_block", "removed_tensor_type",
    ],
)  # fmt: skip
def test_sound_tensors_in_odd_files_have_the_healthy_files_values(cases, name):
    with ggufscope.open(cases / f"{name}.gguf") as model:
        for tensor in ("token_embd.weight", "blk.0.attn_k.weight", "blk.0.ffn_norm.weight"):
            assert_same_bits(model.values(tensor), gguf_values(cases / "healthy.gguf", tensor))


def test_the_safetensors_cases_have_their_values(cases):
    with ggufscope.open(cases / "scalar_and_empty.safetensors") as model:
        assert (model.values("logit_scale").tolist(), model.values("marker").shape) == (2.5, (0,))
    codes = np.array([*range(120), *range(128, 248)], np.uint8)
    with ggufscope.open(cases / "float8.safetensors") as model:
        for name, dtype in (("up.weight", ml_dtypes.float8_e4m3fn), ("down.weight", ml_dtypes.float8_e5m2)):
            assert_same_bits(model.values(name).reshape(-1), codes.view(dtype).astype(np.float32))


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, b"x")
    return buffer.getvalue()


POINTER = "version https://git-lfs.github.com/spec/v1\r\noid sha256:ab\r\nsize 2147483648\r\n"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "empty"),
        (b"GG", "first 2 bytes"),
        (b"GGUF\3\0\0\0\1", "first 9 bytes"),
        (POINTER.encode("utf-8-sig"), "LFS pointer: the model of 2.0 GiB"),
        (POINTER.encode("utf-16"), "LFS pointer"),
        (b"\n<!DOCTYPE HTML><title>Log in</title>", "HTML page"),
        (b"lmgg" + bytes(40), "before GGUF"),
        (zipped("archive/data.pkl"), "PyTorch checkpoint"),
        (zipped("model.gguf"), "zip archive"),
        (pickle.dumps({"weight": 1}, 2), "pickle"),
        (gzip.compress(b"GGUF", mtime=0), "compressed"),
        (b'{\n  "hidden_size": 8}', "JSON file"),
        (b"Entry not found", 'starts: "Entry not found"'),
        (bytes(range(200, 256)), "c8 c9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, named):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(ggufscope.Error, match=named):
        ggufscope.open(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    "name", ["MODEL.GGUF", "model", "sha256-0a1b", "a b%20#?.gguf", "модель 模型.bin", "x.safetensors"]
)
def test_a_model_is_known_by_its_content(tiny, name):
    for entry in (tiny.rename(tiny.with_name(name)), tiny.parent):
        with ggufscope.open(str(entry)) as model:
            assert (model.format, model.tensors["output.weight"].file) == ("gguf", name)
