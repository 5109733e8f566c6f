import asyncio
import math
import struct
import subprocess
import sys

import numpy as np
import pytest

import ggufscope
from ggufscope.tokenizer.llama_cpp.metadata import decoded
from tests.support import reference
from tests.support.gguf_bytes import ARR, BOOL, F32, F64, I8, I16, I32, I64, STR, U8, U16, U32, U64, Tensor, write
from tests.support.inner import model_of
from tests.support.reference import assert_same_bits, gguf_values, plain_reader
from tests.support.tiny_models import tiny_llama, weights
from tests.support.vocabularies import PUBLIC_VOCABULARIES

REAL = [
    "smol-BF16.gguf", "smol-Q8_0.gguf", "smol-Q4_K_M.gguf", "smol-IQ3_M.gguf", "smol-imatrix.gguf",
    "smol-control-vector.gguf", "all-types.gguf", "large-sparse.gguf",
]  # fmt: skip


def assert_equal_to_gguf_reader(path):
    theirs = plain_reader(path)
    fields = {key: field for key, field in theirs.fields.items() if not key.startswith("GGUF.")}
    with ggufscope.open(path) as model:
        assert list(model.metadata.items()) == [(key, field.contents()) for key, field in fields.items()]
        types = [[value.type, value.item_type] for value in model_of(path).metadata.values()]
        assert [[name for name in pair if name] for pair in types] == [
            [kind.name.lower() for kind in field.types] for field in fields.values()
        ]
        assert [(t.name, t.type, t.shape, t.offset, t.bytes) for t in model.tensors.values()] == [
            (t.name, t.tensor_type.name, tuple(t.shape[::-1].tolist()), t.data_offset, t.n_bytes)
            for t in theirs.tensors
        ]
        assert model.findings == []


@pytest.mark.parametrize("name", REAL)
def test_real_files_read_as_gguf_reader_reads_them(real, name):
    assert_equal_to_gguf_reader(real / name)


@pytest.mark.parametrize("name", ["m-BF16.gguf", "m-Q4_K_M.gguf", "imatrix.gguf", "all-types.gguf"])
def test_synthetic_files_read_as_gguf_reader_reads_them(synthetic, name):
    assert_equal_to_gguf_reader(synthetic / name)


if PUBLIC_VOCABULARIES:

    @pytest.mark.parametrize("path", PUBLIC_VOCABULARIES, ids=lambda path: path.stem)
    def test_llama_cpps_vocabularies_read_as_gguf_reader_reads_them(path):
        assert_equal_to_gguf_reader(path)


EVERY_KIND = {
    "u8": (U8, 255), "i8": (I8, -128), "u16": (U16, 65534), "i16": (I16, -2), "u32": (U32, 2**32 - 2),
    "i32": (I32, -3), "u64": (U64, 2**64 - 1), "i64": (I64, -(2**63) + 1), "f32": (F32, 0.5), "f64": (F64, 0.1),
    "bool": (BOOL, True), "text": (STR, "naïve 模型\r\n"), "empty text": (STR, ""),
    "numbers": (ARR, (U64, [1, 2**53 + 1])), "words": (ARR, (STR, ["a", "", "ü"])), "no words": (ARR, (STR, [])),
    "no numbers": (ARR, (F32, [])), "flags": (ARR, (BOOL, [True, False])),
}  # fmt: skip


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_value_type_in_every_version_and_byte_order(tmp_path, version, order):
    matrix = np.arange(6, dtype=f"{order}f4").reshape(2, 3)
    nested = {"nested": (ARR, (ARR, [(I16, [1, -2]), (STR, ["x"]), (ARR, [(U8, [])])]))}
    write(tmp_path / "m", EVERY_KIND | nested, [Tensor("t", (3, 2), 0, matrix.tobytes())], version=version, order=order)
    with ggufscope.open(tmp_path / "m") as model:
        expected = {key: content[1] if kind == ARR else content for key, (kind, content) in EVERY_KIND.items()}
        assert dict(model.metadata) == expected | {"nested": [[1, -2], ["x"], [[]]]}
        assert model.values("t").tolist() == matrix.tolist()


