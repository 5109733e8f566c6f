"""What `fit` says of converting a checkpoint, held against what llama.cpp's converters do with it."""

import json
import shutil

import numpy as np
import pytest

import ggufscope
from tests.support.command import run, run_json

BITNET = ("bitnet", "bitnet-auto")  # which we cannot unpack


def fit(path, **options):
    with ggufscope.open(path) as model:
        return model.fit(**options)


def worst_error(checkpoint, gguf):
    found = ggufscope.diff(checkpoint, gguf)
    assert found.tensors
    assert [name for name in (*found.only_in_a, *found.only_in_b) if not name.endswith(("k_scale", "v_scale"))] == []
    return max(pair.relative_error for pair in found.tensors)


@pytest.fixture(scope="module")
def folder(packed_checkpoints):
    return packed_checkpoints / "conversions"


@pytest.fixture(scope="module")
def outcomes(folder):
    """By name: the checkpoint, and its GGUF if the converter ran to its end."""
    errors = json.loads((folder / "outcomes.json").read_text())
    assert len(errors) == 90
    return {
        name: (
            (folder if (folder / name).is_dir() else folder.parent) / name,
            None if error else folder / f"{name}.gguf",
        )
        for name, error in errors.items()
    }


@pytest.fixture(scope="module")
def fits(outcomes):
    return {name: fit(checkpoint) for name, (checkpoint, _) in outcomes.items()}


def test_the_answer_is_whether_the_converter_runs(outcomes, fits):
    ours = {name: each.conversion.converts != "no" or each.conversion.wrong_weights for name, each in fits.items()}
    assert ours == {name: gguf is not None for name, (_, gguf) in outcomes.items()}
    assert [name for name, each in fits.items() if each.conversion.converts == "unknown"] == ["lora"]


def test_only_what_may_convert_gets_the_command_and_the_rest_gets_advice(fits):
    for name, each in fits.items():
        is_refused = each.conversion.converts == "no"
        assert any("_to_gguf.py" in command.line for command in each.commands) != is_refused, name
        assert each.conversion.advice or not is_refused, name


def test_a_conversion_has_the_checkpoints_weights_unless_they_are_said_to_be_wrong(outcomes, fits):
    converted = {name: pair for name, pair in outcomes.items() if pair[1] and not name.startswith(("lora", *BITNET))}
    is_wrong = {name: worst_error(*pair) > 2**-8 for name, pair in converted.items()}  # bfloat16's rounding
    assert is_wrong == {name: fits[name].conversion.wrong_weights for name in converted}
    assert sum(is_wrong.values()) == 2


def test_bitnets_scales_are_right_only_where_they_divide(folder, fits):
    right, wrong = (worst_error(folder.parent / "source", folder / f"{name}.gguf") for name in BITNET)
    assert right < 0.6 < 100 < wrong  # three levels lose about half of a normal distribution
    assert [fits[name].conversion.wrong_weights for name in BITNET] == [False, True]
    assert "--no-lazy" in fits["bitnet"].commands[0].line
    assert all(fits[name].guess for name in BITNET)


@pytest.mark.parametrize("name", ["lora-rslora", "lora-alpha-pattern"])
def test_the_lora_converter_drops_settings_that_change_an_adapters_strength(folder, fits, name):
    with ggufscope.open(folder / f"{name}.gguf") as ours, ggufscope.open(folder / "lora.gguf") as plain:
        assert ours.metadata["adapter.lora.alpha"] == plain.metadata["adapter.lora.alpha"]
        first = "blk.0.attn_v.weight.lora_a"
        assert np.array_equal(ours.values(first), plain.values(first))
    assert fits[name].conversion.wrong_weights


def test_the_size_is_that_of_the_converted_file(outcomes, fits):
    """But for the scale of each matrix that keeps one, and that of its input, at 4 bytes each."""
    checked = 0
    for name, (_, gguf) in outcomes.items():
        if (
            fits[name].conversion.converts == "yes"
            and not name.startswith(("source", *BITNET))
            and "dequant" not in name
        ):
            with ggufscope.open(gguf) as model:
                size = sum(each.bytes for each in model.tensors.values() if not each.name.endswith("scale"))
            assert (fits[name].weights_bytes, fits[name].guess) == (size, False), name
            checked += 1
    assert checked == 28


