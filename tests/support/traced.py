"""A pass over a prompt, how far its logits lie from others, and models with a setting changed."""

import asyncio
import json
import shutil

import gguf
import numpy as np

from ggufscope.arch.layers import layout_of
from ggufscope.forward.planning import plan_of
from ggufscope.forward.run import run
from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost

LIKE_TRANSFORMERS, LIKE_LLAMA_CPP = 1e-8, 1e-5
_TYPES = {bool: "BOOL", int: "UINT32", float: "FLOAT32", str: "STRING"}


def logits(path, ids, *, add_ons=(), n_ctx=None):
    async def last_step():
        model, *others = [await open_on(NativeHost(), str(each)) for each in (path, *add_ons)]
        plan = await plan_of(model, await layout_of(model.unpacked), ids, n_ctx=n_ctx, add_ons=others)
        return [values async for _, values in run(plan, len(ids))][-1]

    return asyncio.run(last_step())


def nmse(values, expected):
    assert values.shape == expected.shape
    return np.square(values - expected, dtype=float).sum() / np.square(expected, dtype=float).sum()


def ids_of(folder, name):
    return np.load(folder / f"{name}.npz")["input_ids"][0].tolist()


def with_fields(checkpoint, out, fields):
    shutil.copytree(checkpoint, out)
    (out / "config.json").write_text(json.dumps(json.loads((out / "config.json").read_text()) | fields))
    return out


def with_keys(source, out, keys=(), tensors=()):
    """Keys are named without the architecture, and None removes one. The tokenizer is left out."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(out, architecture := reader.fields["general.architecture"].contents())
    arrays = {tensor.name: tensor.data for tensor in reader.tensors} | dict(tensors)
    own = {name: field for name, field in reader.fields.items() if name.startswith((f"{architecture}.", "xielu."))}
    stated = {name: (field.contents(), *field.types) for name, field in own.items()}
    for name, value in ({"vocab_size": len(arrays["token_embd.weight"])} | dict(keys)).items():
        stated.pop(f"{architecture}.{name}", None)
        if value is not None:
            stated[f"{architecture}.{name}"] = value, gguf.GGUFValueType[_TYPES.get(type(value), "ARRAY")]
    for name, typed in stated.items():
        writer.add_key_value(name, *typed)
    writer.add_tokenizer_model("none")
    for name, values in arrays.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return out
