"""What a scan says about planted faults, and about the oddities of healthy models."""

import asyncio

import gguf
import ml_dtypes
import numpy as np
import pytest

from ggufscope.quants.registry import DECLARED
from tests.checks.scanning import examination_of, scan
from tests.support import ggml
from tests.support.gguf_bytes import BOOL, STR, U32, Tensor, write
from tests.support.synthetic_files import GGUF_DECODES
from tests.support.tiny_models import TURN_END, TURN_START, VOCAB, WIDTH, named, tiny_llama, write_safetensors

LLAMA = {"general.architecture": (STR, "llama")}


def scanned(path, budget=None):
    async def work():
        examination = await examination_of(path)
        await scan(examination, budget=budget)
        return examination.stages["weights"]

    return asyncio.run(work())


def verdicts(findings):
    return [(finding.severity, finding.code) for finding in findings]


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.02, shape).astype(np.float32)


def checkpoint(folder, tensors):
    names = {"float32": "F32", "int64": "I64", "bool": "BOOL"}
    stored = {name: (names[each.dtype.name], list(each.shape), each.tobytes()) for name, each in tensors.items()}
    write_safetensors(folder / "m.safetensors", stored)
    return folder / "m.safetensors"


def with_rows(folder, name, rows, factor, keys=None, tied=False):
    metadata, tensors = tiny_llama()
    metadata, tensors = metadata | (keys or {}), tensors[:-1] if tied else tensors
    values = np.frombuffer(named(tensors, name).data, "<f2").reshape(VOCAB, WIDTH).copy()
    values[rows] *= factor
    named(tensors, name).data = values.tobytes()
    write(folder / "m.gguf", metadata, tensors)
    return folder / "m.gguf"


def test_a_bad_block_of_any_type_is_located_to_expert_row_and_block(has_llama_cpp, tmp_path):
    decode = ggml.dequantize if has_llama_cpp else gguf.dequantize
    for name, type_id in ggml.decodable_types().items() if has_llama_cpp else ((k.name, k) for k in GGUF_DECODES):
        block_size, block_bytes = DECLARED[name].weights, DECLARED[name].block_bytes
        raw = np.random.default_rng(0).integers(1, 32, (12, 512 // block_size * block_bytes), np.uint8)
        raw[9].reshape(-1, block_bytes)[1] = 0xFF
        with np.errstate(all="ignore"):
            bad = np.argwhere(~np.isfinite(decode(raw, type_id)))
        write(tmp_path / "m.gguf", LLAMA, [Tensor("blk.0.ffn_up_exps.weight", (512, 4, 3), type_id, raw.tobytes())])
        found = scanned(tmp_path / "m.gguf")
        assert [each.at for each in found] == bad[:1].tolist(), name
        if found:
            assert "expert 2, row 1," in found[0].message
            assert block_size == 1 or f"block {9 * 512 // block_size + 1} " in found[0].message


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("F64", np.float64),
        ("F32", np.float32),
        ("C64", np.complex64),
        ("BF16", ml_dtypes.bfloat16),
        ("F8_E4M3", ml_dtypes.float8_e4m3fn),
        ("F8_E5M2FNUZ", ml_dtypes.float8_e5m2fnuz),
    ],
)
def test_nan_is_located_past_the_first_read_of_a_checkpoint(tmp_path, name, dtype):
    values = np.ones((2200, 1000), dtype)
    values[2150, 7] = np.nan
    write_safetensors(tmp_path / "m.safetensors", {"w": (name, [2200, 1000], values.tobytes())})
    (found,) = scanned(tmp_path / "m.safetensors")
    assert (found.severity, found.at) == ("error", [2150, 7])


@pytest.mark.parametrize("name", ["output_norm.weight", "rope_freqs.weight"])
def test_a_vector_that_no_design_leaves_at_zero(tmp_path, name):
    write(tmp_path / "m.gguf", {"general.architecture": (STR, "gemma")}, [Tensor(name, (64,), 0, bytes(256))])
    assert verdicts(scanned(tmp_path / "m.gguf")) == [("warning", "zero-tensor")]


def test_a_tensor_quantized_from_zeros_is_a_zero_tensor_in_any_type(llama_cpp, tmp_path):
    for name in ("Q4_0", "Q5_0", "Q4_K", "Q6_K", "IQ4_NL", "MXFP4", "TQ2_0", "BF16"):
        raw = ggml.quantize(np.zeros((64, 512)), type_id := ggml.types()[name])
        write(tmp_path / "m.gguf", LLAMA, [Tensor("blk.0.ffn_up.weight", (512, 64), type_id, raw.tobytes())])
        assert verdicts(scanned(tmp_path / "m.gguf")) == [("warning", "zero-tensor")], name


