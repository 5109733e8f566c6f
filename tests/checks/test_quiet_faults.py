"""Each fault that loads gets its verdict, and each sound control none."""

import pytest

import ggufscope
from tests.support.quiet_faults import CASES

pytestmark = pytest.mark.usefixtures("render_once")


def made(case, folder):
    (path := folder / case.file).parent.mkdir(exist_ok=True)
    case.make(path)
    return path


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.make.__name__)
def test_a_case_gets_its_severity_and_its_cause(tmp_path, case):
    base = next((made(other, tmp_path) for other in CASES if other.file == case.base), None)
    with ggufscope.open(made(case, tmp_path)) as model:
        alarms = [found for found in model.check(deep=case.deep, base=base) if found.severity != "info"]
    said = " ".join(found.message for found in alarms).replace(case.file, "").lower()
    assert min((found.severity for found in alarms), default="none") == case.worst, said
    assert [mention for mention in case.mentions if mention.lower() not in said] == [], said
