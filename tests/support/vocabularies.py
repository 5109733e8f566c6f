"""Vocabulary-only GGUF files, and what llama-tokenize makes of a text with one."""

import asyncio
import base64
import json
import os
import subprocess
from functools import cache
from pathlib import Path

import tokenizers
from huggingface_hub import hf_hub_download

from ggufscope.tokenizer.llama_cpp.families import FAMILIES
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PRE_TOKENIZERS
from ggufscope.tokenizer.loading import tokenizer_of
from tests.support import ggml
from tests.support.gguf_bytes import ARR, BOOL, F32, I32, STR, U8, U32, write
from tests.support.inner import model_of
from tests.support.texts import random_texts
from tests.support.tiny_models import BYTE, CONTROL, NORMAL, UNKNOWN, tiny_llama

USER_DEFINED = 4
PUBLIC_VOCABULARIES = (
    sorted(Path(os.environ["GGUFSCOPE_VOCAB"]).glob("*.gguf")) if "GGUFSCOPE_VOCAB" in os.environ else []
)
BREAK = "<|break|>"
SPECIAL = {BREAK: CONTROL, "<s>": CONTROL, "<|im_end|>": CONTROL, "<think>": USER_DEFINED, "k>x": USER_DEFINED}


def load(path):
    return asyncio.run(tokenizer_of(model_of(path)))


def encode(tokenizer, text, **switches):
    return asyncio.run(tokenizer.encode(text, **switches))


def llama_tokenize(path, text, *flags):
    command = [ggml.prefix() / "bin" / "llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", *flags]
    done = subprocess.run(command, input=text.encode("utf-8", "surrogateescape"), capture_output=True)
    assert done.returncode == 0, done.stderr[-1500:].decode(errors="replace")
    return json.loads(done.stdout)


def write_vocabulary(path, model, tokens, types, *, merges=None, scores=None, name="test", **keys):
    """Further keys go under tokenizer.ggml, as strings, bools, ids, or (type, content)."""
    metadata = {key: value for key, value in tiny_llama()[0].items() if not key.startswith("tokenizer.")}
    lists = {"tokens": (STR, tokens), "token_type": (I32, types), "merges": (STR, merges), "scores": (F32, scores)}
    lists = {
        key: value if isinstance(value, tuple) else (ARR, (kind, value))
        for key, (kind, value) in lists.items()
        if value
    }
    keys = {"model": model} | lists | keys
    for key, value in keys.items():
        if value is not None:
            kind = {str: STR, bool: BOOL, int: U32}.get(type(value))
            metadata[f"tokenizer.ggml.{key}"] = value if kind is None else (kind, value)
    write(path, metadata | {"general.name": (STR, name)})
    return path


def sample_texts(seed=0, count=150):
    return random_texts(seed, count, [token for token in SPECIAL if token != BREAK])


@cache
def _trained(byte_level):
    """Trained on the texts as they are, uncut, so that nearly every cut in them changes the ids."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    texts, alphabet = sample_texts(), []
    if byte_level:
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    else:
        texts = [line.replace(" ", "▁") for text in texts for line in text.split("\n")]
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=6000, initial_alphabet=alphabet, limit_alphabet=400, max_token_length=12, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return [token for token in model["vocab"] if token not in SPECIAL], [" ".join(pair) for pair in model["merges"]]


def write_trained(path, model, more=(), **keys):
    """A vocabulary of any tokenizer model, with `more` tokens at its end. Each has tokens that no merge makes."""
    family = FAMILIES.get(model, FAMILIES["gpt2"])
    pre = PRE_TOKENIZERS.get(family.pre or keys.get("pre"), PRE_TOKENIZERS["default"])
    byte_level = family.is_bpe and pre.spelling == "bytes"
    trained, merges = _trained(byte_level)
    normal = list(dict.fromkeys([*trained, "Ġreturn", "SELECT", "def", *([] if byte_level else ["\n\n"]), *more]))
    if model.startswith("plamo"):
        normal = [token.replace("▁", " ") for token in normal]
    single_bytes = [] if byte_level else [f"<0x{byte:02X}>" for byte in range(256)]
    tokens = [*SPECIAL, *single_bytes, *normal]
    types = [*SPECIAL.values(), *[BYTE] * len(single_bytes), *[NORMAL] * len(normal)]
    scores = [-float(i // 7) if model == "llama" else -1 - i % 3 / 7 for i in range(len(tokens))]  # with ties
    usual = {"merges": merges} if family.is_bpe else {"scores": scores}
    usual |= {"bos_token_id": 1, "eos_token_id": 2} | ({"unknown_token_id": 0} if pre.unknown_token else {})
    return write_vocabulary(path, model, tokens, types, **usual | keys)


def write_t5(path, **keys):
    """As llama.cpp's converter lays out t5-small's vocabulary."""
    description = json.loads(Path(hf_hub_download("google-t5/t5-small", "tokenizer.json")).read_text("utf-8"))
    tokens, scores = map(list, zip(*description["model"]["vocab"], strict=True))
    types = [CONTROL, CONTROL, UNKNOWN, *[NORMAL] * (len(tokens) - 3), CONTROL, USER_DEFINED]
    character_map = base64.b64decode(description["normalizer"]["precompiled_charsmap"])
    keys = {"add_space_prefix": True, "remove_extra_whitespaces": True} | keys
    tokens, scores = [*tokens, BREAK, "\uff21\uff22>"], [*scores, 0, 0]
    return write_vocabulary(
        path, "t5", tokens, types, scores=scores, precompiled_charsmap=(ARR, (U8, character_map)), **keys
    )


def write_bert(path, **keys):
    words = Path(hf_hub_download("google-bert/bert-base-uncased", "vocab.txt")).read_text("utf-8").split("\n")[:-1]
    marked = [word if word[0] + word[-1] == "[]" else word[2:] if word[:2] == "##" else f"▁{word}" for word in words]
    types = [CONTROL if word in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") else NORMAL for word in words]
    return write_vocabulary(path, "bert", [*marked, BREAK], [*types, CONTROL], **keys)
