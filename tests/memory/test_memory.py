"""The estimate against llama-fit-params, and what it says where it cannot be made."""

import json
from functools import partial

import pytest

from ggufscope.errors import Error
from ggufscope.memory.offload import MARGIN, Machine, Placement, parse_size, place
from tests.support.commands_of import commands, estimator_for
from tests.support.estimates import compared
from tests.support.gguf_bytes import ARR, F32, I32, STR, U32, U64, write
from tests.support.recorded_designs import RECORDED
from tests.support.reference import reader
from tests.support.sparse_designs import DESIGNS
from tests.support.sparse_models import measured
from tests.support.tiny_models import tiny_llama, write_safetensors, write_shards

MIB, GIB = 2**20, 2**30


@pytest.fixture
def assert_agrees(has_llama_cpp):
    def check(path, context, cache_type="f16"):
        assert not estimator_for(path).caveats
        for ours, theirs in compared(path, [(context, cache_type)] if has_llama_cpp else []):
            assert ours[:2] == pytest.approx(theirs[:2], abs=1)
            mask = 2 * 512 * context / MIB  # whose room ggml's allocator sometimes uses again
            assert 0.7 * theirs[2] < ours[2] < 1.2 * theirs[2] + mask

    return check


@pytest.mark.parametrize("design", DESIGNS)
def test_each_design_agrees_with_llama_cpp(assert_agrees, tmp_path, design):
    assert_agrees(DESIGNS[design]().write(tmp_path / "m.gguf"), 20_000)


@pytest.mark.parametrize("design", RECORDED)
def test_sparse_compressed_and_looped_caches_agree(assert_agrees, tmp_path, design):
    path = RECORDED[design]().write(tmp_path / "m.gguf")
    assert_agrees(path, 131_072)
    assert_agrees(path, 5000, "q8_0")


@pytest.mark.parametrize(
    ("design", "context", "cache_type"),
    [
        ("gemma3", 100, "f32"),
        ("gemma3", 1100, "bf16"),
        ("gemma4", 131072, "q8_0"),
        ("latent", 8193, "q4_0"),
        ("lfm2", 32768, "q5_1"),
        ("tied", 257, "iq4_nl"),
        ("gemma4", 32768, "f8_e4m3"),
        ("latent-old", 8192, "f8_e4m3"),
    ],
)
def test_cache_types_and_padding_agree(assert_agrees, tmp_path, design, context, cache_type):
    assert_agrees(DESIGNS[design]().write(tmp_path / "m.gguf"), context, cache_type)


@pytest.mark.parametrize(
    ("design", "keys"),
    [
        ("gemma3", {"attention.sliding_window_pattern": 3}),
        ("gemma3", {"attention.sliding_window": 0}),
        ("llama4", {"attention.sliding_window": 0}),
        ("llama4", {"attention.sliding_window": 1024}),
        ("lfm2", {"attention.sliding_window": 1024}),
    ],
)
def test_a_file_can_override_its_window(assert_agrees, tmp_path, design, keys):
    model = DESIGNS[design]()
    model.keys |= keys
    assert_agrees(model.write(tmp_path / "m.gguf"), 20_000)


@pytest.mark.parametrize("name", ["smol-Q4_K_M.gguf", "large-sparse.gguf", "split/smol-Q4_K_M-00001-of-00004.gguf"])
def test_real_files_agree(assert_agrees, real, name):
    assert_agrees(real / name, 8192)


def test_a_checkpoint_needs_what_its_conversion_does(samples, has_llama_cpp):
    memory, conversion = estimator_for(samples.checkpoint).memory(8192, "f16"), samples.gguf("BF16")
    assert memory.weights == 2 * sum(tensor.n_elements for tensor in reader(conversion).tensors)
    assert memory.cache == estimator_for(conversion).memory(8192, "f16").cache
    assert not has_llama_cpp or memory.cache // MIB == measured(conversion, 8192)[1]


