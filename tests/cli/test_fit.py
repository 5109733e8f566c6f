from tests.support.command import run, run_json
from tests.support.gguf_bytes import write
from tests.support.sparse_designs import DESIGNS
from tests.support.tiny_models import tiny_llama


def test_json_holds_the_sizes_and_the_verdict(tiny):
    facts = run_json("fit", tiny, "--ctx", 1000, "--cache-type", "Q8_0", "--vram", "2gb")
    assert facts["weights_bytes"] == sum(len(tensor.data) for tensor in tiny_llama()[1])
    assert facts["cache_bytes"] == 1024 * 2 * 2 * 128 * 34 // 32  # cells, layers, K and V, their width
    assert (facts["fits"], facts["gpu_layers"], facts["guess"]) == (True, 3, False)


def test_text_carries_the_offloading_into_the_commands(tmp_path):
    path = DESIGNS["experts"]().write(tmp_path / "m.gguf")
    text = run("fit", path, "--ctx", 4096, "--vram", "12G", "--ram", "64G").stdout
    assert "Experts of 34 of 48 layers in RAM" in text
    assert f"llama-server -m {path} -c 4096 -ngl 49 --n-cpu-moe 34\n" in text


def test_what_is_unknown_is_null_and_explained(tmp_path):
    metadata, tensors = tiny_llama()
    del metadata["llama.attention.head_count"]
    write(tmp_path / "m.gguf", metadata, tensors)
    done = run("fit", tmp_path / "m.gguf", "--json")
    assert '"cache_bytes": null' in done.stdout
    assert "llama.attention.head_count" in done.stderr


def test_bad_options_are_named(tiny):
    assert "--vram is" in run("fit", tiny, "--vram", "plenty", status=2).stderr
    assert "context must be" in run("fit", tiny, "--ctx", 0, status=2).stderr
