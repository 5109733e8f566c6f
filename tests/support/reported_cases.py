"""Small model files that recreate what people have reported, with the verdict each one deserves.

The verdicts are model-labelled, each after running the file through llama.cpp. `CASES` holds one per file:

    file      the name of the file to open
    opens     whether an inspector should still show a model's header
    worst     "error": llama.cpp refuses the file or would give garbage
              "warning": it loads but likely misbehaves, or it needs some other build or runtime
              "none": healthy
    deep      whether the fault shows only when tensor values are read
    mentions  case-insensitive substrings that the messages must contain, apart from the name of
              the opened file (empty when healthy)
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from tests.support.gguf_bytes import ARR, I32, STR, U32, U64, Tensor, write
from tests.support.tiny_models import (
    CONTROL,
    HEAD_SIZE,
    NORMAL,
    Q8_0_BLOCK,
    TEMPLATE,
    TURN_END,
    TYPE_F16,
    TYPE_F32,
    TYPE_Q4_K,
    TYPE_Q8_0,
    VOCAB,
    WIDTH,
    items,
    named,
    opaque,
    swapped,
    tiny_bpe_llama,
    tiny_llama,
    weights,
    write_safetensors,
    write_shards,
)

Maker = Callable[[Path], None]


@dataclass(frozen=True)
class Case:
    make: Maker  # writes the file; its docstring is the cause
    file: str
    opens: bool
    worst: Literal["error", "warning", "none"]
    deep: bool
    mentions: tuple[str, ...]
    base: str | None  # the file that it must be held against


CASES: list[Case] = []


def case(worst, *mentions, suffix=".gguf", opens=True, deep=False, base=None, among=CASES):
    def register(make: Maker) -> Maker:
        among.append(Case(make, make.__name__ + suffix, opens, worst, deep, mentions, base))
        return make

    return register


# Valid files, which some readers refuse or misread.


@case("none")
def healthy(path: Path) -> None:
    """Nothing is wrong with this model."""
    write(path, *tiny_llama())


@case("none")
def alignment_64(path: Path) -> None:
    """The file is valid: its tensor data starts on a 64-byte boundary, as general.alignment says."""
    metadata, tensors = tiny_llama()
    metadata["general.alignment"] = (U32, 64)
    # Lengthen the header until a reader that assumes 32 would look for the data in the wrong place.
    if write(path, metadata, tensors)["token_embd.weight"] % 64 == 0:
        metadata["general.name"] = (STR, "Tiny Llama" + " x" * 16)
    write(path, metadata, tensors, alignment=64)


@case("none")
def per_layer_heads(path: Path) -> None:
    """The file is valid: each layer has its own number of key/value heads."""
    metadata, tensors = tiny_llama()
    # "deci" has llama's tensors, but lets their shapes differ from layer to layer.
    metadata = {key.replace("llama.", "deci."): value for key, value in metadata.items()}
    metadata["general.architecture"] = (STR, "deci")
    metadata["deci.attention.head_count_kv"] = (ARR, (I32, [2, 1]))
    narrow = [weights(f"blk.1.attn_{x}.weight", (WIDTH, HEAD_SIZE)) for x in "kv"]
    write(path, metadata, swapped(tensors, *narrow))


@case("none", suffix=".safetensors")
def scalar_and_empty(path: Path) -> None:
    """The file is valid: safetensors allows tensors with no dimensions and with no elements."""
    scalar = ("F32", [], struct.pack("<f", 2.5))
    matrix = ("F16", [8, 32], weights("proj.weight", (32, 8), TYPE_F16).data)
    write_safetensors(path, {"logit_scale": scalar, "marker": ("F32", [0], b""), "proj.weight": matrix})


@case("none", suffix=".safetensors")
def float8(path: Path) -> None:
    """The file is valid: its weights are 8-bit floats."""
    finite = bytes([*range(120), *range(128, 248)])
    write_safetensors(path, {"up.weight": ("F8_E4M3", [15, 16], finite), "down.weight": ("F8_E5M2", [16, 15], finite)})


@case("warning", "endian")
def big_endian(path: Path) -> None:
    """The file is big-endian, so it loads only on a big-endian machine unless it is converted."""
    metadata, tensors = tiny_llama()
    layouts = {TYPE_F32: "<f4", TYPE_F16: "<f2", TYPE_Q8_0: Q8_0_BLOCK}
    for t in tensors:
        t.data = np.frombuffer(t.data, layouts[t.type_id]).byteswap().tobytes()
    write(path, metadata, tensors, order=">")


@case("warning", "144")
def fork_tensor_type(path: Path) -> None:
    """A tensor has type 144, which mainline llama.cpp lacks, so the file needs the fork that made it."""
    metadata, tensors = tiny_llama()
    write(path, metadata, swapped(tensors, opaque("blk.0.ffn_up.weight", (WIDTH, 512), 144, 512 * 140)))


@case("warning", "architecture")
def diffusion_without_metadata(path: Path) -> None:
    """The file has no general.architecture, so only a runtime that guesses from tensor names can use it."""
    names = ["img_in.weight", "double_blocks.0.img_attn.proj.weight", "final_layer.linear.weight"]
    write(path, {}, [weights(name, (64, 64)) for name in names])


# Files that did not arrive, or were not written, whole.


@case("error", "blk.1.ffn_up.weight")
def truncated(path: Path) -> None:
    """The file ends inside blk.1.ffn_up.weight, so the download or copy is incomplete."""
    offsets = write(path, *tiny_llama())
    path.write_bytes(path.read_bytes()[: offsets["blk.1.ffn_up.weight"] + 1000])


@case("error", "LFS", opens=False)
def pointer(path: Path) -> None:
    """This is a Git LFS pointer: the model itself was never fetched."""
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 8151234560\n")


@case("error", "zero", opens=False)
def blank_header(path: Path) -> None:
    """The header is all zeros, as it is when quantizing stops before the header is written last."""
    start = write(path, *tiny_llama())["token_embd.weight"]
    path.write_bytes(bytes(start) + path.read_bytes()[start : start + 400_000])


@case("error", "GGML", suffix=".bin", opens=False)
def old_format(path: Path) -> None:
    """This is GGJT, a GGML format from before GGUF, which must be converted or replaced."""
    header = b"tjgg" + struct.pack("<8I", 3, VOCAB, WIDTH, 256, 4, 2, HEAD_SIZE, 1)
    path.write_bytes(header + b"".join(struct.pack("<IBf", 1, i % 256, 0) for i in range(VOCAB)))


@case("error", "00002-of-00003", suffix="-00001-of-00003.gguf")
def missing_shard(path: Path) -> None:
    """The second of the model's three files is not in the folder."""
    write_shards(path, 3)[1].unlink()


