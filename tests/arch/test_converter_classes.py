import json

import pytest

from ggufscope.arch.converter_classes import PROJECTORS_BY_CLASS, class_names, projector_class, text_class
from ggufscope.arch.projectors.registry import ALIASES, PROJECTORS, encoders_of
from ggufscope.arch.registry import ARCHITECTURE_BY_CLASS, ARCHITECTURES, architecture_of
from tests.support.inner import model_of
from tests.support.tiny_models import write_safetensors


def checkpoint(folder, config):
    write_safetensors(folder / "model.safetensors", {"w": ("F32", [1], bytes(4))})
    (folder / "config.json").write_text(json.dumps(config))
    return model_of(folder / "model.safetensors")


def test_each_class_becomes_one_architecture_and_known_projectors():
    claimed = [name for record in ARCHITECTURES.values() for name in class_names(record.classes)]
    assert claimed == list(ARCHITECTURE_BY_CLASS)
    assert {name for names in PROJECTORS_BY_CLASS.values() for name in names} <= {*PROJECTORS, *ALIASES}


def test_each_class_is_filed_under_its_converters_architecture(converter_outputs):
    theirs = json.loads((converter_outputs / "architectures.json").read_text())
    differing = {ARCHITECTURE_BY_CLASS[name] for name in theirs if ARCHITECTURE_BY_CLASS[name] != theirs[name]}
    assert differing == {"deepseek2-ocr", "eagle3", "nomic-bert"}  # which the converter picks once it has the config


def test_a_checkpoints_class_gives_the_projectors_that_the_converter_writes(converter_outputs):
    paths = list(converter_outputs.glob("projectors/*.gguf"))
    ours = [PROJECTORS_BY_CLASS[projector_class(model_of(path.with_suffix("")))] for path in paths]
    assert ours == [[encoder.type for encoder in encoders_of(model_of(path))] for path in paths] != []


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"architectures": ["Outer"], "text_config": {"architectures": ["Inner"]}}, "Inner"),
        ({"architectures": ["Outer"], "llm_config": {"architectures": ["Inner"]}}, "Inner"),
        ({"architectures": ["Outer"], "text_config": {"architectures": None}}, "Outer"),
        ({"architectures": ["NEOChatModel"], "llm_config": {"architectures": ["Inner"]}}, "NEOChatModel"),
        ({"ssm_cfg": {"layer": "Mamba2"}}, "Mamba2ForCausalLM"),
        ({"ssm_cfg": {}}, "MambaForCausalLM"),
        ({"architectures": [], "model_type": "fish_qwen3_omni"}, "fish_qwen3_omni"),
        ({"architectures": [[1]], "model_type": 3}, None),
        ({"architectures": "Outer"}, None),
    ],
)
def test_the_class_is_the_one_that_the_converter_looks_up(tmp_path, config, expected):
    assert text_class(checkpoint(tmp_path, config)) == expected


@pytest.mark.parametrize(("model_type", "expected"), [("owl", "qwen3"), ("llama", "llama")])
def test_the_class_finds_the_record_where_the_model_type_does_not(tmp_path, model_type, expected):
    config = {"model_type": model_type, "architectures": ["Qwen3ForCausalLM"]}
    assert architecture_of(checkpoint(tmp_path, config)).name == expected
