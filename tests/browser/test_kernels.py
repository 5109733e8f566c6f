"""The SIMD kernels, in a Pyodide that is not the page's."""

import shutil

import gguf
import numpy as np
import pytest

from ggufscope.kernels.plain import Plain
from ggufscope.quants.registry import DECLARED
from tests.support import ggml, kernel_cases, servers, stock
from tests.support.synthetic_files import GGUF_DECODES

MESSAGE = {
    "files": ["ours.zip", "kernel_cases.py", "blocks.npz"],
    "code": f"{stock.WITH_OURS}; import kernel_cases; kernel_cases.run()",
}


def decoded_by_others(has_llama_cpp):
    """Random bytes of each type, in more than one chunk, with their values."""
    names = [kind.name for kind in GGUF_DECODES] + (list(ggml.decodable_types()) if has_llama_cpp else [])
    arrays = {}
    for kind in (DECLARED[name] for name in dict.fromkeys(names) if name != "F32"):
        raw = np.random.default_rng(0).integers(0, 256, (300_001 // kind.weights, kind.block_bytes), np.uint8)
        with np.errstate(all="ignore"):
            by_gguf = not has_llama_cpp or kind.name not in ggml.decodable_types()
            values = (
                gguf.dequantize(raw, gguf.GGMLQuantizationType(kind.id)) if by_gguf else ggml.dequantize(raw, kind.id)
            )
        arrays |= {kind.name: raw, f"{kind.name} values": values.reshape(-1)}
    return arrays


@pytest.fixture
def stock_url(site, has_llama_cpp, tmp_path):
    stock.lay_out(folder := tmp_path / "stock")
    shutil.copy(kernel_cases.__file__, folder)
    np.savez(folder / "blocks.npz", **decoded_by_others(has_llama_cpp))
    with servers.static_server(folder) as server:
        yield server.url


def assert_all_agree(found):
    kernels = sorted(name for name, member in vars(Plain).items() if callable(member))
    assert (found["kernels"], found["ran"], found["grew"], found["wrong"]) == ("SIMD", kernels, True, [])
    assert len(found["types"]) >= 23


def test_every_kernel_equals_numpy_and_every_type_ggml_in_chromium(browser, stock_url):
    with browser.new_context() as context:
        (page := context.new_page()).goto(stock_url)
        page.evaluate(stock.START)
        assert_all_agree(page.evaluate(stock.ASK, MESSAGE))


def test_every_kernel_equals_numpy_and_every_type_ggml_in_firefox(firefox, stock_url):
    firefox.set_script_timeout(300)
    firefox.get(stock_url)
    firefox.execute_script(f"return ({stock.START})()")
    assert_all_agree(firefox.execute_script(f"return ({stock.ASK})(arguments[0])", MESSAGE))