@pytest.mark.parametrize(
    ("design", "config"),
    [
        ("gemma4", {
            "model_type": "gemma4_text", "num_hidden_layers": 42, "hidden_size": 2560, "num_attention_heads": 8,
            "num_key_value_heads": 2, "head_dim": 256, "global_head_dim": 512, "sliding_window": 512,
            "num_kv_shared_layers": 18, "layer_types": (["sliding_attention"] * 5 + ["full_attention"]) * 7,
        }),
        ("latent", {
            "model_type": "deepseek_v2", "num_hidden_layers": 27, "hidden_size": 2048, "num_attention_heads": 16,
            "kv_lora_rank": 512, "qk_rope_head_dim": 64,
        }),
        ("qwen3next", {
            "model_type": "qwen3_next", "num_hidden_layers": 48, "hidden_size": 2048, "num_attention_heads": 16,
            "num_key_value_heads": 2, "head_dim": 256, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
            "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_value_head_dim": 128,
        }),
        ("mamba", {
            "model_type": "mamba", "num_hidden_layers": 64, "hidden_size": 2560, "expand": 2, "state_size": 16,
            "conv_kernel": 4,
        }),
    ],
)  # fmt: skip
def test_a_configuration_gives_the_cache_of_its_gguf(tmp_path, design, config):
    write_safetensors(tmp_path / "model.safetensors", {"model.layers.0.w": ("F32", [1], bytes(4))})
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "wrapper", "text_config": config}))
    assert (
        estimator_for(tmp_path / "model.safetensors").caches
        == estimator_for(DESIGNS[design]().write(tmp_path / "m.gguf")).caches
    )


def test_a_model_that_also_speaks_is_measured_by_the_part_that_writes(tmp_path):
    tensors = {
        "talker.model.embed_tokens.weight": ("F32", [3, 2], bytes(24)),
        "thinker.model.embed_tokens.weight": ("F32", [10, 4], bytes(160)),
    }
    write_safetensors(tmp_path / "model.safetensors", tensors)
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 4}
    (tmp_path / "config.json").write_text(json.dumps(config))
    widths = estimator_for(tmp_path / "model.safetensors").widths
    assert (widths.hidden, widths.logits) == (4, 10)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("block_count", None, "is missing"),
        ("block_count", (U32, 4_000_000_000), "1 to 512 layers"),
        ("block_count", (STR, "2"), "not a whole number"),
        ("attention.head_count", (U32, 0), "is 0"),
        ("attention.head_count", (F32, float("nan")), "not a whole number"),
        ("attention.head_count_kv", (ARR, (U32, [2])), "each of the 2 layers"),
        ("attention.head_count_kv", (ARR, (I32, [2, -1])), "each of the 2 layers"),
        ("attention.key_length", (U64, 2**63), "not a whole number"),
        ("nextn_predict_layers", (U32, 7), "NextN"),
    ],
)
def test_odd_keys_leave_the_cache_out_and_say_why(tmp_path, key, value, said):
    metadata, tensors = tiny_llama()
    metadata[f"llama.{key}"] = value
    write(tmp_path / "m.gguf", {name: given for name, given in metadata.items() if given}, tensors)
    estimate = estimator_for(tmp_path / "m.gguf")
    memory = estimate.memory(512, "f16")
    assert said in " ".join(estimate.caveats)
    assert (memory.weights, memory.cache) == (sum(len(tensor.data) for tensor in tensors), None)
    assert place(estimate, 512, "f16", Machine(8 * GIB, None)).fits is None


def test_an_unknown_architecture_is_a_labelled_guess(tmp_path):
    model = DESIGNS["gemma4"]()
    known = estimator_for(model.write(tmp_path / "a.gguf"))
    model.architecture = "gemma9"
    guess = estimator_for(model.write(tmp_path / "b.gguf"))
    assert guess.caches == known.caches
    assert '"gemma9" is beyond the estimate' in guess.caveats[0]
    roomy, tight, small = (place(guess, 131072, "f16", Machine(size * GIB, None)) for size in (24, 10, 4))
    assert (roomy.fits, tight.fits, small.fits) == (None, None, False)  # the last by its weights alone
    assert all("(guessed cache)" in placement.verdict for placement in (roomy, tight, small))


def missing_shard(folder):
    first, _, last = write_shards(folder / "m-00001-of-00003.gguf", 3)
    last.unlink()
    return first


def renamed_shard(folder):
    return write_shards(folder / "m-00001-of-00003.gguf", 3)[0].rename(folder / "alone.gguf")


def cut(folder, keep):
    write(path := folder / "m.gguf", *tiny_llama())
    path.write_bytes(path.read_bytes()[:keep])
    return path


def one_layer(folder):
    metadata, tensors = tiny_llama()
    write(folder / "m.gguf", metadata, [tensor for tensor in tensors if "blk.0." not in tensor.name])
    return folder / "m.gguf"


