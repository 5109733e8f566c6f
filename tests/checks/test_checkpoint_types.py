"""Each declared model type against transformers: its defaults, and its loading report on tiny checkpoints."""

import json

import pytest

import ggufscope
from ggufscope.arch.registry import MODEL_TYPES, WRAPPERS
from tests.support.changes import alarms

pytestmark = pytest.mark.usefixtures("render_once")

# Types that come with their own code, that have no class of their own, and whose tower needs timm.
NOT_IN_TRANSFORMERS = {"kimi_k2"}
NOT_BUILT = NOT_IN_TRANSFORMERS | {"paddleocr_vl_text", "step3p5", "muse_spark_text", "gemma3n"}
WITH_TOWERS = {*WRAPPERS, "chameleon"}
HEADS = ["Model", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]
DESIGNS = [name for name in (*MODEL_TYPES, *WRAPPERS) if name not in NOT_BUILT]
DESIGNS += [f"{name}:{head}" for name in ("llama", "bert", "roberta", "t5") for head in HEADS]


@pytest.fixture(scope="module")
def reports(made_with_torch):
    folder = made_with_torch("saved_by_transformers", "1", "2", *DESIGNS)
    return {folder / name: report for name, report in json.loads((folder / "reports.json").read_text()).items()}


def test_what_transformers_saves_gets_no_warning_and_is_checked_but_for_a_tower(reports):
    whole = [path for path, report in reports.items() if not report]
    for path in whole:
        with ggufscope.open(path) as model:
            found = model.check()
        header = found.examined.header
        assert ([each for each in found if each.severity != "info"], header.shapes_skipped) == ([], False), path.name
        assert header.state == "checked" or path.name.partition("-")[0] in WITH_TOWERS, (path.name, header.text)
    assert len(whole) == 2 * len(DESIGNS)


def test_after_one_change_there_is_an_error_just_where_transformers_finds_a_fault(reports):
    changed = {path: report for path, report in reports.items() if report}
    differing = {
        path.name: report
        for path, report in changed.items()
        if any(found.severity == "error" for found in alarms(path)) != bool(report["faults"])
    }
    assert len(differing) <= len(changed) // 100, differing
    assert 0.6 < sum(bool(report["faults"]) for report in changed.values()) / len(changed) < 1


@pytest.mark.parametrize("name", sorted(MODEL_TYPES.keys() - NOT_IN_TRANSFORMERS))
def test_a_default_is_that_of_transformers(name):
    from transformers import AutoConfig

    def default(field, config):
        """The class's, since an instance may have worked it into another form."""
        section, _, own = field.rpartition(".")
        config = getattr(config, section) if section else config
        return getattr(type(config), own) if hasattr(type(config), own) else getattr(config, own, False)

    stated = {field: value for field, value in MODEL_TYPES[name][1].defaults.items() if value is not None}
    assert {field: default(field, AutoConfig.for_model(name)) for field in stated} == stated
