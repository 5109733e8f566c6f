"""The library works off the main thread, where no signal can stop a regular expression."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers

import ggufscope
from ggufscope import deadline
from ggufscope.errors import LimitError
from tests.support.checkpoints import put
from tests.support.texts import random_texts

RUNAWAY = {"Regex": "(a|aa)+b"}
MODEL = {"type": "BPE", "vocab": {"a": 0, "b": 1, "a" * 99: 2}, "merges": []}


@pytest.mark.parametrize(
    "stage",
    [
        {"pre_tokenizer": {"type": "Split", "pattern": RUNAWAY, "behavior": "Isolated", "invert": False}},
        {"normalizer": {"type": "Replace", "pattern": RUNAWAY, "content": "b"}},
        {"decoder": {"type": "Replace", "pattern": RUNAWAY, "content": "b"}},
    ],
    ids=lambda stage: next(iter(stage)),
)
def test_a_runaway_pattern_is_stopped_and_the_model_stays_usable(tmp_path, monkeypatch, stage):
    put(tmp_path, {"tokenizer.json": {"model": MODEL} | stage})
    with ggufscope.open(tmp_path) as model, ThreadPoolExecutor() as pool:
        before = model.tokenize("aab"), model.detokenize([0, 1])
        with monkeypatch.context() as patch:
            patch.setattr(deadline, "PATTERN_SECONDS", 0.3)
            with pytest.raises(ggufscope.Error, match="ran past the limit"):
                pool.submit(lambda: (model.tokenize("a" * 99), model.detokenize([2]))).result()
        assert (model.tokenize("aab"), model.detokenize([0, 1])) == before


def test_python_code_is_stopped_in_any_thread():
    def spin():
        with deadline.within(0.05, "Too slow."):
            while True:
                pass

    with ThreadPoolExecutor() as pool, pytest.raises(LimitError, match="Too slow"):
        pool.submit(spin).result()


def test_sound_patterns_cut_as_in_tokenizers(tmp_path):
    patterns = (r"\p{N}{1,3}", r"(?i:'s|'t)| ?\p{L}+|\s*", r"(?=e)")
    steps = [tokenizers.pre_tokenizers.Split(tokenizers.Regex(each), "isolated") for each in patterns]
    reference = tokenizers.Tokenizer(tokenizers.models.BPE())
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)
    texts = random_texts(3, 40)
    reference.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(vocab_size=2000, show_progress=False))
    put(tmp_path, {"tokenizer.json": json.loads(reference.to_str())})
    with ggufscope.open(tmp_path) as model:
        assert [model.tokenize(text).ids for text in texts] == [reference.encode(text).ids for text in texts]