def test_invalid_utf8_shows_its_bytes_and_nan_survives(tmp_path):
    metadata = {b"k\xff": (STR, b"a\xc3("), "tokens": (ARR, (STR, [b"\xe2\x82", b"ok"])), "nan": (F32, math.nan)}
    write(tmp_path / "m", metadata, [Tensor(b"t\xfe", (1,), 0, bytes(4))])
    with ggufscope.open(tmp_path / "m") as model:
        assert (model.metadata["k\\xff"], model.metadata["tokens"]) == ("a\\xc3(", ["\\xe2\\x82", "ok"])
        assert math.isnan(model.metadata["nan"])
        assert list(model.tensors) == ["t\\xfe"]


@pytest.mark.parametrize(("alignment", "codes"), [(1, []), (8, []), (4096, []), (24, ["bad-alignment"])])
def test_any_alignment(tmp_path, alignment, codes):
    tensors = [Tensor(f"t{i}", (3,), 24, bytes([i, 2, 3])) for i in range(3)]
    write(tmp_path / "m", {"general.alignment": (U32, alignment)}, tensors, alignment=alignment)
    with ggufscope.open(tmp_path / "m") as model:
        assert model.values("t2").tolist() == [2, 2, 3]
        assert [finding.code for finding in model.findings] == codes


def test_odd_shapes(tmp_path):
    five = np.arange(48, dtype=np.float32).reshape(2, 1, 3, 2, 4)
    tensors = [
        Tensor("five", five.shape[::-1], 0, five.tobytes()),
        Tensor("empty", (32, 0), 8, b""),
        Tensor("scalar", (), 0, struct.pack("<f", 2.5)),
    ]
    write(tmp_path / "m", {}, tensors)
    with ggufscope.open(tmp_path / "m") as model:
        assert_same_bits(model.values("five"), five)
        assert model.values("empty").shape == (0, 32)
        assert model.values("scalar").tolist() == 2.5
        assert [finding.code for finding in model.findings] == ["too-many-dimensions"]


def test_a_file_with_nothing_in_it_and_no_padding(tmp_path):
    (tmp_path / "m").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 0))
    with ggufscope.open(tmp_path / "m") as model:
        assert (dict(model.metadata), dict(model.tensors), model.findings) == ({}, {}, [])


@pytest.mark.parametrize(
    ("type_id", "name", "code"),
    [
        (4, "Q4_2", "retired-type"),
        (139, "IQ4_K", "fork-type"),
        (36, "I2_S", "fork-type"),
        (77, "type 77", "unknown-type"),
    ],
)
def test_a_foreign_type_is_named_and_blocks_nothing_else(tmp_path, type_id, name, code):
    after = weights("after", (32, 2), 0)
    write(tmp_path / "m", {}, [Tensor("odd", (256, 1), type_id, bytes(96)), after])
    with ggufscope.open(tmp_path / "m") as model:
        assert (model.tensors["odd"].type, model.tensors["odd"].bytes) == (name, 96)
        assert model.values("after").tobytes() == after.data
        assert [finding.code for finding in model.findings] == [code]
        with pytest.raises(ggufscope.Error, match=name):
            model.values("odd")


def test_a_file_swapped_by_ggufs_own_tool_gives_the_same_values(synthetic, tmp_path):

    names = ["F16", "BF16", "Q4_0", "Q8_0", "Q4_K", "Q6_K", "MXFP4", "NVFP4"]
    tensors = [reference.stored(synthetic / "all-types.gguf", name) for name in names]
    write(tmp_path / "m", {}, [Tensor(t.name, tuple(t.shape), t.tensor_type, t.data.tobytes()) for t in tensors])
    command = [sys.executable, "-m", "gguf.scripts.gguf_convert_endian", tmp_path / "m", "big"]
    subprocess.run(command, input="YES\n", text=True, check=True, capture_output=True)
    with ggufscope.open(tmp_path / "m") as model:
        assert [finding.code for finding in model.findings] == ["big-endian"]
        for name in names:
            assert_same_bits(model.values(name), gguf_values(synthetic / "all-types.gguf", name))