# Faults in the tensor table and the hyperparameters.


@case("error", "token_embd.weight", "302", "300")
def added_tokens(path: Path) -> None:
    """The vocabulary has 302 tokens but the embedding has 300 rows: it was not resized for added tokens."""
    metadata, tensors = tiny_llama()
    items(metadata, "tokenizer.ggml.tokens").extend(["<pad>", "<sep>"])
    items(metadata, "tokenizer.ggml.scores").extend([0, 0])
    items(metadata, "tokenizer.ggml.token_type").extend([CONTROL, CONTROL])
    write(path, metadata, tensors)


@case("error", "blk.1.ffn_down.weight")
def missing_tensor(path: Path) -> None:
    """The model needs blk.1.ffn_down.weight, which the conversion left out."""
    metadata, tensors = tiny_llama()
    tensors.remove(named(tensors, "blk.1.ffn_down.weight"))
    write(path, metadata, tensors)


@case("error", "llama.context_length")
def wrong_key_type(path: Path) -> None:
    """llama.context_length is stored as a 64-bit integer, and llama.cpp accepts only a uint32."""
    metadata, tensors = tiny_llama()
    write(path, metadata | {"llama.context_length": (U64, 2048)}, tensors)


@case("error", "blk.0.attn_q.weight")
def duplicate_tensor(path: Path) -> None:
    """Two tensors are named blk.0.attn_q.weight, as when two copies of a checkpoint are converted together."""
    metadata, tensors = tiny_llama()
    write(path, metadata, [*tensors, named(tensors, "blk.0.attn_q.weight")])


@case("error", "vision_tower")
def long_tensor_name(path: Path) -> None:
    """A tensor's name is 64 bytes long, and llama.cpp allows at most 63."""
    metadata, tensors = tiny_llama()
    name = "model.vision_tower.vision_model.encoder.layers.10.mlp.fc1.weight"
    write(path, metadata, [*tensors, weights(name, (32, 32))])


@case("error", "blk.0.ffn_down.weight", "384", "256")
def partial_block(path: Path) -> None:
    """blk.0.ffn_down.weight has rows of 384 values, which Q4_K's blocks of 256 cannot hold."""
    metadata, tensors = tiny_llama(ffn=384)
    write(path, metadata, swapped(tensors, opaque("blk.0.ffn_down.weight", (384, WIDTH), TYPE_Q4_K, 384 * 144)))


