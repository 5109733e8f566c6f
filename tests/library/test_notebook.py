"""What a notebook shows, and what pandas takes."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image
from safetensors.numpy import save_file

import ggufscope
from tests.support.gguf_bytes import STR, write
from tests.support.tiny_models import tiny_llama


def shown(result):
    """As plain text and as HTML."""
    data, _ = DisplayFormatter().format(result)
    return data["text/plain"], data["text/html"]


@pytest.fixture
def broken(tmp_path):
    """Its container is sound, and it lacks a tensor."""
    metadata, tensors = tiny_llama()
    write(tmp_path / "m.gguf", metadata, [each for each in tensors if each.name != "blk.1.attn_q.weight"])
    with ggufscope.open(tmp_path / "m.gguf") as model:
        yield model


def test_the_containers_findings_are_not_taken_for_a_check(broken):
    assert broken.findings == []
    for text in (*shown(broken.findings), *shown(broken)):
        assert "No finding in the container. The model itself is examined only by check()." in text
    assert broken.check()[0].severity == "error"
    assert all("attn_q" in text for text in shown(broken.check()))


def test_an_empty_list_of_findings_says_what_was_not_examined(tiny):
    with ggufscope.open(tiny) as model:
        quick, deep = model.check(), model.check(deep=True)
    assert (quick, quick.complete, deep.complete) == ([], False, True)
    assert all("Not checked: weights" in text for text in shown(quick))


def test_a_read_that_fails_gives_no_list_of_findings(hub, synthetic):
    hub.add("o/r", synthetic / "m-BF16.gguf")
    with ggufscope.open("o/r") as model:
        hub.faults["503"] = 10_000
        with pytest.raises(ggufscope.Error):
            model.check(deep=True)


def test_lists_of_results_go_into_pandas(broken, tiny):
    assert list(pd.DataFrame(broken.check()).query("severity == 'error'").code) == [broken.check()[0].code]
    assert pd.DataFrame(broken.findings).empty
    assert pd.DataFrame(broken.tensors.values()).bytes.sum() == sum(each.bytes for each in broken.tensors.values())
    frame = pd.DataFrame(broken.stats())
    assert frame.pivot_table("rms", "layer", "role").shape == (2, 9)
    assert frame.set_index("name").max_abs["output.weight"] == np.abs(broken.values("output.weight")).max()
    assert pd.DataFrame(ggufscope.diff(broken, tiny).tensors).identical.all()


def test_text_from_a_file_stays_text(tmp_path):
    name = "<script>x</script><a href=y>$z$\x1b"
    metadata, tensors = tiny_llama()
    tensors[0].name = name
    write(tmp_path / "<i>.gguf", metadata | {"general.architecture": (STR, name)}, tensors)
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    with ggufscope.open(tmp_path / "<i>.gguf") as model:
        for text, markup in map(shown, (model, model.check(), model.plot(name))):
            assert "&lt;script&gt;" in markup and "mathjax_ignore" in markup and "\x1b" not in text + markup
            parser.feed(markup)
    assert not tags & {"script", "a", "i"}


def test_a_plot_hides_no_outlier_and_its_histogram_is_numpys(tmp_path):
    values = np.random.default_rng(0).normal(size=(1100, 300)).astype(np.float32)
    values[1001, 7], values[5, 299], values[40, 40] = -50, 50, np.nan
    save_file({"w": values}, tmp_path / "m.safetensors")
    with ggufscope.open(tmp_path / "m.safetensors") as model:
        plot = model.plot("w")
    assert (plot.steps, plot.cells.shape, plot.cells[250, 7], plot.stats.nan) == ((4, 1), (275, 300), -50, 1)
    edges = plot.histogram.start + plot.histogram.width * np.arange(len(plot.histogram.counts) + 1)
    assert list(plot.histogram.counts) == list(np.histogram(values[np.isfinite(values)], edges)[0])

    picture, bars = (
        np.array(Image.open(io.BytesIO(base64.b64decode(data))), int)
        for data in re.findall('base64,(.*?)"', shown(plot)[1])
    )
    assert picture[250, 7].argmax() == 2 and picture[1, 299].argmax() == 0  # blue and red
    assert list(picture[10, 40]) == [255, 43, 214]
    assert (bars[..., 0] < 100).sum(axis=0).argmax() == pytest.approx(plot.histogram.counts.argmax(), abs=2)