@pytest.mark.parametrize("name", ["bnb-int8", "mlx-3", "awq-4", "ct-MXFP4A16"])
def test_a_refused_checkpoint_has_the_size_of_its_converted_source(folder, name):
    found = fit(folder.parent / name, vram=8)
    assert found.weights_bytes == fit(folder / "source.gguf").weights_bytes
    assert (found.guess, found.verdict) == (False, "Fits in VRAM once dequantized and converted")


def test_packing_does_not_change_the_cache_or_the_compute_buffer(packed_checkpoints, fits):
    """MLX also stacks experts, so that one is held against itself dequantized."""
    for decoded in packed_checkpoints.glob("*/decoded.npz"):
        name = decoded.parent.name
        ours, source = (
            fits[name],
            fits[f"{name}-dequantized" if name == "mlx-experts" else np.load(decoded)["source"].item()],
        )
        assert (ours.cache_bytes, ours.compute_bytes) == (source.cache_bytes, source.compute_bytes), name


def test_the_dequantizing_commands_give_what_converts_to_the_same_weights(outcomes, fits):
    names = [
        name.removesuffix("-dequantized") for name, (_, gguf) in outcomes.items() if gguf and "dequantized" in name
    ]
    assert len(names) == 9
    for name in names:
        assert [command.name for command in fits[name].commands] == ["dequantize"]
        assert worst_error(outcomes[name][0], outcomes[f"{name}-dequantized"][1]) < 2**-7, name
    assert fits["mlx-experts"].commands == []  # mlx-lm leaves its experts under names of its own
    assert outcomes["mlx-experts-dequantized"][1] is None


def changed(source, target, **config):
    shutil.copytree(source, target)
    stated = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(stated | config))
    return target


def test_the_source_is_named_from_the_card_or_else_the_configuration(packed_checkpoints, tmp_path):
    checkpoint = changed(packed_checkpoints / "bnb-int8", tmp_path / "m", _name_or_path="maker/from-config")
    assert "which config.json names as maker/from-config" in fit(checkpoint).conversion.advice
    (checkpoint / "README.md").write_bytes(b"---\r\nbase_model:\r\n- maker/from-card\r\n---\r\n")
    assert run_json("fit", checkpoint)["conversion"]["source"] == "maker/from-card"
    said = run("fit", checkpoint).stdout
    assert "Converts to GGUF: no." in said
    assert "which its card names as maker/from-card" in said


def test_a_text_models_own_class_and_settings_count(packed_checkpoints, tmp_path):
    stated = json.loads((packed_checkpoints / "gptq-4" / "config.json").read_text())
    outer = {"architectures": ["NewWrapper"], "quantization_config": None}
    assert fit(changed(packed_checkpoints / "gptq-4", tmp_path / "a", **outer)).conversion.converts == "no"
    nested = changed(packed_checkpoints / "gptq-4", tmp_path / "b", **outer, text_config=stated)
    assert fit(nested).conversion.converts == "yes"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda weights: weights.with_name("config.json").unlink(), "none was found"),
        (lambda weights: weights.rename(weights.with_name("weights.safetensors")), "reads only model*"),
        (lambda weights: weights.write_bytes(weights.read_bytes()[:-9]), "cut short"),
    ],
)
def test_what_cannot_be_told_is_unknown(packed_checkpoints, tmp_path, damage, said):
    damage(changed(packed_checkpoints / "source", tmp_path / "m") / "model.safetensors")
    found = fit(tmp_path / "m")
    assert found.conversion.converts == "unknown"
    assert said in found.conversion.reason
    assert found.commands[0].purpose.startswith("Try to convert")


def test_a_matrix_that_cannot_be_unpacked_leaves_the_answer_unknown_and_the_size_a_guess(packed_checkpoints, tmp_path):
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 32}
    found = fit(changed(packed_checkpoints / "gptq-4", tmp_path / "m", quantization_config=settings), vram=8)
    assert (found.conversion.converts, found.fits, found.verdict) == ("unknown", None, "May fit in VRAM (guessed size)")


def test_a_gguf_has_no_conversion(folder):
    assert run_json("fit", folder / "source.gguf")["conversion"] is None
