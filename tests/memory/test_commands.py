"""The commands, through a real shell into the real llama.cpp and hf."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import httpx
import pytest
from huggingface_hub.cli import hf
from huggingface_hub.utils import filter_repo_objects

import ggufscope
from ggufscope.memory.offload import Machine
from ggufscope.memory.quoting import command_line
from tests.support import ggml
from tests.support.arch_keys import metadata_of
from tests.support.arch_models import refitted
from tests.support.commands_of import commands
from tests.support.gguf_bytes import BOOL, F32, STR, U32, write
from tests.support.sparse_designs import DESIGNS
from tests.support.sparse_models import qwen3
from tests.support.tiny_models import TYPE_F32, WIDTH, tiny_llama, weights, write_shards

# Each with the spelling that PowerShell 7 passes on unchanged.
POWERSHELL = {
    "plain-Q4_K_M.gguf": "plain-Q4_K_M.gguf",
    "a b,c;d&e|(f)*.gguf": "'a b,c;d&e|(f)*.gguf'",
    "it's \u2018a\u2019 \u201ab\u201b": "'it''s \u2018\u2018a\u2019\u2019 \u201a\u201ab\u201b\u201b'",
    '$(x) $HOME `y` "z" \u201cw\u201d \\': "'$(x) $HOME `y` \"z\" \u201cw\u201d \\'",
    "@a": "'@a'",
    "1kb": "'1kb'",
    "a\n$b`'\u201d\x1b\\n%s\n": '"a$([char]10)$([char]36)b$([char]96)\'$([char]8221)$([char]27)\\n%s$([char]10)"',
}
AWKWARD = '-it\'s a "$(model)" `x`\n\u2019.gguf'
SUBCOMMANDS = {"cli": "cli", "server": "serve", "bench": "bench", "perplexity": "perplexity"}
# Random weights also pick bytes that are not UTF-8, at which llama-cli aborts.
ONE_LETTER = "-st -n 1 -p a --logit-bias 260+100"


def environment():
    return os.environ | {
        "PATH": os.pathsep.join([f"{ggml.prefix()}/bin", str(Path(sys.executable).parent), os.defpath])
    }


def line_of(command, as_app):
    return command.app_line("posix") if as_app else command.line("posix")


def sh(command, more="", status=0, *, as_app=False):
    line = f"{line_of(command, as_app)} {more}"
    done = subprocess.run(["sh", "-c", line], input=b"", capture_output=True, env=environment(), timeout=200)
    assert done.returncode == status, done.stderr[-1500:]
    return (done.stdout + done.stderr).decode(errors="replace")


def logits_of(perplexity, *, as_app=False):
    """From a file, since llama.cpp may end before it has written the last lines of its log."""
    sh(perplexity, "--chunks 1 --save-all-logits logits.bin", as_app=as_app)
    saved = Path("logits.bin").read_bytes()
    Path("logits.bin").unlink()
    assert len(saved) > 2**14  # more than the header and the tokens
    return saved


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("TEXT.txt").write_text("The cat sat on the mat, and the dog lay in the sun. " * 14)
    return tmp_path


def test_a_posix_shell_passes_any_name_on_unchanged():
    names = [*POWERSHELL, AWKWARD, "not utf-8 \udcff1"]
    line = command_line([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *names], "posix")
    assert json.loads(subprocess.check_output(["sh", "-c", line])) == names
    assert "\x1b" not in line


def test_powershell_spellings():
    assert {name: command_line([name], "powershell") for name in POWERSHELL} == POWERSHELL
    assert (
        command_line(["x", "-o", "[a]"], "powershell", "[a]")
        == "if (-not (Test-Path -LiteralPath '[a]')) { x -o '[a]' }"
    )


def test_the_small_model_runs(real, here):
    Path(AWKWARD).symlink_to(real / "smol-Q8_0.gguf")
    found = commands(f"./{AWKWARD}", 64, "q8_0", Machine(0, 4 * 2**30))
    assert "Paris" in sh(found["cli"], "-st -n 12 --temp 0 -p 'What is the capital of France?'")
    in_float8 = commands(f"./{AWKWARD}", 64, "f8_e4m3")["cli"]
    assert "Paris" in sh(in_float8, "-st -n 12 --temp 0 -p 'What is the capital of France?'", as_app=True)
    assert "pp64" in sh(found["bench"], "-r 1 -n 2", as_app=True)
    assert logits_of(found["perplexity"])
    sh(found["imatrix"], "--chunks 1")
    with ggufscope.open(found["imatrix"].creates) as imatrix:
        assert "blk.29.ffn_down.weight.in_sum2" in imatrix.tensors

    with serving(found["server"]) as url:
        assert (
            httpx.get(f"{url}/props", trust_env=False).json()["default_generation_settings"]["n_ctx"] == 256
        )  # padded


def test_the_one_program_does_what_the_separate_ones_do(llama_cpp, here):
    metadata, tensors = tiny_llama()
    write(Path("m.gguf"), metadata, tensors)
    write(Path("base.gguf"), {key: value for key, value in metadata.items() if "chat_template" not in key}, tensors)
    found, completion = commands("m.gguf"), commands("base.gguf")["cli"]
    assert {
        name: command.app_line("posix").split(" -")[0] for name, command in found.items() if name in SUBCOMMANDS
    } == {name: f"llama {subcommand}" for name, subcommand in SUBCOMMANDS.items()}
    assert [found[name].app_line("posix") for name in ("embedding", "imatrix", "split")] == [None] * 3
    assert "> a\n" in sh(found["cli"], ONE_LETTER, as_app=True)
    assert completion.app_line("posix").startswith("llama completion ")
    sh(completion, "-n 1", as_app=True)
    assert logits_of(found["perplexity"], as_app=True) == logits_of(found["perplexity"])
    sh(found["quantize"], as_app=True)
    sh(found["quantize"], status=1, as_app=True)  # as the file is there
    with serving(found["server"], as_app=True) as url:
        assert httpx.get(f"{url}/props", trust_env=False).json()["model_path"] == "m.gguf"


def test_a_model_that_adds_eos_is_measured_without_it(llama_cpp, here):
    metadata, tensors = tiny_llama()
    write(Path("m.gguf"), metadata | {"tokenizer.ggml.add_eos_token": (BOOL, True)}, tensors)
    found = commands("m.gguf")
    assert logits_of(found["perplexity"])
    sh(found["imatrix"], "--chunks 1")
    assert Path(found["imatrix"].creates).exists()


def test_t5_and_its_encoder_get_the_programs_that_run_them(arch_models, here):
    vocabulary = {key: value for key, value in tiny_llama()[0].items() if key.startswith("tokenizer.ggml")}
    size = {"vocab_size": len(vocabulary["tokenizer.ggml.tokens"][1][1])}
    refitted(Path("m.gguf"), metadata_of(arch_models, "t5", size) | vocabulary, optional=False)
    found = commands("m.gguf")
    assert list(found) == ["cli", "quantize", "split"]
    sh(found["cli"], "-n 2", as_app=True)
    refitted(Path("e.gguf"), metadata_of(arch_models, "t5encoder", size) | vocabulary, optional=False)
    with serving(commands("e.gguf")["server"]) as url:
        assert httpx.post(f"{url}/v1/embeddings", json={"input": "a"}, trust_env=False).is_success


def options_by_program():
    """From llama.cpp's source, for the programs that the reference build leaves out. None stands for all."""
    source = (ggml.prefix() / "source" / "common" / "arg.cpp").read_text()
    with_projector = re.search(r"mmproj_examples = (\{.*?\})", source, re.DOTALL)[1]
    found = {}
    for option in source.replace("(mmproj_examples)", f"({with_projector})").split("add_opt(common_arg(")[1:]:
        programs = re.search(r"\.set_examples\(\{(.*?)\}", option, re.DOTALL)
        for program in re.findall(r"LLAMA_EXAMPLE_(\w+)", programs[1]) if programs else ["COMMON"]:
            found.setdefault(program, set()).update(re.findall(r'"(-[\w-]+)"', option.partition("}")[0]))
    return found


