"""The shortcuts that spare a scan from decoding, held against ggml's decoder and plain searches."""

import re

import numpy as np
import pytest

from ggufscope.checks.values import prefilter
from ggufscope.jobs import time_left
from ggufscope.quants.registry import DECLARED
from tests.support import ggml


def random_blocks(kind):
    """Random bytes, and all-ones bytes with a few bits cleared: one of these plants every kind of bad scale."""
    rng = np.random.default_rng(0)
    plain, a, b = rng.integers(0, 256, (3, 4000, kind.block_bytes), np.uint8)
    return np.concatenate([plain, a | b, a | b | plain])


def missed(kind, blocks, values):
    bad = np.flatnonzero(~np.isfinite(values.reshape(len(blocks), -1)).all(axis=1))
    return set(bad.tolist()) - set(prefilter.suspects(kind, blocks).tolist()), len(bad)


def test_every_block_that_ggml_decodes_to_nan_or_infinity_is_a_suspect(llama_cpp):
    for name, type_id in (ggml.decodable_types() | {"Q8_K": 15}).items():
        blocks = random_blocks(DECLARED[name])
        unseen, planted = missed(DECLARED[name], blocks, ggml.dequantize(blocks, type_id))
        assert not unseen, name
        assert planted or name == "NVFP4", name  # whose scales end at 480


@pytest.mark.parametrize("name", DECLARED)
def test_no_fault_is_missed_in_any_type_or_byte_order(name):
    for kind in (DECLARED[name], DECLARED[name].swapped):
        blocks = random_blocks(kind)
        assert not missed(kind, blocks, kind.decode(blocks))[0]


def test_a_finite_mxfp4_scale_can_overflow(llama_cpp):
    blocks = np.full((256, 17), 0x77, np.uint8)
    blocks[:, 0] = np.arange(256)
    assert missed(DECLARED["MXFP4"], blocks, ggml.dequantize(blocks, 39)) == (set(), 3)


def test_healthy_blocks_need_no_decoding(llama_cpp):
    values = np.random.default_rng(0).normal(0, 0.02, (4, 256))
    for name in ("F32", "F16", "BF16", "Q4_1", "Q8_0", "Q2_K", "Q6_K", "IQ4_XS", "MXFP4", "NVFP4", "TQ1_0"):
        blocks = ggml.quantize(values, DECLARED[name].id).reshape(-1, DECLARED[name].block_bytes)
        assert len(prefilter.suspects(DECLARED[name], blocks)) == 0, name


def test_long_zero_runs_are_found_to_the_byte():
    rng = np.random.default_rng(1)
    for _ in range(100):
        data = rng.integers(1, 256, rng.integers(5000, 40_000), np.uint8)
        for start in rng.integers(-2000, len(data), 2):
            data[max(start, 0) : start + rng.integers(4096, 9000)] = 0
        expected = [range(*match.span()) for match in re.finditer(b"\0{4096,}", data.tobytes())]
        assert [run for run in prefilter.zero_runs(data.tobytes()) if len(run) >= 4096] == expected


def test_time_left_follows_the_rate_so_far():
    said = [time_left(*given) for given in [(0.2, 1, 9), (10, 1, 4), (60, 1, 11), (3600, 1, 3)]]
    assert said == ["", ", about 30 s left", ", about 10 min left", ", about 2.0 h left"]
