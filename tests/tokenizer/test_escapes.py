import itertools
import json
import subprocess

import pytest

from ggufscope.tokenizer.spelling import unescaped
from tests.support import ggml
from tests.support.vocabularies import encode, load, write_trained

# Every three characters that matter after a backslash.
RUNS = "|".join("\\" + "".join(run) for run in itertools.product("\\nrt\"'x4aAu0 +-é", repeat=3))


@pytest.mark.parametrize("text", [RUNS, r"\xce\xb1 \u00e9 \x41", r"a\x4", "a\\"], ids=range(4))
def test_escapes_are_read_as_llama_cpp_reads_them(llama_cpp, tmp_path, text):
    path = write_trained(tmp_path / "v.gguf", "llama")
    command = [ggml.prefix() / "bin" / "llama-tokenize", "-m", path, "--stdin", "--ids"]  # it escapes by default
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    assert encode(load(path), unescaped(text)) == json.loads(done.stdout)
