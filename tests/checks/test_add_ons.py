"""GGUF adapters, control vectors and importance matrices, alone and beside a model."""

import subprocess

import pytest

from tests.support import ggml
from tests.support.changes import MODELS, alarms, complete, refusal, zeros
from tests.support.gguf_bytes import ARR, F32, STR, U32, Tensor, write
from tests.support.tiny_models import VOCAB, WIDTH

UP = "blk.0.ffn_up.weight"


@pytest.fixture
def base(tmp_path):
    write(path := tmp_path / "base.gguf", *MODELS["llama"]())
    return path


def made(base, metadata, tensors):
    """A key set to None is dropped."""
    write(path := base.with_name("other.gguf"), {key: value for key, value in metadata.items() if value}, tensors)
    return path


def codes(path, base):
    return [finding.code for finding in alarms(path, base)]


def lora(name=UP, a=(WIDTH, 4), b=(4, 512)):
    return [zeros(f"{name}.lora_a", a), zeros(f"{name}.lora_b", b)]


@pytest.mark.parametrize(
    ("keys", "tensors", "expected"),
    [
        ({}, lora() + lora("token_embd.weight", (4, VOCAB), (4, WIDTH)), []),
        ({"adapter.type": None}, lora(), ["adapter-key"]),
        ({"adapter.type": (STR, "dora")}, lora(), ["adapter-key"]),
        ({"general.type": None}, lora(), ["adapter-key"]),
        ({"adapter.lora.alpha": (U32, 8)}, lora(), ["adapter-key"]),
        ({"adapter.alora.invocation_tokens": (ARR, (F32, [1]))}, lora(), ["adapter-key"]),
        ({}, lora()[:1], ["adapter-tensor"]),
        ({}, lora(b=(8, 512)), ["adapter-tensor"]),
        ({}, [*lora(), zeros("blk.0.ffn_up.bias", (512,))], ["adapter-tensor"]),
        ({"general.architecture": (STR, "qwen2")}, lora(), ["adapter-base"]),
        ({}, lora("blk.2.ffn_up.weight"), ["adapter-base"]),
        ({}, lora(a=(128, 4)), ["adapter-base"]),
    ],
)
def test_an_adapter_gets_a_finding_just_when_llama_cpp_refuses_it(has_llama_cpp, base, keys, tensors, expected):
    healthy = {"general.type": (STR, "adapter"), "general.architecture": (STR, "llama"), "adapter.type": (STR, "lora")}
    path = made(base, healthy | {"adapter.lora.alpha": (F32, 8)} | keys, tensors)
    assert codes(path, base) == expected
    assert not has_llama_cpp or bool(refusal(base, "--lora", path)) == bool(expected)


@pytest.mark.parametrize(
    ("tensors", "expected", "refused"),
    [
        ([zeros("direction.1", (WIDTH,))], [], False),
        ([zeros("direction.0", (WIDTH,))], ["control-vector"], True),
        ([zeros("layer.1", (WIDTH,))], ["control-vector"], True),
        ([zeros("direction.1", (WIDTH,), 1)], ["control-vector"], True),
        ([zeros("direction.1", (WIDTH, 2))], ["control-vector"], True),
        ([zeros("direction.1", (WIDTH,)), zeros("direction.2", (8,))], ["control-vector"], True),
        ([zeros("direction.1", (128,))], ["control-vector-base"], True),
        ([zeros("direction.2", (WIDTH,))], [], False),
        ([zeros("direction.3", (WIDTH,))], ["control-vector-base"], True),
    ],
)
def test_a_control_vector_gets_an_error_just_when_llama_cpp_refuses_it(has_llama_cpp, base, tensors, expected, refused):
    path = made(base, {"general.architecture": (STR, "controlvector")}, tensors)
    found = alarms(path, base)
    assert [(each.code, each.severity == "error") for each in found] == [(code, refused) for code in expected]
    # It goes on without the vector, and for long enough to write its log, which it does not do before it ends.
    flags = "--control-vector", path, "-c", "1024", "-n", "900", "--ignore-eos"
    assert not has_llama_cpp or (" E " in complete(base, *flags).stderr) == refused


def sums(width=WIDTH):
    one = b"\x00\x00\x80\x3f"
    return [Tensor(f"{UP}.in_sum2", (width, 1), 0, one * width), Tensor(f"{UP}.counts", (1, 1), 0, one)]


@pytest.mark.parametrize(
    ("keys", "tensors", "expected"),
    [
        ({}, sums(), []),
        ({}, sums()[:1], ["imatrix-incomplete"]),
        ({"imatrix.chunk_size": None}, sums(), ["imatrix-incomplete"]),
        ({}, sums(128), ["imatrix-base"]),
    ],
)
def test_an_imatrix_gets_a_finding_just_when_llama_quantize_refuses_it(has_llama_cpp, base, keys, tensors, expected):
    healthy = {"general.type": (STR, "imatrix"), "imatrix.datasets": (ARR, (STR, ["text"]))}
    path = made(base, healthy | {"imatrix.chunk_count": (U32, 1), "imatrix.chunk_size": (U32, 512)} | keys, tensors)
    assert codes(path, base) == expected
    if has_llama_cpp:
        command = [ggml.prefix() / "bin" / "llama-quantize", "--allow-requantize", "--imatrix", path, base]
        done = subprocess.run([*command, base.with_name("out.gguf"), "Q4_0", "1"], capture_output=True, timeout=60)
        assert bool(done.returncode) == bool(expected)


@pytest.mark.parametrize("name", ["imatrix.gguf", "control-vector.gguf"])
def test_side_files_fit_their_model_and_no_other(samples, base, name):
    assert codes(samples.side_file(name), samples.gguf("Q8_0")) == []
    assert [finding.severity for finding in alarms(samples.side_file(name), base)] == ["error"]