@pytest.mark.parametrize(
    ("architecture", "keys", "name", "program"),
    [
        ("qwen3", {}, "embedding", "EMBEDDING"),
        ("qwen3", {"pooling_type": 1}, "embedding", "EMBEDDING"),
        ("dream", {}, "cli", "DIFFUSION"),
        ("qwen3tts", {}, "tts", "TTS"),
    ],
)
def test_programs_that_are_not_built_declare_their_flags(llama_cpp, here, architecture, keys, name, program):
    model = qwen3(keys)
    model.architecture = architecture
    command = commands(model.write(here / "m.gguf"), 512, "q8_0", Machine(0, 4 * 2**30))[name]
    declared = options_by_program()
    assert program.lower() in command.words[0]
    assert "--port" not in declared[program] | declared["COMMON"]
    assert {word for word in command.words if word.startswith("-")} <= declared[program] | declared["COMMON"]


def test_a_text_embedded_in_pieces_gives_the_same_vector(llama_cpp, here):
    metadata, tensors = tiny_llama()
    write(Path("e.gguf"), metadata | {"llama.pooling_type": (U32, 3)}, tensors)
    vectors = []
    for more in ("", "-b 1024 -ub 1024"):
        with serving(commands("e.gguf", 1024)["server"], more) as url:
            text = {"input": [260 + i % 7 for i in range(1000)]}
            reply = httpx.post(f"{url}/v1/embeddings", json=text, trust_env=False, timeout=200).json()
        vectors.append(reply["data"][0]["embedding"])
    assert sum(a * b for a, b in zip(*vectors, strict=True)) > 0.999


