"""llama.cpp's own models of most architectures: sound as they are, and judged as it judges them after one change."""

import random

import ggufscope
from tests.support.arch_models import contradiction, hollow, misshapen, removed
from tests.support.gguf_bytes import write


def test_each_is_checked_and_raises_no_alarm(arch_models):
    paths = sorted(arch_models.glob("*.gguf"))
    assert len(paths) >= 150
    for path in paths:
        with ggufscope.open(path) as model:
            found = model.check()
        assert found.examined.header.state == "checked", path.name
        assert [each.message for each in found if each.severity != "info"] == [], path.name


def test_with_one_tensor_removed_or_misshapen_our_verdict_is_that_of_llama_cpp(arch_models, tmp_path):
    verdicts, path = {}, tmp_path / "model.gguf"
    for original in sorted(arch_models.glob("*.gguf")):
        chance, (metadata, tensors) = random.Random(original.name), hollow(original)
        what, *changed = chance.choice([removed, misshapen])(chance, metadata, tensors)
        write(path, *changed)
        verdicts[f"{original.name} {what}"] = contradiction(path)
    wrong = {change: said for change, said in verdicts.items() if said}
    assert len(wrong) <= len(verdicts) // 100, wrong