@pytest.mark.parametrize(
    ("first", "skip", "size", "last"),
    [
        ("blk.0.ffn_up.weight", 5000, 8192, "blk.0.ffn_up.weight"),
        ("blk.0.ffn_up.weight", 100_001, 250_000, "blk.1.attn_q.weight"),
        ("token_embd.weight", 700, 20_000, "token_embd.weight"),
    ],
)
def test_a_gap_in_a_download_is_one_stretch_with_its_ends(tmp_path, first, skip, size, last):
    path = tmp_path / "m.gguf"
    start = write(path, *tiny_llama())[first] + skip
    data = bytearray(path.read_bytes())
    data[start - 1 : start + size + 1] = b"\1" + bytes(size) + b"\1"
    path.write_bytes(data)
    (found,) = [each for each in scanned(path) if each.code == "zero-stretch"]
    assert (found.severity, found.tensor) == ("warning", first)
    assert f"from byte {start:,} to {start + size:,}" in found.message
    assert last in found.message


def test_a_zeroed_expert_is_named(tmp_path):
    values = normal(16, 32, 64)
    values[5] = 0
    (found,) = scanned(checkpoint(tmp_path, {"layers.0.experts.up.weight": values}))
    assert (found.severity, found.at) == ("warning", [160, 0])
    assert "(expert 5)" in found.message


def test_what_is_usual_in_healthy_models_raises_no_alarm(tmp_path):
    dead, padded, embedding = normal(512, 256), normal(512, 256), normal(400, 256)
    dead[10:30], padded[480:], embedding[300:] = 0, 0, 0
    tensors = {
        "model.embed_tokens.weight": embedding,
        "model.layers.0.input_layernorm.weight": np.zeros(256, np.float32),
        "model.layers.0.q_proj.bias": np.zeros(256, np.float32),
        "model.layers.0.q_proj.lora_B.weight": np.zeros((256, 16), np.float32),
        "model.layers.0.attn.bias": np.tril(np.ones((1, 1, 64, 2048), np.float32)),
        "causal_mask": np.triu(np.full((64, 64), -np.inf, np.float32), 1),
        "position_ids": np.zeros((2, 4096), np.int64),
        "identity.weight": np.eye(8, 20_000, dtype=np.float32),
        "dead.weight": dead,
        "padded.weight": padded,
        "empty": np.zeros((0, 4), np.float32),
    }
    tensors |= {f"model.layers.{i}.mlp.up.weight": normal(32, 32) * k for i, k in enumerate([0.01, 1, 2, 0.5, 100])}
    found = scanned(checkpoint(tmp_path, tensors))
    assert {each.severity for each in found} == {"info"}
    assert {each.code for each in found} == {"unused-tensors", "infinite-bound", "zero-token-rows", "outlying-layer"}


@pytest.mark.parametrize("factor", [50, 0.02])
def test_a_middle_layer_far_from_its_peers_is_a_warning(tmp_path, factor):
    tensors = {f"layers.{i}.mlp.up.weight": normal(200, 200) * (factor if i == 2 else 1) for i in range(5)}
    (found,) = scanned(checkpoint(tmp_path, tensors))
    assert (found.severity, found.tensor) == ("warning", "layers.2.mlp.up.weight")
    assert f"50 times {'larger' if factor > 1 else 'smaller'}" in found.message


@pytest.mark.parametrize(
    ("name", "rows", "factor", "severity", "token", "text"),
    [
        ("token_embd.weight", [0, TURN_END], 0, "warning", TURN_END, "<|im_end|>"),
        ("token_embd.weight", slice(260, 290), 0, "warning", 260, '260 ("a")'),
        ("token_embd.weight", slice(3, 100), 0, "info", 3, "<0x00>"),
        ("output.weight", [261], 40, "warning", 261, '261 ("b")'),
    ],
)
def test_odd_rows_are_named_by_their_tokens(tmp_path, name, rows, factor, severity, token, text):
    (found,) = scanned(with_rows(tmp_path, name, rows, factor))
    assert (found.severity, found.tensor, found.token, found.at) == (severity, name, token, [token, 0])
    assert text in found.message


def test_many_faults_are_summarised(tmp_path):
    found = scanned(checkpoint(tmp_path, {f"w{i}": np.full(4, np.nan, np.float32) for i in range(100)}))
    assert len(found) == 9
    assert "92 more findings" in found[-1].message


