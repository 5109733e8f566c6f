"""Each packing scheme beside our Q4_K, from a file, natively and in Pyodide."""

import asyncio
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np

from tests.bench import decode_rates
from tests.support import random_schemes, stock

SIDE = 4096


def lay_out(folder, real):
    for name in random_schemes.layouts(128, 128):
        random_schemes.checkpoint(folder / name, name, SIDE, SIDE)
    blocks = {tensor.name: tensor for tensor in gguf.GGUFReader(real / "all-types.gguf").tensors}
    for name, kind, scale in (("Q4_K", "Q4_K", None), ("GGUF, NVFP4 with a scale", "NVFP4", 0.5)):
        weights, size = gguf.GGML_QUANT_SIZES[type_id := blocks[kind].tensor_type]
        (folder / name).mkdir()
        data = np.resize(blocks[kind].data, SIDE * SIDE // weights * size)
        random_schemes.gguf(folder / name / "model.gguf", type_id, data, SIDE, SIDE, scale)


def beside_q4_k(where, rates):
    base = rates.pop("Q4_K")
    return {
        f"The slowest scheme {where}, as a share of Q4_K (target: 0.5)": min(rates.values()) / base,
        f"Q4_K {where}, M weights/s": base / 1e6,
        **{f"  {name} {where}": rate / base for name, rate in rates.items()},
    }


def figures(context, peers_url, peers, real):
    """`peers` is the folder that `peers_url` serves."""
    if not (folder := peers / "schemes").exists():
        lay_out(folder, real)
        shutil.make_archive(folder, "tar", folder)
        shutil.copy(decode_rates.__file__, peers)
    page = context.new_page()
    page.goto(peers_url)
    page.evaluate(stock.START)
    code = f"{stock.WITH_OURS}; import decode_rates, shutil; shutil.unpack_archive('/schemes.tar', '/s')\n"
    asked = {"files": ["ours.zip", "decode_rates.py", "schemes.tar"], "code": code + "await decode_rates.rates('/s')"}
    in_pyodide = page.evaluate(stock.ASK, asked)
    page.close()
    with ThreadPoolExecutor() as thread:  # Playwright's loop runs in this one
        native = json.loads(thread.submit(asyncio.run, decode_rates.rates(folder, time.process_time)).result())
    return beside_q4_k("in Pyodide", in_pyodide) | beside_q4_k("natively", native)
