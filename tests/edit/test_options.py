"""What each option of `edit` does to a value, as gguf reads it back."""

import codecs
import json

import numpy as np
import pytest

import ggufscope
from ggufscope.reports.strict_json import strict
from tests.support.command import run, run_json
from tests.support.gguf_bytes import ARR, STR, U32, U64, write
from tests.support.reference import plain_reader
from tests.support.tiny_models import TURN_END, TURN_START, tiny_bpe_llama, tiny_llama

pytestmark = pytest.mark.usefixtures("render_once")
EOS, TYPES = "tokenizer.ggml.eos_token_id", "tokenizer.ggml.token_type"


def field(path, key):
    found = plain_reader(path).fields.get(key)
    return found and ("[]".join(kind.name.lower() for kind in found.types[:0:-1] or found.types), found.contents())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.gguf"


@pytest.mark.parametrize(
    ("option", "kind", "value"),
    [
        ("llama.context_length=4096", "uint32", 4096),
        ("llama.context_length = 4.096e3", "uint32", 4096),
        ("llama.rope.freq_base=500000", "float32", 5e5),
        ("llama.rope.scaling.factor=4", "float32", 4.0),
        ("llama.attention.head_count_kv=[2, 2]", "int32", [2, 2]),
        ("general.name=a=b: 5", "string", "a=b: 5"),
        ("general.name=", "string", ""),
        ("general.version=2", "string", "2"),
        ("general.file_type=q4_k_m", "uint32", 15),
        ('general.tags=["é", "1"]', "string", ["é", "1"]),
        ("tokenizer.ggml.add_space_prefix=FALSE", "bool", False),
        (f"{EOS}=<|im_end|>", "uint32", TURN_END),
        ("tokenizer.ggml.padding_token_id= the", "uint32", 288),
        ("my.count=7", "uint32", 7),
        ("my.id=007", "string", "007"),
        ("my.version=1.10", "string", "1.10"),
        ("my.rate=0.5", "float32", 0.5),
        ("my.big:U64=18446744073709551615", "uint64", 2**64 - 1),
        ("my.small:int8=-128", "int8", -128),
        ("my.text:string=7", "string", "7"),
    ],
)
def test_a_value_gets_its_keys_type(tiny, out, option, kind, value):
    run("edit", tiny, "--out", out, "--set", option)
    assert field(out, option.partition("=")[0].partition(":")[0].strip()) == (kind, value)


def test_a_key_keeps_its_own_type_unless_llama_cpp_requires_another(tmp_path, out):
    metadata, tensors = tiny_llama()
    write(path := tmp_path / "m.gguf", metadata | {"llama.context_length": (U64, 8), "my.n": (U64, 8)}, tensors)
    run("edit", path, "--out", out, "--set", "llama.context_length=16", "--set", "my.n=16")
    assert (field(out, "llama.context_length"), field(out, "my.n")) == (("uint32", 16), ("uint64", 16))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--set llama.block_count=-1", "whole numbers from 0 to 4294967295"),
        ("--set llama.block_count=4294967296", "whole numbers from 0 to 4294967295"),
        ("--set llama.block_count=1.5", "does not fit uint32"),
        ("--set llama.block_count=1e999999999", "does not fit uint32"),
        ("--set llama.block_count=nan", "does not fit uint32"),
        ("--set x:int8=128", "from -128 to 127"),
        ("--set llama.rope.freq_base=1e39", "3.4e+38"),
        ("--set llama.rope.freq_base=1e-60", "1.4e-45"),
        ("--set llama.rope.freq_base=1,5", "does not fit float32"),
        ("--set tokenizer.ggml.add_bos_token=maybe", "true or false"),
        ("--set general.tags=a", "a list in JSON"),
        ("--set x:uint33=1", '"uint33" is no type'),
        ("--set general.name", "has no value"),
        ("--set general.*=x", "--set takes one key"),
        ("--set =1", "A key needs a name"),
        ("--set general.alignment=48", "power of two"),
        (f"--set {EOS}=<|nope|>", "neither an id nor one of the vocabulary's tokens"),
        (f"--set {TYPES}[301]=1", "300 items, numbered from 0 to 299"),
        (f"--set {TYPES}[1]=special", "NORMAL, UNKNOWN, CONTROL"),
        ("--set general.name[0]=a", "it is no array"),
        ("--set general.name=a --remove general.name", "changed twice"),
        ("--remove general.nam", "Did you mean general.name"),
        ("--remove-tensor output", "has no tensor output"),
        ("--rename-tensor output.weight=token_embd.weight", "Two tensors would be named token_embd.weight"),
        ("--rename-tensor blk.0.*=x", "as many *"),
        ("--set-file general.name=/none", "Cannot read /none"),
        ("--take template", "Name the model"),
    ],
)
def test_what_does_not_fit_is_refused_and_nothing_is_written(tiny, out, options, complaint):
    assert complaint in run("edit", tiny, "--out", out, *options.split(), status=2).stderr
    assert list(out.parent.iterdir()) == [tiny]


def test_a_token_is_found_by_the_text_that_it_has_after_the_edit(tmp_path, out):
    write(path := tmp_path / "m.gguf", *tiny_bpe_llama())
    options = [f"{EOS}=<|done|>", f"tokenizer.ggml.tokens[{TURN_START}]=<|done|>", f"{TYPES}[5]=user-defined"]
    options += [r"tokenizer.ggml.eom_token_id=\n"]
    (result,) = run_json("edit", path, "--out", out, *(f"--set={each}" for each in options))["models"]
    tokens = field(out, "tokenizer.ggml.tokens")[1]
    assert [tokens[field(out, key)[1]] for key in (EOS, "tokenizer.ggml.eom_token_id")] == ["<|done|>", "Ċ"]
    assert field(out, TYPES)[1][4:7] == [1, 4, 1]
    assert {"key": TYPES, "index": 5, "old": 1, "new": 4}.items() <= result["changes"][0].items()


