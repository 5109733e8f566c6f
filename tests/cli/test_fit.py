import pytest

from tests.support.checkpoint_shapes import write_hollow
from tests.support.command import run, run_json
from tests.support.gguf_bytes import write
from tests.support.sparse_designs import DESIGNS
from tests.support.tiny_models import tiny_llama, write_safetensors, write_shards


def test_json_holds_the_sizes_and_the_verdict(tiny):
    facts = run_json("fit", tiny, "--ctx", 1000, "--cache-type", "Q8_0", "--vram", "2gb")
    assert facts["weights_bytes"] == sum(len(tensor.data) for tensor in tiny_llama()[1])
    # In two layers, for K and for V: 1,024 cells of 128 numbers, and the float32 matrix that rotates a head.
    assert facts["cache_bytes"] == 2 * 2 * (1024 * 128 * 34 // 32 + 64 * 64 * 4)
    assert (facts["fits"], facts["gpu_layers"], facts["guess"]) == (True, 3, False)


def test_text_carries_the_offloading_into_the_commands(tmp_path):
    path = DESIGNS["experts"]().write(tmp_path / "m.gguf")
    text = run("fit", path, "--ctx", 4096, "--vram", "12G", "--ram", "64G").stdout
    assert "Experts of 33 of 48 layers in RAM" in text
    flags = f"-m {path} -c 4096 -ngl 49 --n-cpu-moe 33 --port 8080"
    assert f"\nllama serve {flags}\nllama-server {flags}\n" in text


def test_json_holds_both_spellings_of_the_commands(tiny):
    facts = run_json("fit", tiny, "--ctx", 1000, "--cache-type", "F8_E4M3")
    assert facts["cache_bytes"] == 1024 * 2 * 2 * 128  # a byte for each number
    found, flags = {each["name"]: each for each in facts["commands"]}, f"-m {tiny} -c 1000 -ctk f8_e4m3 -ctv f8_e4m3"
    assert (found["cli"]["app_line"], found["cli"]["line"]) == (f"llama cli {flags}", f"llama-cli {flags}")
    assert found["imatrix"]["app_line"] is None


def test_a_refused_cache_type_is_explained(tmp_path):
    path = DESIGNS["latent"]().write(tmp_path / "m.gguf")
    done = run("fit", path, "--cache-type", "f8_e4m3", "--vram", "80G")
    assert "llama.cpp refuses a cache of type f8_e4m3 here: latent" in done.stderr
    assert "Does not run" in done.stdout
    assert "-ctk" not in done.stdout


def test_what_is_unknown_is_null_and_explained(tmp_path):
    metadata, tensors = tiny_llama()
    del metadata["llama.attention.head_count"]
    write(tmp_path / "m.gguf", metadata, tensors)
    done = run("fit", tmp_path / "m.gguf", "--json")
    assert '"cache_bytes": null' in done.stdout
    assert "llama.attention.head_count" in done.stderr


def test_a_missing_shard_leaves_no_verdict(tmp_path):
    first, *_, last = write_shards(tmp_path / "m-00001-of-00004.gguf", 4)
    last.unlink()
    facts = run_json("fit", first, "--vram", "24G")
    assert (facts["fits"], facts["gpu_layers"], facts["vram_bytes"], facts["guess"]) == (None, None, None, True)
    assert last.name in facts["notes"][0]
    assert "No verdict: only 3 of 4 files" in run("fit", first, "--vram", "24G").stdout


def test_a_guessed_cache_is_no_pass(tmp_path):
    model = DESIGNS["tied"]()
    model.architecture = "qwen9"
    path = model.write(tmp_path / "m.gguf")
    assert run_json("fit", path, "--vram", "24G")["fits"] is None
    assert "May fit in VRAM (guessed cache): -ngl 29" in run("fit", path, "--vram", "24G").stdout


@pytest.mark.parametrize(
    ("config", "status", "said"),
    [
        ('{"model_type": "llama",', 2, "JSON"),
        ("[]", 2, "does not hold a JSON object"),
        ("{}", 0, "num_hidden_layers is missing"),
        (None, 0, "there is no config.json"),
    ],
)
def test_an_invalid_config_is_not_an_absent_one(tmp_path, config, status, said):
    write_safetensors(tmp_path / "model.safetensors", {"model.layers.0.w": ("F32", [1], bytes(4))})
    if config:
        (tmp_path / "config.json").write_text(config)
    done = run("fit", tmp_path, "--json", status=status)
    assert said in done.stderr
    assert "config.json" in done.stderr
    assert bool(done.stdout) == (status == 0)


def test_bad_options_are_named(tiny):
    assert "--vram is" in run("fit", tiny, "--vram", "plenty", status=2).stderr
    assert "context must be" in run("fit", tiny, "--ctx", 0, status=2).stderr


@pytest.mark.parametrize("section", ["text_config", "llm_config", "language_config", None])
def test_latent_attention_is_read_from_any_section_of_a_config(tmp_path, section):
    text = {"model_type": "deepseek_v2", "num_hidden_layers": 27, "hidden_size": 2048, "num_attention_heads": 16}
    text |= {"kv_lora_rank": 512, "qk_rope_head_dim": 64}
    shapes = {"model.embed_tokens.weight": [8, 2048]} | {f"model.layers.{i}.w.weight": [8, 8] for i in range(27)}
    folder = write_hollow(tmp_path / "m", shapes, {"model_type": "wrapper", section: text} if section else text)
    assert run_json("fit", folder, "--ctx", 8192)["cache_bytes"] == 8192 * 27 * (512 + 64) * 2
