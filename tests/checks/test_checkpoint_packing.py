"""quantization_config against what the quantizers' own libraries have stored."""

import json
import shutil

import pytest

from tests.support.changes import alarms
from tests.support.tiny_checkpoints import FLOAT8, as_float8, save, tiny_checkpoint

pytestmark = pytest.mark.usefixtures("render_once")

PACKINGS = [
    "gptq-4",
    "awq-4",
    "bnb-nf4-double",
    "bnb-int8",
    "ct-W4A16",
    "ct-FP8_DYNAMIC",
    "ct-NVFP4A16",
    "mlx-4",
    "mlx-mxfp4",
]


@pytest.fixture
def config_of(packed_checkpoints):
    return lambda name: json.loads((packed_checkpoints / name / "config.json").read_text())


@pytest.fixture
def found_with(packed_checkpoints, tmp_path):
    """Of one packing's weights under another config.json."""

    def found(name, config):
        shutil.copy(packed_checkpoints / name / "model.safetensors", tmp_path)
        (tmp_path / "config.json").write_text(json.dumps(config))
        return {each.code: each.message for each in alarms(tmp_path)}

    return found


@pytest.mark.parametrize("stored", ["source", *PACKINGS])
def test_weights_go_only_with_the_configuration_that_was_saved_with_them(found_with, config_of, stored):
    assert [name for name in ("source", *PACKINGS) if not found_with(stored, config_of(name))] == [stored]


@pytest.mark.parametrize("name", PACKINGS)
def test_a_packed_matrix_is_held_to_the_stated_sizes(found_with, config_of, name):
    config = config_of(name)
    assert found_with(name, config | {"intermediate_size": 2 * config["intermediate_size"]}).keys() == {"packed-shape"}


@pytest.mark.parametrize(("name", "section"), [("gptq-4", "quantization_config"), ("mlx-4", "quantization")])
@pytest.mark.parametrize("field", ["bits", "group_size"])
def test_misstated_settings_are_told_from_the_shapes(found_with, config_of, name, section, field):
    own = (config := config_of(name))[section]
    found = found_with(name, config | {section: own | {field: 2 * own[field]}})
    assert f"It is stored with 4 bits in groups of {own['group_size']}" in found["packed-shape"]


@pytest.mark.parametrize(("is_packed", "is_listed"), [(True, True), (True, False), (False, True), (False, False)])
def test_a_module_is_packed_unless_it_is_listed(tmp_path, is_packed, is_listed):
    (files, plain), module = tiny_checkpoint(), "model.layers.1.mlp.up_proj"
    files["config.json"]["quantization_config"] = FLOAT8 | {"modules_to_not_convert": [module] * is_listed}
    tensors = as_float8(plain)
    if not is_packed:
        del tensors[f"{module}.weight_scale_inv"]
        tensors[f"{module}.weight"] = plain[f"{module}.weight"]
    save(tmp_path, files, tensors)
    assert [each.code for each in alarms(tmp_path)] == ["quantization-config"] * (is_packed == is_listed)


def test_a_missing_scale_is_an_error(tmp_path):
    files, tensors = tiny_checkpoint()
    files["config.json"]["quantization_config"] = FLOAT8
    del (tensors := as_float8(tensors))[name := "model.layers.0.mlp.up_proj.weight_scale_inv"]
    save(tmp_path, files, tensors)
    assert [(each.severity, name in each.message) for each in alarms(tmp_path)] == [("error", True)]
