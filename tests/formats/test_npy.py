import io

import numpy as np
import pytest

import ggufscope
from tests.support.command import run


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "i1", "<u2", ">i8", "<c8", "?"])
@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_an_array_opens_as_one_tensor_with_numpys_values(tmp_path, dtype, version):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype)
    with (tmp_path / "Mine.NPY").open("wb") as file:
        np.lib.format.write_array(file, values, version)
    with ggufscope.open(tmp_path / "Mine.NPY") as model:
        assert (list(model.tensors), model.findings) == (["Mine"], [])
        assert np.array_equal(model.values("Mine"), values)


@pytest.mark.parametrize(("values", "said"), [(np.array([None]), "of type"), (np.zeros(2, "f4,f4"), "no plain array")])
def test_an_array_of_anything_but_numbers_is_refused(tmp_path, values, said):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(ggufscope.Error, match=said):
        ggufscope.open(tmp_path / "a.npy")


def test_a_cut_array_is_refused_or_reported(tmp_path):
    np.save(saved := io.BytesIO(), np.ones(4))
    for size in range(saved.tell()):
        (tmp_path / "a.npy").write_bytes(saved.getvalue()[:size])
        if size < 128:
            with pytest.raises(ggufscope.Error):
                ggufscope.open(tmp_path / "a.npy")
        else:
            assert [finding.code for finding in ggufscope.open(tmp_path / "a.npy").findings] == ["truncated"]


def test_an_export_neither_hides_its_folders_model_nor_blocks_the_next_export(tiny):
    out = tiny.with_name("out.npy")
    for rows in (2, 3):
        run("values", tiny.parent, "output.weight", "--rows", f":{rows}", "--out", out)
        assert len(np.load(out)) == rows
    assert "never writes" in run("values", out, "out", "--out", out, status=2).stderr
