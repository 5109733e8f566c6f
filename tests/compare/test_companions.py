"""Imatrices in both formats, and control vectors, against numpy on what `gguf` reads."""

import asyncio
import struct

import gguf
import numpy as np
import pytest

import ggufscope
from ggufscope.adapters.control_vector import control_vector_of
from ggufscope.compare import importance
from ggufscope.errors import Error
from tests.support.conversions import diff, normal, opened, write_gguf


def read(path):
    return {tensor.name: np.array(tensor.data, float) for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("name", ["imatrix.gguf", "imatrix.dat"])
def test_an_imatrix_gives_sums_over_counts_in_either_format(samples, name):
    stored, (model,) = read(samples.side_file("imatrix.gguf")), opened(samples.side_file(name))
    entries = asyncio.run(importance.imatrix_entries(model))
    assert (len(entries), model.findings, model.get("imatrix.chunk_count")) == (210, [], 2)
    assert model.get("imatrix.datasets")[0].endswith("README.md")
    for name, each in ((entry.name, entry.figures) for entry in entries):
        means = (stored[f"{name}.in_sum2"] / stored[f"{name}.counts"]).reshape(-1)
        assert (each.total, each.deviation, each.greatest) == pytest.approx(
            (means.sum(), means.std(), means.max()), 1e-6
        )
        assert each.greatest_at == means.argmax()


def test_the_two_formats_compare_as_identical(samples):
    found = diff(samples.side_file("imatrix.dat"), samples.side_file("imatrix.gguf"))
    assert ([pair["identical"] for pair in found["tensors"]], found["differs"]) == ([True] * 210, False)


def dat(entries):
    parts = [struct.pack("<i", len(entries))]
    for name, means in entries.items():
        parts += [struct.pack("<i", len(name)), name.encode(), struct.pack("<ii", 3, means.size), (3 * means).tobytes()]
    return b"".join(parts)


def test_an_expert_without_data_is_found_in_either_format(tmp_path):
    means, counts = normal(4, 8) ** 2, np.float32([[5], [7], [0], [2]])
    name, router = "blk.0.ffn_up_exps.weight", "blk.0.ffn_gate_inp.weight"
    write_gguf(tmp_path / "new", "llama", {f"{name}.in_sum2": means * counts, f"{name}.counts": counts})
    (tmp_path / "old").write_bytes(dat({router: means[0], name: np.where(counts, means, np.float32(1))}))
    for model in opened(tmp_path / "new", tmp_path / "old"):
        each = asyncio.run(importance.imatrix_entries(model))[-1]
        assert (each.experts, each.covered, each.figures.mean) == (4, 3, pytest.approx(means[[0, 1, 3]].mean(), 1e-6))
        strips = [asyncio.run(importance.by_column(model, name, (4, 5, 8), expert)) for expert in (None, 1, 2)]
        assert strips == [pytest.approx(each, 1e-6) for each in (means[[0, 1, 3]].mean(axis=0), means[1], [])]
    assert [pair["identical"] for pair in diff(tmp_path / "new", tmp_path / "old")["tensors"]] == [True]


def test_a_dat_file_cut_at_any_byte_keeps_its_whole_entries(tmp_path):
    whole = dat({"blk.0.attn_q.weight": normal(4), "blk.1.attn_q.weight": normal(4)})
    for size in range(12, len(whole) + 1):
        (tmp_path / "cut").write_bytes(whole[:size])
        with ggufscope.open(tmp_path / "cut") as model:
            assert len(model.tensors) == 2 * ((size - 4) // 47)
            assert [finding.code for finding in model.findings] == ["header-cut"] * (size < len(whole))


def test_only_an_expert_that_is_all_ones_counts_as_not_reached_in_a_dat_file(tmp_path):
    name, means = "blk.0.ffn_up_exps.weight", np.float32([[1, 1], [1, 4], [0, 0]])
    (tmp_path / "old").write_bytes(dat({"blk.0.ffn_gate_inp.weight": means[1], name: means}))
    found = asyncio.run(importance.importance_of(*opened(tmp_path / "old"), name))
    assert found.reached.tolist() == [[False] * 2, [True] * 2, [True] * 2]
    assert found.means[1].tolist() == [1, 4]


def test_an_entry_that_was_not_reached_or_cannot_be_read_is_listed_without_figures(tmp_path):
    sums, one = np.float32([[1, 2, 3, 6] * 8]), np.ones((1, 1), np.float32)
    entries = {
        "blk.0.a": (sums, one),
        "blk.0.never_reached": (0 * sums, 0 * one),
        "blk.1.all_zeros": (0 * sums, one),
        "blk.2.a": (sums, one),
        "blk.2.nan": (sums * np.nan, one),
        "blk.3.two_counts": (sums, np.ones((2, 1), np.float32)),
        "blk.3.cut": (sums, one),
    }
    tensors = {"blk.3.alone.in_sum2": sums}
    for name, (values, counts) in entries.items():
        tensors |= {f"{name}.counts": counts, f"{name}.in_sum2": values}
    path = write_gguf(tmp_path / "imatrix", "llama", tensors)
    path.write_bytes(path.read_bytes()[:-8])
    (model,) = opened(path)
    found = asyncio.run(importance.imatrix_entries(model))
    figures = {each.name: each.figures for each in found}
    assert [each.name for each in found if each.unread] == ["blk.3.alone", "blk.3.cut", "blk.3.two_counts"]
    assert [name for name, each in figures.items() if each] == ["blk.0.a", "blk.1.all_zeros", "blk.2.a", "blk.2.nan"]
    assert (figures["blk.1.all_zeros"].total, figures["blk.1.all_zeros"].top_share) == (0, None)
    assert [
        (each.with_figures, each.mean, each.greatest, each.coverage) for each in importance.imatrix_layers(found)
    ] == [
        (1, 3, 6, 0.5),
        (1, 0, 0, 1),
        pytest.approx((2, np.nan, np.nan, 1), nan_ok=True),
        (0, None, None, None),
    ]
    assert asyncio.run(importance.importance_for(model, "blk.0.never_reached", (5, 32))) is None


def cosine(x, y):
    return pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y), abs=1e-6)


