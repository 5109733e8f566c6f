import json
import subprocess

import pytest
import tokenizers

from tests.support.command import COMMAND, run, run_json
from tests.support.gguf_bytes import ARR, F32, I32, STR, U32, write
from tests.support.tiny_models import items, tiny_bpe_llama, tiny_llama
from tests.support.vocabularies import llama_tokenize


def piped(path, data, *flags):
    return subprocess.run([*COMMAND, "tokenize", path, "--json", *flags], input=data, capture_output=True)


@pytest.mark.parametrize("flags", [[], ["--no-bos"], ["--no-parse-special"]])
def test_ids_are_those_of_llama_tokenize(llama_cpp, tiny, flags):
    text = "the rest<|im_end|> is é\\n"
    assert run_json("tokenize", tiny, text, *flags)["ids"] == llama_tokenize(tiny, text, *flags)


def test_standard_input_is_read_byte_for_byte(has_llama_cpp, tiny):
    data = b"\xef\xbb\xbfthe\r\nend \xff\n"
    result = json.loads(piped(tiny, data, "--no-bos").stdout)
    if has_llama_cpp:
        assert result["ids"] == llama_tokenize(tiny, data.decode("utf-8", "surrogateescape"), "--no-bos")
    assert "".join(result["pieces"]) == " \\xef\\xbb\\xbfthe\r\nend \\xff\n"
    assert result["guess"] is False
    assert json.loads(piped(tiny, b"").stdout)["ids"] == run_json("tokenize", tiny, "")["ids"] == [1]


def test_a_checkpoint_is_tokenized_from_the_files_beside_it_also_on_the_hub(samples, hub):
    folder, text = samples.checkpoint, "<|im_start|>Tokens: 12345  東京\r\n"
    expected = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    hub.add("o/r", *folder.glob("*.json"), folder / "model.safetensors")
    assert run_json("tokenize", folder, text)["ids"] == run_json("tokenize", "o/r", text)["ids"] == expected
    assert hub.bytes_sent() < 4_000_000


def test_text_output_is_safe_on_a_terminal(tiny):
    lines = run("tokenize", tiny, "the\x1b\n<|im_end|>").stdout.splitlines()
    assert lines[0].startswith("5 tokens")
    assert [line.split()[1] for line in lines[1:]] == ["<s>", "␣the", "\\x1b", "↵", "<|im_end|>"]


def test_text_past_the_limit_is_refused(tiny):
    done = piped(tiny, b"a" * 10_000_001)
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"10 MB" in done.stderr


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"pre": (STR, "from-next-year")}, 'pre-tokenizer "from-next-year"'),
        ({"model": (STR, "new")}, 'tokenizer model "new"'),
        ({"model": None}, "no tokenizer.ggml.model"),
        ({"merges": None}, "no tokenizer.ggml.merges"),
        ({"token_type": (ARR, (I32, [1, 1]))}, "2 items for 300 tokens"),
        ({"scores": (F32, 1.0)}, "is float32, not float32[]"),
        ({"add_bos_token": (U32, 1)}, "is uint32, not bool"),
        ({"token_type": (ARR, (I32, [6] * 300))}, "is not spelt like <0x0A>"),
        ({"tokens": (ARR, (STR, ["a", "b", "a\0b"])), "token_type": None}, 'repeats "a"'),
    ],
)
def test_what_is_unknown_or_refused_makes_the_result_a_guess(tmp_path, change, said):
    metadata = tiny_bpe_llama()[0] | {f"tokenizer.ggml.{key}": value for key, value in change.items()}
    write(tmp_path / "m.gguf", {key: value for key, value in metadata.items() if value})
    done = run("tokenize", tmp_path / "m.gguf", "a b", "--json")
    assert json.loads(done.stdout)["guess"] is True
    assert "guess" in done.stderr
    assert said in done.stderr


def test_a_text_that_aborts_llama_cpp_and_a_file_without_tokens_are_explained(tmp_path):
    metadata, _ = tiny_llama()
    items(metadata, "tokenizer.ggml.tokens")[3 + ord("Z")] = "gone"
    write(tmp_path / "m.gguf", metadata)
    assert "<0x5A>" in run("tokenize", tmp_path / "m.gguf", "Z", status=2).stderr
    write(tmp_path / "none.gguf", {})
    assert "No vocabulary" in run("tokenize", tmp_path / "none.gguf", "Z", status=2).stderr


def test_a_header_that_breaks_off_after_the_tokens_makes_the_result_a_guess(tiny):
    data = tiny.read_bytes()
    tiny.write_bytes(data[: data.index(b"tokenizer.ggml.scores")])
    done = run("tokenize", tiny, "the", "--json")
    assert json.loads(done.stdout)["guess"] is True
    assert "cut off" in done.stderr
