"""The estimate holds for each command beside it: by llama-fit-params, and by what the programs allocate."""

import re
import socket
import subprocess

import pytest

from ggufscope.memory.offload import Machine, place
from tests.support import ggml
from tests.support.commands_of import commands, estimator_for, memory_flags
from tests.support.recorded_designs import RECORDED
from tests.support.sparse_designs import DESIGNS
from tests.support.sparse_models import fit, measured, transformer

MIB, GIB = 2**20, 2**30


@pytest.mark.parametrize(
    ("design", "context", "cache_type", "machine"),
    [
        ("tied", 8192, "f16", None),
        ("tied", 100, "q4_0", Machine(0, 4 * GIB)),
        ("multi-head", 131072, "f32", None),
        ("experts", 4096, "q8_0", Machine(12 * GIB, None)),
        ("gemma3", 8192, "f16", Machine(4 * GIB, None)),
        ("last-pooled", 8192, "f16", Machine(4 * GIB, None)),
        ("mean-pooled", 8192, "q8_0", Machine(4 * GIB, None)),
        ("reranker", 8192, "f16", Machine(24 * GIB, None)),
        ("encoder", 8192, "f16", None),
        ("windowed-encoder", 8192, "f16", None),
        ("gemma-embedding", 2048, "f16", None),
    ],
)
def test_each_commands_flags_need_no_more(has_llama_cpp, tmp_path, design, context, cache_type, machine):
    path = DESIGNS[design]().write(tmp_path / "m.gguf")
    estimate = estimator_for(path).memory(context, cache_type).total / MIB
    flags = {memory_flags(command) for command in commands(path, context, cache_type, machine).values()} - {None}
    assert {int(each[0]) for each in flags} == {context}
    if has_llama_cpp:
        assert max(sum(measured(path, *each)) for each in flags) == pytest.approx(estimate, rel=0.08)


def allocated(command):
    """MiB of cache and of compute. The program is stopped once it has them."""
    program, *words = ["llama", "bench", *command.words[1:]] if command.name == "bench" else command.words
    words += ["-v"] if command.name == "bench" else ["-v", "-fit", "off", "--no-repack"]
    if command.name == "server":
        with socket.create_server(("127.0.0.1", 0)) as free:
            words += ["--host", "127.0.0.1", "--port", str(free.getsockname()[1])]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    cache = 0
    with subprocess.Popen([ggml.prefix() / "bin" / program, *words], **pipes) as process:
        try:
            for line in process.stdout:
                if match := re.search(rb"(KV|RS|compute) buffer size = +([\d.]+)", line):
                    if match[1] == b"compute":
                        return cache, float(match[2])
                    cache += float(match[2])
        finally:
            process.kill()
    raise AssertionError(f"{program} stopped early")


@pytest.mark.parametrize(
    ("design", "context", "count"),
    [("tied", 700, 5), ("lfm2", 700, 5), ("last-pooled", 4096, 1), ("reranker", 1024, 1), ("encoder", 4096, 1)],
)
def test_each_program_allocates_no_more(llama_cpp, tmp_path, monkeypatch, design, context, count):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "TEXT.txt").write_text("a")
    path = DESIGNS[design]().write(tmp_path / "m.gguf")
    estimate = estimator_for(path).memory(context, "f16")
    built = (command for name, command in commands(path, context).items() if name != "embedding")
    found = {command.name: allocated(command) for command in built if memory_flags(command)}
    assert len(found) == count
    for name, (cache, compute) in found.items():
        assert cache == pytest.approx(estimate.cache / MIB, abs=0.1), name
        assert compute <= estimate.compute / MIB, name


def test_a_refused_cache_type_does_not_fit_and_gets_no_command(has_llama_cpp, tmp_path):
    path = transformer("llama", (2, 320, 640, 4, 4, 1000), 80).write(tmp_path / "m.gguf")
    machine = Machine(8 * GIB, None)
    for cache_type, is_taken in (("f16", True), ("q8_0", False)):
        assert not has_llama_cpp or (fit(path, 512, "-ctk", cache_type, "-ctv", cache_type).returncode == 0) == is_taken
        assert place(estimator_for(path), 512, cache_type, machine).fits == is_taken
        assert ("server" in commands(path, 512, cache_type, machine)) == is_taken


def test_an_architecture_without_flash_attention_takes_no_quantized_cache(has_llama_cpp, tmp_path):
    path = RECORDED["no-flash-attention"]().write(tmp_path / "m.gguf")
    for cache_type, is_taken in (("f8_e4m3", True), ("q8_0", False)):
        assert not has_llama_cpp or (fit(path, 512, "-ctk", cache_type, "-ctv", cache_type).returncode == 0) == is_taken
        assert ("server" in commands(path, 512, cache_type)) == is_taken


def test_the_servers_prompt_cache_is_held_to_the_ram(tiny):
    def words(ram):
        return commands(tiny, machine=Machine(0, ram))["server"].words

    spare = GIB - estimator_for(tiny).memory(64, "f16").total
    assert words(GIB)[-4:-2] == ["--cache-ram", str(spare // 2 // MIB)]
    assert "--cache-ram" not in words(64 * GIB)