def test_a_control_vectors_norms_and_cosines_are_numpys(samples, tmp_path):
    stored = read(samples.side_file("control-vector.gguf"))
    mixed = {name: (values + stored["direction.1"]).astype(np.float32) for name, values in list(stored.items())[:5]}
    paths = samples.side_file("control-vector.gguf"), write_gguf(tmp_path / "other", "controlvector", mixed)
    own, other = (asyncio.run(control_vector_of(model)) for model in opened(*paths))
    layers, cosines = own.cosines()
    assert layers == list(range(1, 30))
    assert own.norms() == pytest.approx({n: np.linalg.norm(stored[f"direction.{n}"]) for n in layers})
    assert cosines[2, 19] == cosine(stored["direction.3"], stored["direction.20"])
    assert own.cosines_with(other) == {
        n: cosine(stored[f"direction.{n}"], mixed[f"direction.{n}"]) for n in range(1, 6)
    }


def test_a_layer_that_is_absent_zero_faulty_or_unread_has_no_cosine(tmp_path):
    x, y = normal(2, 32)
    by_end = {"2": x, "3": 0 * x, "4": x * np.nan, "5": x * np.inf, "6": x[:8], "8": y[None], "8.b": x, "9": y}
    tensors = {"mean": x} | {f"direction.{end}": values for end, values in by_end.items()}
    path = write_gguf(tmp_path / "cut", "controlvector", tensors)
    path.write_bytes(path.read_bytes()[:-8])
    narrow = write_gguf(tmp_path / "narrow", "controlvector", {"direction.2": x[:8]})
    vector, other = (asyncio.run(control_vector_of(model)) for model in opened(path, narrow))
    assert (list(vector.directions), list(vector.unread), vector.strays) == ([2, 3, 4, 5, 8], [6, 9], ["mean"])
    layers, cosines = vector.cosines()
    assert (layers, cosines[0, 1]) == ([2, 8], cosine(x, x + y))
    assert vector.cosines_with(vector) == pytest.approx({2: 1, 8: 1})
    with pytest.raises(Error, match="have 8 values, and these have 32"):
        vector.cosines_with(other)