def test_items_are_removed_by_the_places_that_they_had(tmp_path, out):
    write(path := tmp_path / "m.gguf", {"general.tags": (ARR, (STR, list("abcd"))), "q.a": (U32, 1), "q.b": (U32, 1)})
    options = "--remove general.tags[0] --set general.tags[3]=D --remove general.tags[1] --remove q.*"
    run("edit", path, "--out", out, *options.split())
    with ggufscope.open(out) as model:
        assert dict(model.metadata) == {"general.tags": ["c", "D"]}


@pytest.mark.parametrize(
    "data", [b"a\n\xc3\xa9\n", codecs.BOM_UTF8 + b"a\r\n\xc3\xa9\r\n", "a\r\né\r".encode("utf-16")]
)
def test_named_templates_are_read_as_chat_reads_them_and_are_listed(tiny, tmp_path, out, data):
    (template := tmp_path / "t.jinja").write_bytes(data)
    run("edit", tiny, "--out", out, *(f"--set-file=tokenizer.chat_template.{name}={template}" for name in ("rag", "b")))
    assert field(out, "tokenizer.chat_template.rag") == ("string", "a\né\n")
    assert field(out, "tokenizer.chat_templates") == ("string", ["rag", "b"])
    run("edit", out, "--out", one := tmp_path / "one.gguf", "--remove", "tokenizer.chat_template.rag")
    assert field(one, "tokenizer.chat_templates") == ("string", ["b"])
    run("edit", one, "--out", none := tmp_path / "none.gguf", "--remove", "tokenizer.chat_template.b")
    assert none.read_bytes() == tiny.read_bytes()


def test_two_tensors_swap_names(tiny, out):
    run("edit", tiny, "--out", out, "--rename-tensor", "*_gate.*=*_up.*", "--rename-tensor", "*_up.*=*_gate.*")
    old, new = ({each.name: each.data.tobytes() for each in plain_reader(path).tensors} for path in (tiny, out))
    assert new["blk.1.ffn_up.weight"] == old["blk.1.ffn_gate.weight"] != new["blk.1.ffn_gate.weight"]


def test_an_added_error_exits_1_and_one_that_was_there_does_not(tiny, tmp_path, out):
    done = run("edit", tiny, "--out", out, "--set", "llama.block_count=3", "--json", status=1)
    (result,) = json.loads(done.stdout)["models"]
    assert [each["code"] for each in result["added_errors"]] == ["layer-count"]
    assert "The edit adds 1 error" in done.stderr
    assert result["findings"] == run_json("check", out, status=1)["findings"]
    (again,) = run_json("edit", out, "--out", tmp_path / "again.gguf", "--set", "general.name=x")["models"]
    assert (again["added_errors"], again["findings"]) == ([], result["findings"])


def test_what_is_left_of_an_error_is_not_added(tmp_path, out):
    metadata, tensors = tiny_llama()
    del metadata["llama.context_length"], metadata["llama.embedding_length"]
    write(path := tmp_path / "m.gguf", metadata, tensors)
    (result,) = run_json("edit", path, "--out", out, "--set", "llama.context_length=64")["models"]
    assert any("llama.embedding_length" in each["message"] for each in result["findings"])


def test_a_token_is_numbered_after_others_are_removed(tiny, out):
    run("edit", tiny, "--out", out, "--set", f"{EOS}=<|im_end|>", "--remove", "tokenizer.ggml.tokens[290]", status=1)
    assert field(out, EOS)[1] == TURN_END - 1


def test_a_tokenizer_config_is_not_taken_for_a_template(tiny, tmp_path, out):
    (config := tmp_path / "tokenizer_config.json").write_text('{"chat_template": "x"}')
    done = run("edit", tiny, "--out", out, "--set-file", f"tokenizer.chat_template={config}", status=2)
    assert "--take template" in done.stderr


def test_a_mistyped_key_gets_a_note_and_text_from_the_file_stays_text(tmp_path, out):
    metadata, tensors = tiny_llama()
    write(path := tmp_path / "m.gguf", metadata | {"\x1b[2Jk": (STR, "\x1b[31m")}, tensors)
    done = run("edit", path, "--out", out, "--set", "eos_token_id=2", "--set", "\x1b[2Jk=\x07")
    assert f"Did you mean {EOS}?" in done.stderr
    assert r'Set \x1b[2Jk: "\x1b[31m" → "\x07"' in done.stdout


def test_save_gives_what_the_command_prints_and_takes_python_values(tiny, tmp_path, out):
    options = ["--set", f"{EOS}=<|im_end|>", "--set", "my.a:int16[]=[1,2]", "--set", "my.b:string=5"]
    options += ["--set", "my.c:float32=2", "--remove", "general.type"]
    (printed,) = run_json("edit", tiny, "--out", out, *options)["models"]
    expected = out.rename(tmp_path / "expected.gguf")
    values = {"my.a": np.array([1, 2], "i2"), "my.b": "5", "my.c": 2.0, EOS: "<|im_end|>"}
    with ggufscope.open(tiny) as model:
        assert not model.save(out, set=values, dry_run=True).written and not out.exists()
        assert strict(model.save(out, set=values, remove="general.type")) == printed
        assert model.metadata[EOS] == 2
        for value, complaint in [(5, "holds text, not int"), (None, "NoneType"), ({}, "dict")]:
            with pytest.raises(ggufscope.Error, match=complaint):
                model.save(tmp_path / "no.gguf", set={"general.name": value})
    assert out.read_bytes() == expected.read_bytes()