def projector(folder):
    write(folder / "p.gguf", {"general.architecture": (STR, "clip")}, tiny_llama()[1][:1])
    return folder / "p.gguf"


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (missing_shard, "only 2 of 3 files"),
        (renamed_shard, "a shard is missing"),
        (partial(cut, keep=-100), "a file is cut short"),
        (partial(cut, keep=900), "a file is cut short"),
        (one_layer, "1 of 2 layers have no weights"),
        (projector, "this file does not run by itself"),
    ],
)
def test_a_part_of_a_model_gets_no_verdict_and_no_flags(tmp_path, make, said):
    path = make(tmp_path)
    for machine in (Machine(24 * GIB, None), Machine(0, 1)):
        assert place(estimator_for(path), 512, "f16", machine) == Placement(f"No verdict: {said}")
        assert "-ngl" not in commands(path, machine=machine)["server"].words


@pytest.mark.parametrize(
    ("dtype", "size", "fits", "verdict"),
    [("BF16", 2, True, "Fits in VRAM once converted"), ("F8_E4M3", 1, None, "May fit in VRAM (guessed size)")],
)
def test_a_quantized_checkpoint_of_no_known_class_is_a_guess(tmp_path, dtype, size, fits, verdict):
    names = ("model.embed_tokens.weight", "model.layers.0.mlp.up_proj.weight")
    write_safetensors(tmp_path / "model.safetensors", dict.fromkeys(names, (dtype, [8, 4], bytes(32 * size))))
    config = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 4}
    (tmp_path / "config.json").write_text(json.dumps(config))
    placement = place(estimator_for(tmp_path), 512, "f16", Machine(8 * GIB, None))
    assert (placement.fits, placement.verdict) == (fits, verdict)


def q8(*sizes):
    return sum(sizes) * 34 // 32


def test_the_output_goes_first_and_then_layers_with_their_cache(tmp_path):
    estimate = estimator_for(DESIGNS["grouped-query"]().write(tmp_path / "m.gguf"))
    memory, table = estimate.memory(8192, "f16"), q8(4096 * 128256)
    layer = q8(2 * 4096 * 4096, 2 * 4096 * 1024, 3 * 4096 * 14336) + 2 * 4096 * 4 + 8192 * 2 * 1024 * 2
    ten = MARGIN + memory.compute + table + 4096 * 4 + 10 * layer

    inputs = 512 * (4 * 2 * 4096 + 2 * 8192)  # a batch's embeddings and its float16 mask

    def placed(vram, ram=None):
        return place(estimate, 8192, "f16", Machine(vram, ram))

    assert [placed(vram).gpu_layers for vram in (0, ten - 1, ten, 24 * GIB)] == [0, 10, 11, 33]
    assert (placed(ten).fits, placed(ten).ram_bytes) == (False, memory.compute + table + 22 * layer)
    assert (placed(24 * GIB).fits, placed(24 * GIB).ram_bytes) == (True, inputs + table)
    assert [placed(ten, ram).runs for ram in (4 * GIB, 8 * GIB)] == [False, True]
    assert placed(24 * GIB, table // 2).fits is False


def test_a_tied_embedding_is_on_both_sides(tmp_path):
    estimate = estimator_for(DESIGNS["tied"]().write(tmp_path / "m.gguf"))
    placement = place(estimate, 512, "f16", Machine(8 * GIB, None))
    assert placement.vram_bytes == estimate.memory(512, "f16").total
    assert placement.ram_bytes == q8(1024 * 151936) + 512 * (4 * 2 * 1024 + 2 * 512)


def test_experts_leave_the_gpu_before_layers_do(tmp_path):
    estimate = estimator_for(DESIGNS["experts"]().write(tmp_path / "m.gguf"))
    everything = MARGIN + estimate.memory(8192, "f16").total - q8(2048 * 151936)
    experts = q8(3 * 2048 * 768 * 128)

    def flags(vram):
        return " ".join(place(estimate, 8192, "f16", Machine(vram, None)).flags)

    assert flags(everything) == "-ngl 49"
    assert flags(everything - 20 * experts) == "-ngl 49 --n-cpu-moe 20"
    assert flags(everything - 48 * experts - 1) == "-ngl 48 --n-cpu-moe 48"


def test_sizes():
    assert {parse_size(text, "VRAM") for text in ("24G", "24gb", " 24 GiB", "24", "24576M", f"{24 * GIB}B")} == {
        24 * GIB
    }
    assert parse_size("7.5g", "VRAM") == 7680 * MIB
    for text in ("-1G", "lots", "1e9", "nan", "24GG", "8192", "9" * 400):
        with pytest.raises(Error, match="VRAM is"):
            parse_size(text, "VRAM")
