"""A type that is newer than the site, decoded by a newer gguf from a local package index."""

import zipfile
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import pytest

from tests.support import servers
from tests.support.gguf_bytes import Tensor, write

NEW_TYPE = """
class Q8_NEW(__Quant, qtype=GGMLQuantizationType.Q8_NEW):
    @classmethod
    def dequantize_blocks(cls, blocks):
        return blocks.astype(np.float32) / 4
"""
CODES = np.random.default_rng(0).integers(0, 256, (8, 32), np.uint8)


class Index(servers.StaticFiles):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()


def write_release(folder, quants_addition):
    sources = {path.name: path.read_text("utf-8") for path in Path(gguf.__file__).parent.glob("*.py")}
    enum = "class GGMLQuantizationType(IntEnum):\n"
    sources["constants.py"] = sources["constants.py"].replace(enum, f"{enum}    Q8_NEW = 77\n")
    sources["constants.py"] += "\nGGML_QUANT_SIZES[GGMLQuantizationType.Q8_NEW] = (16, 16)\n"
    sources["quants.py"] += quants_addition
    (folder / "gguf").mkdir()
    name, info = "gguf-99.0-py3-none-any.whl", "gguf-99.0.dist-info"
    files = {f"gguf/{file}": text for file, text in sources.items()} | {
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: gguf\nVersion: 99.0\nRequires-Dist: requests\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(folder / "gguf" / name, "w") as wheel:
        for path, text in (
            files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])}
        ).items():
            wheel.writestr(path, text)
    return name


@pytest.fixture
def app(new_app):
    """A page of its own, since a loaded release stays in the engine."""
    return new_app().visit()


@pytest.fixture
def offered(app, tmp_path):
    """Opens a file with the new type, and publishes a release."""
    write(tmp_path / "new.gguf", {}, [Tensor("t", (32, 8), 77, CODES.tobytes())])
    with servers.Server(partial(Index, directory=tmp_path)) as index:

        def publish(addition):
            name = write_release(tmp_path, addition)
            (tmp_path / "gguf" / "index.html").write_text(f'<a href="{index.url}/gguf/{name}">{name}</a>')

        app.settings(index=index.url).open(tmp_path / "new.gguf").go("view=tensor&tensor=t")
        app.expect_text("stored as type 77")
        yield publish


def test_a_click_loads_the_newest_gguf_and_decodes_with_it(app, offered):
    app.button("Load the newest gguf release").click()
    app.expect_error("Could not load gguf from the package index")
    offered(NEW_TYPE)
    app.until("view-complete", app.button("Load the newest gguf release").click)
    app.expect_text("Loaded gguf 99.0")
    app.expect_text("Q8_NEW")
    row, col, value, _ = app.hover(0.4, 0.3)
    assert value == CODES[row, col] / 4


def test_a_release_that_does_not_run_is_taken_out_again(app, offered):
    offered("\nimport a_module_that_is_not_there\n")
    app.button("Load the newest gguf release").click()
    app.expect_error("the built-in one stays")
    app.open_link("./sample.gguf").explore().expect_text("2 Q4_0")
