"""Copies of a correct GGUF with one bug planted in each. A bug changes the keys or the stored rows in place."""

import gguf
import numpy as np

from tests.support.gguf_bytes import ARR, Tensor, write


def plant(correct, out, *bugs):
    reader = gguf.GGUFReader(correct)
    keys = {
        key: (field.types[0], (field.types[-1], field.contents()) if field.types[0] == ARR else field.contents())
        for key, field in reader.fields.items()
        if not key.startswith("GGUF.")
    }
    data = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
    for bug in bugs:
        bug(keys, data)
    kept = (each for each in reader.tensors if each.name in data)
    write(out, keys, [Tensor(t.name, tuple(t.shape.tolist()), t.tensor_type, data[t.name].tobytes()) for t in kept])
    return out


def key(name, change):
    return lambda keys, _: keys.update({name: (keys[name][0], change(keys[name][1]))})


def without(name):
    return lambda keys, data: (keys if name in keys else data).pop(name)


def tensors(part, change):
    return lambda _, data: data.update({name: change(rows) for name, rows in data.items() if part in name})


def swap(a, b):
    def bug(_, data):
        for name in [name for name in data if a in name]:
            other = name.replace(a, b)
            data[name], data[other] = data[other], data[name]

    return bug


def reorder_heads(head, *, undo=False):
    """Llama's reordering of Q and K rows, or its inverse."""

    def change(rows):
        halves = (head // 2, 2) if undo else (2, head // 2)
        return rows.reshape(-1, *halves, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)

    return lambda keys, data: [tensors(f"attn_{part}.weight", change)(keys, data) for part in "qk"]


def put(index, value):
    """`value` may be a function of the rows."""

    def change(rows):
        rows[index] = value(rows) if callable(value) else value
        return rows

    return change


def rows_swapped(a, b):
    return put([a, b], lambda rows: rows[[b, a]])
