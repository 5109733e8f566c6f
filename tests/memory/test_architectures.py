"""The weights and cache of every architecture that runs by itself, against llama-fit-params."""

import pytest

from ggufscope.arch.registry import ARCHITECTURES
from tests.support.arch_keys import metadata_of, predicting
from tests.support.arch_models import refitted
from tests.support.commands_of import estimator_for
from tests.support.estimates import compared

# The models are narrow, and llama.cpp prints whole MiB. At this length one layer's cache takes several.
LONG = 65_536
# llama.cpp aborts in building the graph of any plm.
RUNNING = [name for name, record in ARCHITECTURES.items() if not record.spec_type and name != "plm"]


def assert_agrees(path, settings):
    for ours, theirs in compared(path, settings):
        assert ours[:2] == pytest.approx(theirs[:2], abs=1)


@pytest.mark.parametrize("name", RUNNING)
def test_a_record_gives_llama_cpps_sizes_or_says_that_it_guesses(arch_models, tmp_path, name):
    paths = [path for path in arch_models.iterdir() if path.stem.rpartition("-")[0] == name]
    if not paths:
        refitted(tmp_path / "m.gguf", metadata_of(arch_models, name), optional=False)
    for path in paths or [tmp_path / "m.gguf"]:
        estimate = estimator_for(path)
        assert bool(estimate.caveats) == (ARCHITECTURES[name].cache is None), estimate.caveats
        if not estimate.caveats:
            assert_agrees(path, [(256, "f16")] if estimate.task.whole_text else [(LONG, "q8_0"), (LONG, "f8_e4m3")])


@pytest.mark.parametrize("name", [name for name, record in ARCHITECTURES.items() if record.nextn])
def test_a_prediction_layer_takes_no_memory(arch_models, tmp_path, name):
    metadata = metadata_of(arch_models, name, predicting(name, metadata_of(arch_models, name)))
    refitted(path := tmp_path / "m.gguf", metadata, ["nextn.eh_proj"], optional=False)
    assert_agrees(path, [(LONG, "f16")])
