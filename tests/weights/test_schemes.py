"""Packed checkpoints, held against the decoding of the libraries that made them."""

import random
from math import prod
from types import SimpleNamespace

import ml_dtypes  # noqa: F401  (safetensors reads BF16 through it)
import numpy as np
import pytest
from safetensors.numpy import load_file

import ggufscope
from tests.support.command import run, run_json

NAMES = """
    gptq-4 gptq-2-whole-rows gptq-3-desc-act gptq-8-v2 gptq-4-ragged awq-4
    mlx-2 mlx-3 mlx-4 mlx-5 mlx-6 mlx-8 mlx-by-layer mlx-mxfp4 mlx-nvfp4 mlx-mxfp8 mlx-experts
    bnb-nf4-double bnb-fp4 bnb-int8 bnb-nf4-ragged bnb-fp4-double-ragged
    ct-W4A16 ct-W4A16_ASYM ct-W8A16 ct-W8A8 ct-FP8 ct-FP8_DYNAMIC ct-FP8_BLOCK ct-NVFP4 ct-NVFP4A16 ct-MXFP4A16 ct-MXFP8
    ct-mixed ct-3-by-row ct-5-by-tensor fp8-blocks modelopt modelopt-experts gpt-oss
""".split()  # noqa: SIM905
DOWN = "model.layers.1.mlp.down_proj"


@pytest.fixture(params=NAMES)
def packed(request, packed_checkpoints):
    folder = packed_checkpoints / request.param
    decoded = dict(np.load(folder / "decoded.npz"))
    source, epsilon = packed_checkpoints / str(decoded.pop("source")), float(decoded.pop("epsilon"))
    with ggufscope.open(folder) as model:
        yield SimpleNamespace(folder=folder, model=model, source=source, decoded=decoded, epsilon=epsilon)


def relative_error(values, reference):
    reference = reference.astype(np.float64)
    return np.sqrt(np.square(values - reference).sum() / np.square(reference).sum())


def test_every_checkpoint_is_tested(packed_checkpoints):
    assert {path.parent.name for path in packed_checkpoints.glob("*/decoded.npz")} == set(NAMES)


def test_each_matrix_is_what_its_library_decodes(packed):
    listed = {name for name, tensor in packed.model.weights.items() if isinstance(tensor, ggufscope.PackedTensor)}
    assert listed == set(packed.decoded)
    for name, theirs in packed.decoded.items():
        ours, least = packed.model.values(name), np.finfo(np.float32).eps * np.abs(theirs).max()
        assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
        np.testing.assert_allclose(ours, theirs, rtol=packed.epsilon, atol=least, err_msg=name)


def test_any_rectangle_is_that_part_of_the_whole(packed):
    chance = random.Random(packed.folder.name)
    for name in chance.choices(sorted(packed.decoded), k=8):
        whole = packed.model.values(name)
        whole = whole.reshape(-1, whole.shape[-1])
        rows, cols = (slice(*sorted(chance.sample(range(size + 1), 2))) for size in whole.shape)
        assert np.array_equal(packed.model.values(name, rows, cols), whole[rows, cols]), (name, rows, cols)


def test_parameters_and_statistics_are_those_of_the_real_weights(packed):
    source = load_file(packed.source / "model.safetensors")
    report = run_json("report", packed.folder)
    assert report["parameters"] == sum(each.size for each in source.values())
    assert sum(each["parameters"] for each in report["overview"]["components"]) == report["parameters"]
    assert {each["name"]: tuple(each["shape"]) for each in report["packed"]} == {
        name: each.shape for name, each in packed.decoded.items()
    }
    rows = {row.name: row for row in packed.model.stats()}
    assert sum(prod(row.shape) for row in rows.values()) == report["parameters"]
    for name, theirs in packed.decoded.items():
        assert (rows[name].std, rows[name].max) == pytest.approx((theirs.std(), theirs.max()), 1e-5 + packed.epsilon)


def test_diff_against_the_source_gives_the_error_that_numpy_does(packed):
    source = load_file(packed.source / "model.safetensors")
    found = ggufscope.diff(packed.source, packed.model)
    assert (found.only_in_a, found.only_in_b, found.complete) == ([], [], True)
    errors = {pair.b: pair.relative_error for pair in found.tensors if not pair.identical}
    assert errors.keys() == packed.decoded.keys()
    for name in errors.keys() & source.keys():
        assert errors[name] == pytest.approx(relative_error(packed.model.values(name), source[name]), 1e-4)
    assert max(errors.values()) < 0.6


def test_a_formula_gives_its_weight_and_a_term_lies_in_the_bits_that_are_named(packed):
    chance, stored = random.Random(packed.folder.name), (packed.folder / "model.safetensors").read_bytes()
    for name in chance.choices(sorted(packed.decoded), k=12):
        index = tuple(map(chance.randrange, packed.decoded[name].shape))
        found = packed.model.explain(name, index)
        assert found.value == packed.model.values(name)[index]
        assert eval(found.formula, {}, found.terms) == pytest.approx(found.value, 1e-6, 1e-8)
        for member in (member for members in found.members.values() for member in members):
            assert stored[member.offset :].startswith(bytes.fromhex(member.hex))
            tensor = packed.model.tensors[member.tensor]
            number = np.ravel_multi_index(member.index, tensor.shape) if tensor.shape else 0
            assert member.offset == tensor.offset + number * tensor.bytes // prod(tensor.shape)
        if "q" in found.terms:
            word = int.from_bytes(bytes.fromhex("".join(member.hex for member in found.members["q"])), "little")
            code = sum((word >> bit & 1) << at for at, bit in enumerate(found.bits["q"]))
            assert code == int(found.terms["q"]) % 256


@pytest.mark.parametrize("name", ["modelopt", "modelopt-experts"])
def test_an_nvfp4_gguf_has_the_weights_of_the_checkpoint_that_it_was_converted_from(packed_checkpoints, name):
    with ggufscope.open(packed_checkpoints / f"{name}.gguf") as model:
        found = ggufscope.diff(packed_checkpoints / name, model)
        scaled = [pair for pair in found.tensors if model.weights[pair.b].type == "NVFP4"]
        assert (len(scaled), found.only_in_a, found.only_in_b) == (14, [], [])
        assert max(pair.relative_error for pair in scaled) < 1e-6
        last = model.explain(scaled[-1].b, (-1, -1))
        assert (last.formula, last.members["scale"][0].tensor) == ("(d * v) * scale", last.tensor[:-6] + "scale")
        assert model.values(last.tensor, -1, -1) == model.values(last.tensor, -1, -1, stored=True) * last.terms["scale"]


def test_stored_gives_the_numbers_in_the_file_and_says_so(packed_checkpoints):
    folder = packed_checkpoints / "gptq-4"
    words = load_file(folder / "model.safetensors")[f"{DOWN}.qweight"]
    for arguments in ([f"{DOWN}.weight", "--stored"], [f"{DOWN}.qweight"]):
        found = run_json("values", folder, *arguments, "--rows", "2:4")
        assert (found["values"], found["stored_for"]) == (words[2:4].tolist(), f"{DOWN}.weight")
        assert "stored numbers, not weights" in run("values", folder, *arguments).stdout
    assert "stored" not in run("values", folder, f"{DOWN}.weight").stdout
    scaled = packed_checkpoints / "ct-FP8"
    [real], [stored] = (
        run_json("stats", scaled, "--tensors", f"*{DOWN}.weight", *flag)["tensors"] for flag in ([], ["--stored"])
    )
    assert (stored["max_abs"], real["max_abs"] < 0.2) == (448, True)
