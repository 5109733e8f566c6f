"""What the page works out from the steps that it keeps."""

import asyncio

import numpy as np
import pytest

from ggufscope.api import trace
from ggufscope.forward import lens
from ggufscope.forward.kept import Kept
from ggufscope.native.host import hosted
from tests.support import planting
from tests.support.inner import model_of

IDS = list(range(20, 36))


def run(path, budget, ids=IDS, against=None):
    """What is kept, the values of every step, the most bytes that were kept at once, and the plan."""
    model, other = hosted(model_of(path)), against and hosted(model_of(against))
    tracing = asyncio.run(trace.prepare(model, ids, other, trace.TraceOptions()))
    kept, every, sizes = Kept(tracing, budget), {}, []

    def watch(step, values, theirs):
        kept.watch(step, values, theirs)
        every[step.name] = values.copy()
        sizes.append(sum(each.nbytes for side in (kept.own, kept.theirs) for each in side.values()))

    asyncio.run(tracing.run(watch))
    return kept, every, max(sizes), tracing.plan


async def values_of(kept, names):
    return {name: values async for name, values in kept.values(names)}


def test_a_tight_budget_keeps_layers_that_are_spread_out_and_the_rest_is_worked_out_again(synthetic):
    path = synthetic / "m-Q8_0.gguf"
    layer = run(path, 0)[1]["l_out-0"].nbytes
    kept, every, most, _ = run(path, 7 * layer)
    assert most == 7 * layer
    assert set(kept.own) == {f"l_out-{n}" for n in (3, 7, 11, 15, 19, 23, 27)}
    names = ["embd", "Kcur_pos-9", "l_out-11", "result_output"]
    for _ in ("kept", "freed"):
        np.testing.assert_equal(asyncio.run(values_of(kept, names)), {name: every[name] for name in names})
        kept.free()
    assert not kept.own


def test_both_sides_of_the_first_divergence_push_out_all_else(synthetic, tmp_path):
    sound = synthetic / "m-BF16.gguf"
    bad = planting.plant(sound, tmp_path / "bad.gguf", planting.tensors("blk.20.attn_output", lambda rows: rows[::-1]))
    kept, *_ = run(bad, 2 * run(sound, 0)[1]["attn_out-20"].nbytes, against=sound)
    assert list(kept.own) == list(kept.theirs) == ["attn_out-20"]


@pytest.mark.parametrize("name", ["gemma2", "phi", "granite", "gemma3n_text"])
def test_the_lens_on_the_last_layer_gives_transformers_guesses(traced_models, monkeypatch, name):
    """With a soft cap, a bias, a scale, and streams that are merged."""
    monkeypatch.setattr(lens, "_LOGITS_AT_ONCE", 2000)
    dump = np.load(traced_models / f"{name}.npz")
    _, every, _, plan = run(traced_models / name, 0, dump["input_ids"][0].tolist())
    last = [values for step, values in every.items() if step.startswith("l_out")][-1]
    ids, probabilities = asyncio.run(lens.best_guesses(plan, last))
    powers = np.exp(dump["logits"][0].astype(np.float64))
    assert ids.tolist() == powers.argmax(1).tolist()
    assert probabilities == pytest.approx(powers.max(1) / powers.sum(1), rel=1e-3)
