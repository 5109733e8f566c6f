"""Importance matrices in both formats, control vectors and LoRAs, against numpy on what `gguf` reads."""

import asyncio
import json
import struct

import gguf
import numpy as np
import pytest

import ggufscope
from ggufscope.compare import importance, lora
from ggufscope.compare.directions import directions_of
from tests.support.conversions import diff, normal, opened, write_checkpoint, write_gguf


def read(path):
    return {tensor.name: np.array(tensor.data, float) for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("name", ["smol-imatrix.gguf", "smol-imatrix.dat"])
def test_an_imatrix_gives_sums_over_counts_in_either_format(real, name):
    stored, (model,) = read(real / "smol-imatrix.gguf"), opened(real / name)
    figures = asyncio.run(importance.figures_of(model))
    assert (len(figures), model.findings, model.get("imatrix.chunk_count")) == (210, [], 2)
    assert model.get("imatrix.datasets")[0].endswith("README.md")
    for each in figures:
        means = (stored[f"{each.name}.in_sum2"] / stored[f"{each.name}.counts"]).reshape(-1)
        assert (each.total, each.deviation, each.greatest) == pytest.approx(
            (means.sum(), means.std(), means.max()), 1e-6
        )
        assert each.greatest_at == means.argmax()


def test_the_two_formats_compare_as_identical(real):
    found = diff(real / "smol-imatrix.dat", real / "smol-imatrix.gguf")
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
        each = asyncio.run(importance.figures_of(model))[-1]
        assert (each.experts, each.covered, each.mean) == (4, 3, pytest.approx(means[[0, 1, 3]].mean(), 1e-6))
    assert [pair["identical"] for pair in diff(tmp_path / "new", tmp_path / "old")["tensors"]] == [True]


def test_a_dat_file_cut_at_any_byte_keeps_its_whole_entries(tmp_path):
    whole = dat({"blk.0.attn_q.weight": normal(4), "blk.1.attn_q.weight": normal(4)})
    for size in range(12, len(whole) + 1):
        (tmp_path / "cut").write_bytes(whole[:size])
        with ggufscope.open(tmp_path / "cut") as model:
            assert len(model.tensors) == 2 * ((size - 4) // 47)
            assert [finding.code for finding in model.findings] == ["header-cut"] * (size < len(whole))


def test_a_control_vectors_norms_and_cosines_are_numpys(real, tmp_path):
    stored = read(real / "smol-control-vector.gguf")
    mixed = {name: (values + stored["direction.1"]).astype(np.float32) for name, values in list(stored.items())[:5]}
    paths = real / "smol-control-vector.gguf", write_gguf(tmp_path / "other", "controlvector", mixed)
    own, other = (asyncio.run(directions_of(model)) for model in opened(*paths))

    def cosine(x, y):
        return pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y))

    assert own.layers == list(range(1, 30))
    assert own.norms[1:] == pytest.approx([np.linalg.norm(stored[f"direction.{n}"]) for n in own.layers])
    assert own.cosines()[3, 20] == cosine(stored["direction.3"], stored["direction.20"])
    assert own.cosines_with(other) == {
        n: cosine(stored[f"direction.{n}"], mixed[f"direction.{n}"]) for n in range(1, 6)
    }


def change(path):
    (model,) = opened(path)
    (target,) = lora.targets_of(model).values()
    matrix = lora.change_of(model, target, lora.scale_of(model, target, asyncio.run(lora.alpha_of(model, target))))
    return target.rank, asyncio.run(matrix.values(range(matrix.rows), range(matrix.cols))).reshape(matrix.shape)


def test_a_loras_change_is_b_times_a_scaled_by_alpha_over_rank(tmp_path):
    a, b, keys = normal(3, 4, 20), normal(3, 10, 4), {"adapter.lora.alpha": 8.0}
    peft = write_checkpoint(tmp_path / "peft", {"m.q_proj.lora_A.weight": a[0], "m.q_proj.lora_B.weight": b[0]})
    (peft / "adapter_config.json").write_text(json.dumps({"lora_alpha": 8, "r": 4}))
    image = {
        "x.lora_down.weight": a[0].reshape(4, 5, 2, 2),
        "x.lora_up.weight": b[0][..., None, None],
        "x.alpha": np.float32([8]),
    }
    embedding = {"token_embd.weight.lora_a": b[0], "token_embd.weight.lora_b": a[0].T}
    cases = {
        write_gguf(tmp_path / "experts", "llama", {"w.lora_a": a, "w.lora_b": b}, keys): b @ a,
        write_gguf(tmp_path / "embedding", "llama", embedding, keys): b[0] @ a[0],
        peft: b[0] @ a[0],
        write_checkpoint(tmp_path / "image", image): b[0] @ a[0],
    }
    for path, product in cases.items():
        assert change(path) == (4, pytest.approx(2 * product, abs=1e-6)), path.name
