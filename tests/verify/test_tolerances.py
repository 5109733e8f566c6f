"""What each type may lose, held against ggml's own quantizers."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file

import ggufscope
from ggufscope.verification.tally import rounded
from tests.support import ggml
from tests.support import gguf_bytes as raw

COLS = 512
NEED_IMATRIX = ("IQ2_XXS", "IQ2_XS", "IQ1_S", "IQ1_M")
TYPES = """
    Q8_0 Q6_K Q5_K Q5_1 Q5_0 Q4_K Q4_1 Q4_0 Q3_K Q2_K Q2_0 Q1_0 TQ1_0 TQ2_0 MXFP4 NVFP4
    IQ4_NL IQ4_XS IQ3_S IQ3_XXS IQ2_S IQ2_XS IQ2_XXS IQ1_M IQ1_S
"""


@pytest.fixture(scope="module")
def matrices(real):
    rng, shape = np.random.default_rng(0), (8, COLS)
    smol = load_file(real / "SmolLM2-135M-Instruct" / "model.safetensors")
    found = {name: smol[f"model.layers.{name}_proj.weight"][:8, :COLS] for name in ("2.mlp.down", "0.self_attn.q")}
    found |= {
        "normal": rng.normal(0, 0.05, shape),
        "uniform": rng.uniform(-0.1, 0.1, shape),
        "outliers": 0.05 * rng.standard_t(2.5, shape),
        "ternary": 0.05 * rng.integers(-1, 2, shape),
        "fading": rng.normal(size=shape) * 10.0 ** np.array([1, -2, -3, -4, -5, -6, -8, -20])[:, None],
        "zeros": np.zeros(shape),
    }
    return {name: values.astype(np.float32) for name, values in found.items()}


def verified(folder, source, stored, type_id, keys=(), **options):
    def write(name, arrays, kind, own):
        tensors = [raw.Tensor(key, source[key].shape[::-1], kind, each.tobytes()) for key, each in arrays.items()]
        raw.write(folder / name, dict(own), tensors)
        return folder / name

    model, origin = write("quant.gguf", stored, type_id, keys), write("source.gguf", source, 0, ())
    return ggufscope.verify(model, origin, **options).models[0]


def test_no_type_that_ggml_quantizes_to_is_left_out(llama_cpp):
    made = {name for name, kind in ggml.decodable_types().items() if ggml.traits(kind).block_size > 1}
    assert made == set(TYPES.split())


@pytest.mark.parametrize("name", TYPES.split())
def test_a_sound_quant_is_faithful_and_two_swapped_rows_or_a_blank_one_are_found(name, matrices, tmp_path):
    kind = ggml.types()[name]
    importance = np.exp(2 * np.random.default_rng(1).normal(size=COLS))
    for weights in [importance] if name in NEED_IMATRIX else [None, importance]:
        keys = {} if weights is None else {"quantize.imatrix.file": (raw.STR, "imatrix.gguf")}
        stored = {key: ggml.quantize(values, kind, weights) for key, values in matrices.items()}
        sound = verified(tmp_path, matrices, stored, kind, keys)
        assert (sound.verdict, sound.findings) == ("faithful", [])
        errors = [
            np.linalg.norm(ggml.dequantize(stored[key], kind) - values) / (np.linalg.norm(values) or 1)
            for key, values in matrices.items()
        ]
        assert sound.error == pytest.approx(np.mean(errors), rel=1e-3, abs=1e-6)

        stored["2.mlp.down"][[1, 2]] = stored["2.mlp.down"][[2, 1]]
        stored["normal"][5] = 0
        found = {each.tensor: each for each in verified(tmp_path, matrices, stored, kind, keys).findings}
        assert {key: (each.severity, each.code, each.at[0]) for key, each in found.items()} == {
            "2.mlp.down": ("error", "order", 1),
            "normal": ("error", "blank-rows", 5),
        }


@pytest.mark.parametrize(("name", "change"), [("Q8_0", 0.01), ("Q6_K", 0.03), ("Q4_K", 0.1), ("Q4_0", 0.12)])
def test_a_change_a_little_larger_than_the_types_error_is_another_revision(name, change, llama_cpp, tmp_path):
    rng, kind = np.random.default_rng(0), ggml.types()[name]
    source = rng.normal(0, 0.05, (64, COLS)).astype(np.float32)
    tuned = source + change * 0.05 * rng.normal(size=source.shape)
    found = verified(tmp_path, {"w": source}, {"w": ggml.quantize(tuned, kind, None)}, kind)
    assert [each.code for each in found.findings] == ["other-weights"]


@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "Q4_K"])
def test_one_block_in_a_long_row_is_found(name, llama_cpp, tmp_path):
    kind, source = ggml.types()[name], np.random.default_rng(0).normal(0, 0.05, (2, 16384)).astype(np.float32)
    stored, block = ggml.quantize(source, kind, None), ggml.traits(kind)
    stored[1, 3 * block.block_bytes : 4 * block.block_bytes] = 0
    (finding,) = verified(tmp_path, {"w": source}, {"w": stored}, kind).findings
    assert (finding.severity, finding.at) == ("error", [1, 3 * block.block_size])


def test_columns_that_an_imatrix_gives_up_are_sound_only_by_that_imatrix(llama_cpp, tmp_path):
    kind, source = ggml.types()["Q4_0"], np.random.default_rng(0).normal(0, 0.05, (8, 2048)).astype(np.float32)
    importance = np.where(np.arange(2048) // 32 == 7, 0, 1).astype(np.float32)
    stored = ggml.quantize(source, kind, importance)
    assert not ggml.dequantize(stored, kind)[:, 224:256].any()
    entries = [raw.Tensor("w.in_sum2", (2048, 1), 0, importance.tobytes())]
    entries += [raw.Tensor("w.counts", (1, 1), 0, np.float32(1).tobytes())]
    raw.write(imatrix := tmp_path / "imatrix.gguf", {"general.type": (raw.STR, "imatrix")}, entries)
    given = tmp_path, {"w": source}, {"w": stored}, kind
    keys = {"quantize.imatrix.file": (raw.STR, "imatrix.gguf")}
    assert verified(*given, keys, imatrix=imatrix).verdict == "faithful"
    assert "Verify with the imatrix" in (unsure := verified(*given, keys)).findings[0].message
    assert (unsure.verdict, verified(*given).verdict) == ("unverified", "wrong")


def test_rounding_to_bf16_is_that_of_ml_dtypes():
    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, np.uint32)
    values = np.concatenate([bits, bits & 0xFFFF0000 | 0x8000]).view(np.float32)  # the second half are ties
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rounded(values, "BF16"), values.astype(ml_dtypes.bfloat16).astype(np.float32))
