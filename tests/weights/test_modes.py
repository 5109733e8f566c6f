from collections import Counter

import gguf
import numpy as np
import pytest

from ggufscope.quants.registry import DECLARED
from ggufscope.weights.modes import modes_of


def show(name, mode, raw):
    kind = DECLARED[name]
    return modes_of(kind)[mode].show(kind, np.ascontiguousarray(raw).reshape(-1)).reshape(-1, kind.weights)


@pytest.mark.parametrize("name", DECLARED)
def test_every_mode_gives_a_number_for_each_weight(name):
    raw = np.random.default_rng(0).integers(0, 256, (3, DECLARED[name].block_bytes), np.uint8)
    assert {show(name, mode, raw).shape for mode in modes_of(DECLARED[name])} == {(3, DECLARED[name].weights)}


def test_terms_are_those_that_gguf_unpacks():
    raw = np.random.default_rng(0).integers(0, 256, (5, 144), np.uint8)
    sc, m = gguf.quants.Q4_K.get_scale_min(raw[:, 4:16])
    assert (show("Q4_K", "sc", raw) == sc.repeat(32, axis=1)).all()
    assert (show("Q4_K", "m", raw) == m.repeat(32, axis=1)).all()


def test_entropy_and_extremes_follow_their_definitions():
    raw = np.random.default_rng(0).integers(0, 256, (20, 18), np.uint8)
    raw[0, 2:], raw[1, 2:] = 0x00, 0x7F
    for block, entropy, extremes in zip(raw, show("Q4_0", "entropy", raw), show("Q4_0", "extremes", raw), strict=True):
        uses = Counter([*block[2:] & 15, *block[2:] >> 4])
        assert entropy == pytest.approx(-sum(n / 32 * np.log2(n / 32) for n in uses.values()))
        assert extremes == pytest.approx((uses[0] + uses[15]) / 32)


@pytest.mark.parametrize("name", ["Q8_0", "TQ2_0", "TQ1_0"])
def test_the_weights_that_set_a_blocks_scale_count_as_extreme(name):
    values = np.zeros((1, 256), np.float32)
    values[0, ::8], values[0, 1::8] = 1, -1
    raw = gguf.quants.quantize(values, gguf.GGMLQuantizationType[name])
    assert (show(name, "extremes", raw) == 0.25).all()


@pytest.mark.parametrize(("name", "weights"), [("Q4_0", 32), ("Q4_K", 32), ("Q6_K", 16), ("NVFP4", 16), ("IQ2_XS", 16)])
def test_sub_blocks_are_as_in_ggmls_structs(name, weights):
    assert DECLARED[name].sub_block == weights
