"""What is known of a file stays until a scan that covers it replaces it."""

import asyncio
import hashlib
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from ggufscope.checks.values.published import Published
from ggufscope.errors import Error
from tests.checks.scanning import examination_of, scan
from tests.support.tiny_models import write_safetensors, write_shards

MIB = 2**20


@pytest.fixture
def path(tmp_path):
    """8 MiB in `large`, whose last half has a NaN in each row."""
    small, large = np.ones((64, 64), "f4"), np.ones((2048, 1024), "f4")
    large[1024:, 5] = np.nan
    arrays = {"first": small, "large": large, "last": small}
    stored = {name: ("F32", list(each.shape), each.tobytes()) for name, each in arrays.items()}
    write_safetensors(tmp_path / "m.safetensors", stored)
    return tmp_path / "m.safetensors"


@contextmanager
def ending_at(examination, byte, error=asyncio.CancelledError):
    source = examination.model.parts[0].source
    read = source.read

    async def failing(offset, length):
        if offset >= byte:
            raise error
        return await read(offset, length)

    with mock.patch.object(source, "read", failing), pytest.raises(error):
        yield


def source_with(digest, name="m.safetensors"):
    return Published("o/r", {name: digest}, None)


def known(examination):
    record = examination.scans
    return (
        examination.findings,
        examination.examined,
        record.manifest(),
        [each.reading.rms for each in record.measured()],
    )


def codes(examination):
    return [finding.code for finding in examination.findings]


@pytest.mark.parametrize("error", [asyncio.CancelledError, Error])
def test_no_lesser_scan_changes_what_a_full_one_showed(path, error):
    async def work():
        examination = await examination_of(path)
        await scan(examination, full=True, source=source_with("0" * 64))
        before = known(examination)
        assert codes(examination) == ["non-finite-values", "source-differs"]
        assert examination.examined.hash.files[0].sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
        for options in ({}, {"budget": MIB}, {"pattern": "first"}, {"pattern": "last", "full": True}, {"full": True}):
            await scan(examination, **options)
            assert known(examination) == before
        for byte, full in [(0, True), (3 * MIB, True), (3 * MIB, False)]:
            with ending_at(examination, byte, error):
                await scan(examination, full=full)
            assert known(examination) == before

    asyncio.run(work())


def test_a_sample_keeps_its_fault_until_the_tensor_is_read_to_its_end(path):
    async def work():
        examination = await examination_of(path)
        await scan(examination, budget=MIB)
        (sampled, _) = examination.findings
        with ending_at(examination, 3 * MIB):  # more bytes than the sample, and all of them sound
            await scan(examination)
        assert examination.findings[0] == sampled
        weights = examination.examined.weights
        assert (weights.state, weights.tensors, weights.bytes_read // MIB) == ("partial", 3, 4)
        await scan(examination)
        (whole,) = examination.findings
        assert "large holds 1,024 NaN values" in whole.message

    asyncio.run(work())


def test_narrow_scans_add_up(path):
    async def work():
        examination, counts = await examination_of(path), []
        for pattern in ("large", "last", "first"):
            await scan(examination, pattern)
            assert codes(examination) == ["non-finite-values"]
            counts.append((examination.examined.weights.tensors_read, examination.examined.weights.state))
        assert counts == [(1, "partial"), (2, "partial"), (3, "checked")]

    asyncio.run(work())


def test_only_a_source_that_has_the_file_replaces_the_verdict_on_its_hash(path):
    async def work():
        examination = await examination_of(path)
        await scan(examination, full=True, source=source_with("0" * 64))
        await scan(examination, full=True, source=source_with("0" * 64, "another"))
        assert codes(examination)[1:] == ["source-differs", "source-unknown"]
        await scan(examination, full=True, source=source_with(hashlib.sha256(path.read_bytes()).hexdigest()))
        assert codes(examination)[1:] == ["source-matches"]

    asyncio.run(work())


def test_a_model_that_is_opened_again_inherits_only_what_is_known_of_unchanged_files(tmp_path):
    shards = write_shards(tmp_path / "m-00001-of-00003.gguf", 3)

    async def work():
        earlier, later = await examination_of(shards[0]), await examination_of(shards[0])
        await scan(earlier, full=True)
        later.scans.inherit(earlier.scans, {shards[1].name})
        await later.judge_weights()
        assert (later.examined.weights.state, later.examined.weights.tensors_read) == ("partial", 7)
        assert [file.name for file in later.examined.hash.files] == [shards[1].name]
        assert later.scans.manifest() == [line for line in earlier.scans.manifest() if shards[1].name in line]

    asyncio.run(work())