@case("error", "Q4_0_4_8")
def removed_tensor_type(path: Path) -> None:
    """llama.cpp no longer reads Q4_0_4_8 tensors; a plain Q4_0 file replaces this one."""
    metadata, tensors = tiny_llama()
    write(path, metadata, swapped(tensors, opaque("blk.0.attn_q.weight", (WIDTH, WIDTH), 32, 2048 * 18)))


# Faults in the tokenizer and the chat template.


@case("error", "merges")
def bpe_without_merges(path: Path) -> None:
    """The BPE tokenizer has no tokenizer.ggml.merges, so the model must be converted again."""
    metadata, tensors = tiny_bpe_llama()
    del metadata["tokenizer.ggml.merges"]
    write(path, metadata, tensors)


@case("warning", "tokenizer.ggml.pre")
def bpe_without_pre(path: Path) -> None:
    """With no tokenizer.ggml.pre, llama.cpp splits text by a default rule that may not be the model's."""
    metadata, tensors = tiny_bpe_llama()
    del metadata["tokenizer.ggml.pre"]
    write(path, metadata, tensors)


@case("warning", "eos", "300")
def eos_out_of_range(path: Path) -> None:
    """The EOS id is 300, one past the last token, so llama.cpp ignores it and uses a default."""
    metadata, tensors = tiny_llama()
    write(path, metadata | {"tokenizer.ggml.eos_token_id": (U32, VOCAB)}, tensors)


@case("warning", "<|im_end|>")
def turn_end_not_control(path: Path) -> None:
    """<|im_end|> is typed as ordinary text, so a runtime may split it up and never stop a reply."""
    metadata, tensors = tiny_llama()
    items(metadata, "tokenizer.ggml.token_type")[TURN_END] = NORMAL
    write(path, metadata, tensors)


@case("error", "template")
def template_syntax(path: Path) -> None:
    """The chat template is not valid Jinja: a condition stops short after "and"."""
    metadata, tensors = tiny_llama()
    broken = TEMPLATE.replace("add_generation_prompt", "add_generation_prompt and")
    write(path, metadata | {"tokenizer.chat_template": (STR, broken)}, tensors)


# Faults in the values, and in files that go with a model.


@case("error", "blk.0.ffn_down.weight", "NaN", deep=True)
def nan_scale(path: Path) -> None:
    """One block of blk.0.ffn_down.weight has a NaN scale, which spreads to every output."""
    metadata, tensors = tiny_llama()
    tensor = named(tensors, "blk.0.ffn_down.weight")
    blocks = np.frombuffer(tensor.data, Q8_0_BLOCK).copy()
    blocks["scale"][777] = np.nan
    tensor.data = blocks.tobytes()
    write(path, metadata, tensors)


@case("warning", "blk.0.ffn_gate.weight", "zero", deep=True)
def blank_tensor(path: Path) -> None:
    """blk.0.ffn_gate.weight is all zeros, which suggests that part of the file was never written."""
    metadata, tensors = tiny_llama()
    tensor = named(tensors, "blk.0.ffn_gate.weight")
    tensor.data = len(tensor.data)
    write(path, metadata, tensors)


@case("warning", "blk.1.ffn_down_exps", "expert", deep=True)
def imatrix_unused_expert(path: Path) -> None:
    """Calibration never reached one expert of blk.1.ffn_down_exps, so it will be quantized unguided."""
    metadata = {
        "general.type": (STR, "imatrix"),
        "imatrix.datasets": (ARR, (STR, ["calibration.txt"])),
        "imatrix.chunk_count": (U32, 1),
        "imatrix.chunk_size": (U32, 512),
    }
    tensors = []
    for layer, used in enumerate(([300, 200, 274, 250], [500, 324, 0, 200])):
        name, counts = f"blk.{layer}.ffn_down_exps.weight", np.array(used, "<f4")
        sums = counts[:, None] * np.random.default_rng(layer).uniform(0.1, 1, (4, 512))
        tensors.append(Tensor(f"{name}.in_sum2", (512, 4), TYPE_F32, sums.astype("<f4").tobytes()))
        tensors.append(Tensor(f"{name}.counts", (1, 4), TYPE_F32, counts.tobytes()))
    write(path, metadata, tensors)


@case("error", "direction.0")
def control_vector_layer_0(path: Path) -> None:
    """The control vector has a direction.0, and llama.cpp accepts directions only from layer 1 on."""
    metadata = {
        "general.architecture": (STR, "controlvector"),
        "controlvector.model_hint": (STR, "llama"),
        "controlvector.layer_count": (I32, 2),
    }
    write(path, metadata, [weights(f"direction.{i}", (WIDTH,), TYPE_F32) for i in range(2)])
