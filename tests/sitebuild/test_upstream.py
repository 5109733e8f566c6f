import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sitebuild import upstream
from sitebuild.environment import BuildError
from tests.support import ggml

BUILD = Path(__file__).parents[2] / "build.py"
# A file, text in it, what a later release might put before that text, and what is then listed.
ADDITIONS = [
    ("src/llama-arch.cpp", "{ LLM_ARCH_LLAMA4, ", '{ LLM_ARCH_OWL, "owl-2" },', "Architectures: we lack owl-2"),
    ("ggml/include/ggml.h", "GGML_TYPE_COUNT ", "GGML_TYPE_Q3_9 = 77,", "Types: we lack Q3_9 = 77"),
    ("include/llama.h", "LLAMA_FTYPE_GUESSED ", "LLAMA_FTYPE_MOSTLY_Q3_9 = 78,", "File types: we lack Q3_9 = 78"),
    ("src/llama-vocab.cpp", 'tokenizer_model == "rwkv"', 'tokenizer_model == "hoot" ||', "models: we lack hoot"),
    ("src/llama-vocab.cpp", 'tokenizer_pre == "qwen2"', 'tokenizer_pre=="owl" ||', "Pre-tokenizers: we lack owl"),
    ("tools/mtmd/mtmd-impl.h", "{ PROJECTOR_TYPE_LDP, ", '{ OWL, "owl_eye" },', "Projector types: we lack owl_eye"),
    ("conversion/__init__.py", '"AfmoeForCausalLM"', '"OwlForCausalLM": "owl",', "text models: we lack OwlForCausalLM"),
    ("conversion/__init__.py", '"InternVisionModel"', "'OwlVision': 'owl',", "projectors: we lack OwlVision"),
    ("conversion/llama.py", '"VLlama3ForCausalLM"', '"OwletModel",', "omit: we lack OwletModel"),
]


@pytest.fixture
def copy(llama_cpp, tmp_path):
    source = ggml.prefix() / "source"
    for path in {*(source / file for file, *_ in ADDITIONS), *source.glob("conversion/*.py")}:
        (target := tmp_path / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    return tmp_path


def rewrite(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def command(*arguments):
    return subprocess.run([sys.executable, BUILD, "upstream", *arguments], capture_output=True, text=True)


def test_the_reference_has_nothing_that_we_lack(llama_cpp):
    done = command(ggml.prefix() / "source")
    assert (done.returncode, done.stdout.count("we lack none")) == (0, len(ADDITIONS)), done.stdout + done.stderr


def test_one_addition_of_each_kind_is_listed_and_a_comment_is_not(copy):
    for file, anchor, addition, _ in ADDITIONS:
        comment = f"{'#' if file.endswith('.py') else '//'} {addition.replace('wl', 'ld').replace('Q3', 'Q7')}"
        rewrite(copy / file, anchor, f"\n{comment}\n{addition} {anchor}")
    done = command(copy)
    lines = [line for line in done.stdout.splitlines() if "we lack" in line]
    assert done.returncode == 1
    assert all(line.endswith(listed) for line, (*_, listed) in zip(lines, ADDITIONS, strict=True)), lines


def test_what_a_release_has_dropped_is_listed_too(copy):
    rewrite(copy / "tools/mtmd/mtmd-impl.h", '"ldpv2"', '"ldpv3"')
    assert "Projector types: we lack ldpv3\n  Only we have ldpv2\n" in "\n".join(
        upstream.report(upstream.tables_of(copy))
    )


@pytest.mark.parametrize(
    ("file", "word", "cause"),
    [
        ("src/llama-arch.cpp", "LLM_ARCH_NAMES", "Architectures"),
        ("ggml/include/ggml.h", "GGML_TYPE_", "Types"),
        ("include/llama.h", "llama_ftype", "File types"),
        ("src/llama-vocab.cpp", "tokenizer_model ==", "Tokenizer models"),
        ("src/llama-vocab.cpp", "tokenizer_pre ==", "Pre-tokenizers"),
        ("tools/mtmd/mtmd-impl.h", "PROJECTOR_TYPE_NAMES", "Projector types"),
        ("conversion/__init__.py", "MMPROJ_MODEL_MAP", "projectors"),
    ],
)
def test_a_table_that_is_gone_is_an_error(copy, file, word, cause):
    rewrite(copy / file, word, "renamed")
    with pytest.raises(BuildError, match=f"{cause}: the table was not found"):
        upstream.tables_of(copy)
    (copy / file).unlink()
    with pytest.raises(BuildError, match="cannot be read"):
        upstream.tables_of(copy)


@pytest.mark.parametrize(
    ("arguments", "cause"), [([BUILD.parent], "no llama.cpp source tree"), ([], "Name the folder")]
)
def test_anything_but_a_llama_cpp_tree_is_refused(arguments, cause):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