def test_repeated_names_are_all_kept(tmp_path):
    tensors = [Tensor("t", (1,), 24, bytes([i])) for i in range(3)]
    write(tmp_path / "m", [("k", (U8, 1)), ("k", (U8, 2))], tensors)
    with ggufscope.open(tmp_path / "m") as model:
        assert dict(model.metadata) == {"k": 1, "k#2": 2}
        assert [model.values(name).item() for name in ("t", "t#2", "t#3")] == [0, 1, 2]
        assert {finding.code for finding in model.findings} == {"duplicate-key", "duplicate-tensor"}


def test_tensors_that_share_bytes_are_reported(tmp_path):
    write(tmp_path / "m", {}, [weights("a", (32,), 0), weights("b", (32,), 0)])
    data = (tmp_path / "m").read_bytes()
    (tmp_path / "m").write_bytes(data.replace(struct.pack("<IQ", 0, 128), struct.pack("<IQ", 0, 64), 1)[:-64])
    with ggufscope.open(tmp_path / "m") as model:
        assert [(finding.code, finding.tensor) for finding in model.findings] == [("tensors-overlap", "b")]


def test_a_header_that_breaks_off_keeps_what_came_before(tiny):
    data = tiny.read_bytes()
    tiny.write_bytes(data[: data.index(b"blk.1.attn_norm")])
    with ggufscope.open(tiny) as model:
        assert list(model.metadata) == list(tiny_llama()[0])
        assert len(model.tensors) == 10
        assert model.tensors["token_embd.weight"].offset is None
        assert [finding.code for finding in model.findings] == ["header-cut"]
        with pytest.raises(ggufscope.Error, match="breaks off"):
            model.values("token_embd.weight")


def test_a_partial_download_gives_the_rows_that_have_arrived(cases):
    name = "blk.1.ffn_up.weight"
    with ggufscope.open(cases / "truncated.gguf") as model:
        assert_same_bits(model.values(name, rows=slice(0, 3)), gguf_values(cases / "healthy.gguf", name)[:3])
        with pytest.raises(ggufscope.Error, match="holds 3 of the 512 rows"):  # 1,000 bytes, 272 to a row
            model.values(name)


@pytest.mark.parametrize(("architecture", "severity"), [("llama", "error"), ("wan", "info")])
def test_an_image_model_may_pass_ggmls_limits(tmp_path, architecture, severity):
    write(tmp_path / "m", {"general.architecture": (STR, architecture)}, [Tensor("w" * 70, (8, 1, 1, 1, 1), 0, 32)])
    with ggufscope.open(tmp_path / "m") as model:
        found = [(finding.code, finding.severity) for finding in model.findings]
    assert found == [("long-tensor-name", severity), ("too-many-dimensions", severity)]


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize(
    "odd", [b"", b"\0", b"a\0b", b"x" * 256, b"x" * 600_000, b"\xff\xc3", b"\3" + bytes(7) + b"abc"], ids=len
)
def test_odd_strings_among_thousands_are_read_as_written(tmp_path, version, odd):
    strings = [b"t%d" % i for i in range(9000)]
    for at in (0, 1500, 1501, 7000, 8999):
        strings[at] = odd
    write(tmp_path / "m", {"many": (ARR, (STR, strings)), "after": (STR, "end")}, version=version)
    model = model_of(tmp_path / "m")
    stored = model.metadata["many"].content
    assert (stored.raw(), model.get("after")) == (strings, "end")
    assert asyncio.run(decoded(stored, "")) == [each.decode(errors="surrogateescape") for each in strings]
