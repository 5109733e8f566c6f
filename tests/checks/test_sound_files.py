"""What the converter, the quantizers and the publishers wrote gets no warning."""

import pytest

import ggufscope

pytestmark = pytest.mark.usefixtures("render_once")


def alarms_in(folder):
    found = {}
    for path in sorted(set(folder.iterdir()) - {folder / "conversions"}):  # some of those are wrong on purpose
        with ggufscope.open(path) as model:
            found[path.name] = [each.message for each in model.check() if each.severity != "info"]
    return found


@pytest.mark.parametrize(("made", "count"), [("converted_models", 37), ("packed_checkpoints", 46)])
def test_no_sound_file_gets_a_warning(request, made, count):
    found = alarms_in(request.getfixturevalue(made))
    assert {name: said for name, said in found.items() if said} == {}
    assert len(found) == count
