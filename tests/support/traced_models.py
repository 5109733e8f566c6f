"""The checkpoints of traced_designs.py, their conversions, and what transformers makes of a prompt.

Run by TORCH_PYTHON, with the folder to write, llama.cpp's source, and optionally the names to make. Writes NAME/,
NAME.gguf in float32, and NAME.npz with input_ids, logits, and the output of each module as a forward hook gives it.
Those of CHECKPOINT_ONLY have no GGUF, and the .npz of those of GGUF_ONLY has only input_ids.
"""

import logging
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parent))
import converted_architectures as made
from architecture_designs import VOCAB
from traced_designs import CHECKPOINT_ONLY, GGUF_ONLY, RELABELLED, TOKENS, TRACED


def hooked(model, ids):
    """As docs/trace.md has it."""
    dump = {"input_ids": ids.numpy()}

    def keep(name, output):
        output = output[0] if isinstance(output, tuple) else output
        if torch.is_tensor(output):
            dump[name] = output.float().numpy().copy()

    hooks = [
        module.register_forward_hook(lambda _, __, output, name=name: keep(name, output))
        for name, module in model.named_modules()
    ]
    with torch.no_grad():
        dump["logits"] = model(ids, use_cache=False).logits.float().numpy()
    for hook in hooks:
        hook.remove()
    return dump


def without_vocabulary(model):
    """llama.cpp then needs a key for its size, which few of the converter's classes write."""
    model.gguf_writer.add_tokenizer_model("none")
    model.gguf_writer.add_vocab_size(VOCAB)


def convert(out, name):
    import gguf

    design, architecture = TRACED[name], name.partition("-")[0]
    design = replace(design, flags=(*design.flags, "--outtype", "f32", "--model-name", "tiny"))
    names = dict.fromkeys(gguf.MODEL_ARCH_NAMES, architecture) if architecture in RELABELLED else {}
    with patch("conversion.TextModel._set_vocab_none", without_vocabulary), patch.dict(gguf.MODEL_ARCH_NAMES, names):
        made.convert(out / name, out / f"{name}.gguf", design)


def make(out, name, tokenizer_files):
    design, folder = TRACED[name], out / name
    model = made.random_model(design.like or name.partition("-")[0], design)
    model.save_pretrained(folder)
    made.amend_config(folder, design)
    made.amend_tensors(folder, design)
    for file, content in tokenizer_files.get(design.tokenizer, {}).items():
        (folder / file).write_bytes(content)
    if name not in CHECKPOINT_ONLY:
        convert(out, name)
    ids = torch.from_numpy(np.random.default_rng(0).integers(20, VOCAB - 1, (1, TOKENS)))
    dump = {"input_ids": ids.numpy()}
    if name not in GGUF_ONLY:
        dump = hooked(type(model).from_pretrained(folder, dtype=torch.float32, attn_implementation="eager"), ids)
    np.savez(out / f"{name}.npz", **dump)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    out, source, *names = sys.argv[1:]
    sys.path[:0] = [source, f"{source}/gguf-py"]
    files = made.make_tokenizers()
    for name in names or TRACED:
        make(Path(out), name, files)