def test_the_server_pools_a_text_that_fills_the_context(llama_cpp, here):
    metadata, tensors = tiny_llama()
    write(Path("e.gguf"), metadata | {"llama.pooling_type": (U32, 1)}, tensors)
    with serving(commands("e.gguf", 1024)["server"]) as url:
        reply = httpx.post(f"{url}/v1/embeddings", json={"input": [260] * 1000}, trust_env=False, timeout=200).json()
    assert (reply["usage"]["prompt_tokens"], len(reply["data"][0]["embedding"])) == (1000, WIDTH)


@contextmanager
def serving(command, more="", *, as_app=False):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start, given = line_of(command, as_app).split(" --port ")
    assert given == "8080"
    line, url = f"exec {start} {more} --host 127.0.0.1 --port {port}", f"http://127.0.0.1:{port}"
    with subprocess.Popen(["sh", "-c", line], env=environment(), stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None, "the server stopped"
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.HTTPError:
        return False


def test_new_files_are_made_once_and_never_overwritten(llama_cpp, here):
    write(Path(AWKWARD), *tiny_llama())
    found = commands(f"./{AWKWARD}")
    for name in ("imatrix", "quantize", "quantize with imatrix", "split"):
        sh(found[name])
        made = Path(found[name].creates).stat()
        sh(found[name], status=1)
        assert Path(found[name].creates).stat().st_mtime_ns == made.st_mtime_ns
    for name, kind in (("quantize", "Q4_K"), ("quantize with imatrix", "IQ3_XXS")):
        with ggufscope.open(found[name].creates) as quantized:
            assert quantized.tensors["blk.0.ffn_up.weight"].type == kind

    merge = commands(found["split"].creates.replace("00001-of", "00002-of"))["merge"]
    sh(merge, status=1)  # its name is the original's
    Path(AWKWARD).unlink()
    sh(merge)
    with ggufscope.open(f"./{AWKWARD}") as merged:
        assert list(merged.tensors) == [tensor.name for tensor in tiny_llama()[1]]


def test_files_that_go_with_a_model(llama_cpp, here):
    write(Path("MODEL.gguf"), *tiny_llama())
    adapter = {"general.type": "adapter", "general.architecture": "llama", "adapter.type": "lora"}
    halves = [weights("blk.0.attn_q.weight.lora_a", (WIDTH, 32)), weights("blk.0.attn_q.weight.lora_b", (32, WIDTH))]
    write(Path('a,"b".gguf'), {k: (STR, v) for k, v in adapter.items()} | {"adapter.lora.alpha": (F32, 1)}, halves)
    direction = weights("direction.1", (WIDTH,), TYPE_F32)
    write(Path("c,d.gguf"), {"general.architecture": (STR, "controlvector")}, [direction])
    lora, vector = (commands(name)["cli"] for name in ('a,"b".gguf', "c,d.gguf"))
    assert (lora.words[-2], vector.words[-2]) == ("--lora", "--control-vector")
    sh(lora, ONE_LETTER)
    assert "failed" not in sh(vector, ONE_LETTER)
    Path("c,d.gguf").unlink()  # llama-cli carries on without it, so only its words tell
    assert "failed to open GGUF file 'c,d.gguf'" in sh(vector, ONE_LETTER)
    write(Path("p.gguf"), {"general.architecture": (STR, "clip")}, [direction])
    assert commands("p.gguf")["server"].line("posix") == "llama-server -m MODEL.gguf --mmproj p.gguf --port 8080"


def test_only_suitable_commands_are_offered(here):
    encoder = commands(DESIGNS["encoder"]().write(here / "e.gguf"))
    assert list(encoder) == ["server", "embedding", "quantize", "split"]
    assert "--embeddings" in encoder["server"].words
    windowed = commands(DESIGNS["gemma3"]().write(here / "a,b.gguf"))
    assert ("bench" in windowed, windowed["cli"].words[0]) == (False, "llama-completion")
    assert windowed["server"].words[-4:-2] == ["-np", "1"]


# Each file of one repo, with the tag that picks it, or else None.
TAGS = {
    "m-BF16.gguf": "BF16",
    "m-F16.gguf": "F16",
    "m.q5_k_m.gguf": "Q5_K_M",
    "IQ2_M/m.gguf": None,
    "Q6_K.gguf": "Q6_K",
    "x_q4_0-it.gguf": None,
    "a-Q8_0.gguf": None,
    "b-Q8_0.gguf": None,
    "m-Q3_K_S.gguf": "Q3_K_S",
    "dflash-m-Q3_K_S.gguf": None,
    "eagle3-m-Q2_K.gguf": None,
    "m-imatrix-Q4_K_S.gguf": None,
    "m-Q5_0.GGUF": None,
    "m.gguf": None,
    "it's a+b, \u00e9 [1].gguf": None,
}


def source_of(link):
    words = commands(link)["cli"].words
    return words[1 : words.index("-c")]


def picked(hub, folder, *source):
    """The file that llama.cpp fetches from the stand-in, or None."""
    only_here = environment() | {"MODEL_ENDPOINT": hub.url, "LLAMA_CACHE": str(folder / "cache")}
    done = subprocess.run(["llama", "download", *source], env=only_here, capture_output=True, text=True, timeout=60)
    return None if done.returncode else Path(done.stdout.splitlines()[0])


def test_a_hub_model_is_named_so_that_llama_cpp_picks_that_file(hub, has_llama_cpp, tmp_path):
    metadata, tensors = tiny_llama()
    for i, name in enumerate(TAGS):
        write(tmp_path / f"{i}.gguf", metadata | {"general.name": (STR, name)}, tensors)
        hub.add("o/r", **{name: tmp_path / f"{i}.gguf"})
    hub.add("o/r", *(shards := write_shards(tmp_path / "m-Q4_1-00001-of-00002.gguf", 2)))
    for name, tag in (TAGS | {shards[0].name: "Q4_1"}).items():
        source = source_of(f"o/r/blob/main/{quote(name)}")
        assert source == (["-hf", f"o/r:{tag}"] if tag else ["-hf", "o/r", "--hf-file", name])
        if has_llama_cpp:
            assert picked(hub, tmp_path, *source).read_bytes() == hub.repos["o/r"][name].read_bytes()
    assert not (has_llama_cpp and picked(hub, tmp_path, "-hf", "o/r:Q4_0"))


def test_what_hf_cannot_fetch_is_run_from_its_download(hub, has_llama_cpp, tiny, tmp_path):
    hub.add("o/r", **dict.fromkeys(["m.gguf", "m#1-Q8_0.gguf", "m%41-F16.gguf", "mmproj.gguf"], tiny))
    hub.add("o/preset", **dict.fromkeys(["m-Q8_0.gguf", "preset.ini"], tiny))
    paths = {
        "o/r/blob/refs%2Fpr%2F3/m.gguf": "o_r/m.gguf",
        "o/r/blob/main/m%231-Q8_0.gguf": "o_r/m#1-Q8_0.gguf",
        "o/r/blob/main/m%2541-F16.gguf": "o_r/m%41-F16.gguf",
        "o/preset/m-Q8_0.gguf": "o_preset/m-Q8_0.gguf",
    }
    for link, path in paths.items():
        assert commands(link)["cli"].words[1:] == ["-m", path, "-c", "64"]
    assert commands("o/r/m.gguf")["cli"].words[-1] == "--no-mmproj"  # which -hf would load beside the model
    if has_llama_cpp:
        assert not picked(hub, tmp_path, "-hf", "o/r", "--hf-file", "m#1-Q8_0.gguf")
        assert not picked(hub, tmp_path, "-hf", "o/r", "--hf-file", "m%41-F16.gguf")
        assert picked(hub, tmp_path, "-hf", "o/preset", "--hf-file", "m-Q8_0.gguf").name == "preset.ini"


@pytest.mark.parametrize(("stem", "count"), [("m", 2), ("m [1]", 2), ("m", 7)])
def test_hf_download_covers_every_shard_and_no_more(hub, tmp_path, stem, count):
    paths = write_shards(tmp_path / f"{stem}-00001-of-{count:05}.gguf", count)
    hub.add("o/r", **{f"{folder}/{path.name}": path for folder in ("Q8_0", "F16") for path in paths})
    download = commands(f"o/r/blob/refs%2Fpr%2F3/Q8_0/{paths[1].name}")["download"]
    with mock.patch("huggingface_hub.cli.download.snapshot_download", return_value="") as fetch:
        hf.app(download.words[1:], standalone_mode=False)
    asked = fetch.call_args.kwargs
    assert (asked["repo_id"], asked["revision"]) == ("o/r", "refs/pr/3")
    chosen = filter_repo_objects(hub.repos["o/r"], allow_patterns=asked["allow_patterns"])
    assert list(chosen) == [f"Q8_0/{path.name}" for path in paths]