def test_what_could_not_be_read_is_said(cases):
    for file, name in [("truncated.gguf", "blk.1.ffn_up.weight"), ("fork_tensor_type.gguf", "blk.0.ffn_up.weight")]:
        (found,) = scanned(cases / file)
        assert found.code == "values-not-read"
        assert name in found.message


def test_a_sample_reaches_every_expert(tmp_path):
    values = normal(8, 512, 256)
    values[:, :, 0] = np.nan
    found = scanned(checkpoint(tmp_path, {"layers.0.experts.weight": values}), budget=400_000)
    assert verdicts(found) == [("error", "non-finite-values"), ("info", "values-sampled")]
    assert "Experts 0–7 are affected" in found[0].message


@pytest.mark.parametrize(("zeroed", "alarmed"), [(slice(480, 512), False), (slice(0, 400), True)])
def test_a_sample_tells_padding_from_a_gap(tmp_path, zeroed, alarmed):
    values = normal(8, 512, 256)
    values[:, zeroed] = 0
    found = scanned(checkpoint(tmp_path, {"layers.0.experts.weight": values}), budget=3_000_000)
    assert (("warning", "zero-stretch") in verdicts(found)) == alarmed


@pytest.mark.parametrize(
    ("name", "shape"),
    [("bert.embeddings.position_embeddings.weight", (64, 32)), ("model.layers.0.mlp.up_proj.weight_scale_inv", (1,))],
)
def test_zeroed_positions_and_scales_are_a_warning(tmp_path, name, shape):
    found = scanned(checkpoint(tmp_path, {name: np.zeros(shape, np.float32), "w": normal(64, 64)}))
    assert verdicts(found) == [("warning", "zero-tensor")]


@pytest.mark.parametrize(("name", "severity"), [("token_embd.weight", "warning"), ("output.weight", "info")])
def test_a_zero_row_for_the_added_bos_matters_only_in_the_embedding(tmp_path, name, severity):
    assert verdicts(scanned(with_rows(tmp_path, name, [1], 0))) == [(severity, "zero-token-rows")]


UNK, BOS, EOS = 0, 1, 2


@pytest.mark.parametrize(
    ("matrix", "pad", "eos", "severity"),
    [
        ("tied", TURN_END, TURN_END, "warning"),
        ("output", TURN_END, TURN_END, "warning"),
        ("output", TURN_END, EOS, "warning"),  # it ends a turn without being the EOS
        ("input", TURN_END, TURN_END, "warning"),  # every prompt holds it
        ("input", TURN_START, TURN_END, "warning"),
        ("input", BOS, TURN_END, "warning"),
        ("tied", BOS, TURN_END, "warning"),
        ("output", BOS, TURN_END, "info"),
        ("input", EOS, EOS, "info"),  # as torch's padding_idx leaves it, and no prompt holds it
        ("tied", EOS, EOS, "info"),  # replies end with another token
        ("tied", UNK, TURN_END, "info"),
        ("input", UNK, TURN_END, "info"),
    ],
)
def test_a_zero_row_of_the_padding_token_is_judged_by_what_else_it_does(tmp_path, matrix, pad, eos, severity):
    keys = {"tokenizer.ggml.padding_token_id": (U32, pad), "tokenizer.ggml.eos_token_id": (U32, eos)}
    name = "output.weight" if matrix == "output" else "token_embd.weight"
    (found,) = scanned(with_rows(tmp_path, name, [pad], 0, keys, tied=matrix == "tied"))
    assert (found.severity, found.token) == (severity, pad)
    assert ("never end" in found.message) == (pad == TURN_END and matrix != "input")


@pytest.mark.parametrize(
    ("template", "row", "tied", "severity"),
    [
        ("", EOS, True, "warning"),
        ("", EOS, False, "info"),
        ("", BOS, False, "info"),
        ("<|im_end|>{{ 1 / 0 }}", TURN_END, False, "warning"),
    ],
)
def test_zero_rows_are_judged_without_a_template_that_renders(tmp_path, template, row, tied, severity):
    keys = {
        "tokenizer.ggml.padding_token_id": (U32, row),
        "tokenizer.ggml.add_bos_token": (BOOL, False),
        "tokenizer.chat_template": (STR, template),
    }
    found = scanned(with_rows(tmp_path, "token_embd.weight", [row], 0, keys, tied))
    assert verdicts(found) == [(severity, "zero-token-rows")]
