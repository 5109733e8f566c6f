"""Faults that load or look well-formed, with sound controls. The verdicts are model-labelled, as in `reported_cases`.

For a checkpoint or adapter, "error" means that transformers or PEFT refuses it or would give garbage.
"""

from functools import partial
from pathlib import Path

import numpy as np

from tests.support import reported_cases
from tests.support.gguf_bytes import ARR, BOOL, F32, I32, STR, U32, Tensor, write
from tests.support.tiny_checkpoints import (
    FFN,
    FLOAT8,
    GROUP,
    HEAD,
    HIDDEN,
    as_float8,
    attention,
    index_of,
    mlp,
    save,
    stack,
    tiny_adapter,
    tiny_checkpoint,
    tiny_mlx,
    tiny_qwen35,
)
from tests.support.tiny_models import (
    CONTROL,
    HEAD_SIZE,
    TEMPLATE,
    TURN_START,
    TYPE_F32,
    VOCAB,
    WIDTH,
    items,
    named,
    tiny_bpe_llama,
    tiny_llama,
    weights,
    write_safetensors,
    write_shards,
)

CASES = []
case = partial(reported_cases.case, among=CASES)


def tiny_projector() -> tuple[dict, list]:
    """A healthy Gemma 3 style projector for the tiny llama."""
    sizes = {"image_size": 32, "patch_size": 4, "embedding_length": 32, "feed_forward_length": 64, "block_count": 2}
    sizes |= {"projection_dim": WIDTH, "attention.head_count": 2}
    metadata = {
        "general.architecture": (STR, "clip"),
        "general.type": (STR, "mmproj"),
        "clip.has_vision_encoder": (BOOL, True),
        "clip.projector_type": (STR, "gemma3"),
        "clip.use_gelu": (BOOL, True),
        **{f"clip.vision.{key}": (U32, value) for key, value in sizes.items()},
        "clip.vision.attention.layer_norm_epsilon": (F32, 1e-6),
        "clip.vision.image_mean": (ARR, (F32, [0.5] * 3)),
        "clip.vision.image_std": (ARR, (F32, [0.5] * 3)),
    }
    layer = {f"attn_{x}": (32, 32) for x in ("q", "k", "v", "out")} | {"ffn_up": (32, 64), "ffn_down": (64, 32)}
    layer |= {"ln1": (32,), "ln2": (32,)}
    shapes = {"v.patch_embd": (4, 4, 3, 32), "v.position_embd": (32, 64), "v.post_ln": (32,)}
    shapes |= {f"v.blk.{i}.{name}": ne for i in range(2) for name, ne in layer.items()}
    shapes |= {"mm.soft_emb_norm": (32,), "mm.input_projection": (WIDTH, 32)}
    return metadata, [weights(f"{name}.weight", ne, TYPE_F32) for name, ne in shapes.items()]


def tiny_qwen2() -> tuple[dict, list]:
    """The BPE model as a healthy qwen2, a family that is trained with a RoPE base of a million."""
    metadata, tensors = tiny_bpe_llama()
    metadata = {key.replace("llama.", "qwen2."): value for key, value in metadata.items()}
    metadata |= {"general.architecture": (STR, "qwen2"), "general.name": (STR, "Tiny Qwen")}
    metadata |= {"qwen2.context_length": (U32, 32768), "qwen2.rope.freq_base": (F32, 1e6)}
    rows = {"q": WIDTH, "k": 2 * HEAD_SIZE, "v": 2 * HEAD_SIZE}
    biases = [weights(f"blk.{i}.attn_{x}.bias", (n,), TYPE_F32) for i in range(2) for x, n in rows.items()]
    return metadata, tensors + biases


def announcing_prediction(architecture: str, sizes: dict[str, int], layers: list[dict]) -> tuple[dict, list]:
    """A GGUF that counts one layer for multi-token prediction in block_count, but holds only the given layers."""
    metadata = {key: value for key, value in tiny_bpe_llama()[0].items() if key.startswith("tokenizer")}
    sizes = sizes | {"block_count": len(layers) + 1, "nextn_predict_layers": 1, "context_length": 8192}
    sizes |= {"embedding_length": HIDDEN, "feed_forward_length": FFN, "rope.dimension_count": 8}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": 2}
    metadata = {"general.architecture": (STR, architecture)} | metadata
    metadata |= {f"{architecture}.{key}": (U32, value) for key, value in sizes.items()}
    metadata[f"{architecture}.attention.layer_norm_rms_epsilon"] = (F32, 1e-5)
    metadata[f"{architecture}.rope.freq_base"] = (F32, 1e6)
    shapes = {"token_embd": (HIDDEN, VOCAB), "output": (HIDDEN, VOCAB), "output_norm": (HIDDEN,)}
    for i, layer in enumerate(layers):
        norms = {"attn_norm": (HIDDEN,), "post_attention_norm": (HIDDEN,)}
        shapes |= {f"blk.{i}.{name}": ne for name, ne in (norms | layer).items()}
    full = {name if name.endswith((".bias", "ssm_a")) else f"{name}.weight": ne for name, ne in shapes.items()}
    return metadata, [weights(name, ne, TYPE_F32) for name, ne in full.items()]


DENSE = {"ffn_gate": (HIDDEN, FFN), "ffn_up": (HIDDEN, FFN), "ffn_down": (FFN, HIDDEN)}
ATTENTION = {
    f"attn_{x}": (HIDDEN, rows) for x, rows in {"q": HIDDEN, "k": 2 * HEAD, "v": 2 * HEAD, "output": HIDDEN}.items()
}


def with_template(path: Path, template: str) -> None:
    metadata, tensors = tiny_llama()
    write(path, metadata | {"tokenizer.chat_template": (STR, template)}, tensors)


def tiny_llama31() -> tuple[dict, list]:
    """A healthy Llama 3.1, whose context is stretched to 131,072 tokens by the last tensor, rope_freqs.weight."""
    metadata, tensors = tiny_bpe_llama()
    metadata |= {"general.name": (STR, "Tiny Llama 3.1"), "tokenizer.ggml.pre": (STR, "llama-bpe")}
    metadata |= {"llama.context_length": (U32, 131072), "llama.rope.freq_base": (F32, 5e5)}
    turns = 8192 / (2 * np.pi * 5e5 ** (np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))  # within the original context
    kept = np.clip((turns - 1) / 3, 0, 1)
    factors = (1 / (kept + (1 - kept) / 8)).astype("<f4")
    return metadata, [*tensors, Tensor("rope_freqs.weight", factors.shape, TYPE_F32, factors.tobytes())]


def reranker_body() -> tuple[dict, list]:
    """A qwen3 that is named and tagged as a reranker, without the head that gives its scores."""
    metadata, tensors = tiny_qwen2()
    metadata = {key.replace("qwen2.", "qwen3."): value for key, value in metadata.items()}
    metadata |= {"general.architecture": (STR, "qwen3"), "general.name": (STR, "Tiny Reranker")}
    metadata |= {"general.tags": (ARR, (STR, ["text-ranking"]))}
    norms = [weights(f"blk.{i}.attn_{x}_norm.weight", (HEAD_SIZE,), TYPE_F32) for i in range(2) for x in "qk"]
    return metadata, [t for t in tensors if not t.name.endswith(".bias")] + norms


# Controls.


@case("none", suffix="")
def sound_checkpoint(path: Path) -> None:
    """Nothing is wrong with this checkpoint."""
    save(path, *tiny_checkpoint())


@case("none", suffix="")
def sound_adapter(path: Path) -> None:
    """Nothing is wrong with this LoRA."""
    save(path, *tiny_adapter(), stem="adapter_model")


@case("none", suffix="")
def sound_float8(path: Path) -> None:
    """Nothing is wrong: the FP8 weights have their scales, and config.json says how to apply them."""
    files, tensors = tiny_checkpoint()
    files["config.json"]["quantization_config"] = FLOAT8
    save(path, files, as_float8(tensors))


@case("none", suffix="")
def sound_qwen35(path: Path) -> None:
    """Nothing is wrong: the multi-token prediction layer that config.json announces is there."""
    save(path, *tiny_qwen35())


@case("none")
def sound_projector(path: Path) -> None:
    """Nothing is wrong with this projector."""
    write(path, *tiny_projector())


@case("none")
def sound_qwen2(path: Path) -> None:
    """Nothing is wrong with this model."""
    write(path, *tiny_qwen2())


@case("none", suffix="")
def sound_base(path: Path) -> None:
    """Nothing is wrong with this checkpoint, which the adapters are made for."""
    save(path, *tiny_checkpoint())


@case("none", suffix="")
def sound_mlx(path: Path) -> None:
    """Nothing is wrong: the packed weights have the bits and the group size that config.json states."""
    save(path, *tiny_mlx())


@case("none", suffix="", deep=True)
def sound_tied_copy(path: Path) -> None:
    """Nothing is wrong: the embedding is tied, and lm_head.weight is merely a copy of it."""
    files, tensors = tiny_checkpoint()
    files["config.json"]["tie_word_embeddings"] = True
    save(path, files, tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]})


@case("none")
def sound_llama31(path: Path) -> None:
    """Nothing is wrong with this model."""
    write(path, *tiny_llama31())


@case("none")
def sound_reranker(path: Path) -> None:
    """Nothing is wrong: this reranker has its head, and asks for rank pooling."""
    metadata, tensors = reranker_body()
    metadata |= {"qwen3.pooling_type": (U32, 4), "qwen3.classifier.output_labels": (ARR, (STR, ["yes", "no"]))}
    write(path, metadata, [*tensors, weights("cls.output.weight", (WIDTH, 2), TYPE_F32)])


# GGUF files.


@case("warning", "replace", "llama.cpp")
def template_beyond_engine(path: Path) -> None:
    """With tools, the template gives replace() a count, which Python's Jinja runs and llama.cpp's does not."""
    tools = (
        "{% if tools %}{{ '<|im_start|>system\\n' }}{% for tool in tools %}"
        "{{ tool.function.name + ': ' + tool.function.description.replace('. ', '.\\n', 1) }}"
        "{% endfor %}{{ '<|im_end|>\\n' }}{% endif %}"
    )
    with_template(path, tools + TEMPLATE)


@case("warning", "tinyfinder")
def projector_of_unknown_type(path: Path) -> None:
    """The projector's type, tinyfinder, is unknown to llama.cpp, so the file needs the fork that made it."""
    metadata, tensors = tiny_projector()
    write(path, metadata | {"clip.projector_type": (STR, "tinyfinder")}, tensors)


@case("error", "mm.input_projection.weight")
def projector_lacks_tensor(path: Path) -> None:
    """The conversion left out mm.input_projection.weight, without which llama.cpp refuses this projector."""
    metadata, tensors = tiny_projector()
    tensors.remove(named(tensors, "mm.input_projection.weight"))
    write(path, metadata, tensors)


@case("error", "vision")
def encoder_bundled(path: Path) -> None:
    """The vision encoder is in the model's own file, as Ollama packs it; llama.cpp needs it in a separate mmproj."""
    metadata, tensors = tiny_llama()
    keys, encoder = tiny_projector()
    metadata |= {key.replace("clip.", "llama."): value for key, value in keys.items() if "clip.vision" in key}
    write(path, metadata, tensors + encoder)


@case("warning", "add_eos_token")
def eos_after_every_prompt(path: Path) -> None:
    """add_eos_token was left on after fine-tuning, so EOS is put after every prompt and llama-completion aborts."""
    metadata, tensors = tiny_llama()
    write(path, metadata | {"tokenizer.ggml.add_eos_token": (BOOL, True)}, tensors)


@case("warning", "freq_base")
def rope_base_left_out(path: Path) -> None:
    """This qwen2 file has no rope.freq_base, so llama.cpp silently uses 10,000 in place of a million."""
    metadata, tensors = tiny_qwen2()
    del metadata["qwen2.rope.freq_base"]
    write(path, metadata, tensors)


@case("warning", "predict")
def prediction_layer_counted(path: Path) -> None:
    """block_count includes an absent layer for multi-token prediction: older builds refuse that."""
    rows = {"attn_qkv": 3 * HIDDEN, "attn_gate": HIDDEN, "ssm_alpha": 4, "ssm_beta": 4, "ssm_out": HIDDEN}
    linear = {name: (HIDDEN, count) for name, count in rows.items()} | DENSE
    linear |= {"ssm_a": (4,), "ssm_dt.bias": (4,), "ssm_conv1d": (4, 3 * HIDDEN), "ssm_norm": (HEAD,)}
    full = ATTENTION | DENSE | {"attn_q": (HIDDEN, 2 * HIDDEN), "attn_q_norm": (HEAD,), "attn_k_norm": (HEAD,)}
    ssm = {"conv_kernel": 4, "state_size": HEAD, "group_count": 4, "time_step_rank": 4, "inner_size": HIDDEN}
    sizes = {f"ssm.{key}": value for key, value in ssm.items()} | {"full_attention_interval": 4}
    metadata, tensors = announcing_prediction("qwen35", sizes, [linear, linear, linear, full])
    write(path, metadata | {"qwen35.rope.dimension_sections": (ARR, (I32, [2, 1, 1, 0]))}, tensors)


@case("warning", "eos")
def eos_is_newline(path: Path) -> None:
    """The EOS id is that of the newline, so a reply ends at its first line break."""
    metadata, tensors = tiny_llama()
    newline = items(metadata, "tokenizer.ggml.tokens").index("<0x0A>")
    write(path, metadata | {"tokenizer.ggml.eos_token_id": (U32, newline)}, tensors)


@case("warning", "generation", "prompt")
def template_never_opens_a_reply(path: Path) -> None:
    """The ChatML template ignores add_generation_prompt, so the model is never told that it is its turn."""
    with_template(path, TEMPLATE[: TEMPLATE.index("{% if add_generation_prompt")])


@case("warning", "template")
def instruct_without_template(path: Path) -> None:
    """general.finetune says Instruct but there is no chat template, so each runtime falls back on its own."""
    metadata, tensors = tiny_llama()
    del metadata["tokenizer.chat_template"]
    write(path, metadata | {"general.finetune": (STR, "Instruct")}, tensors)


@case("error", "merge")
def shards_concatenated(path: Path) -> None:
    """Three shards were joined end to end with cat. All the data is there, but it must be merged, not joined."""
    shards = write_shards(path.with_name("piece-00001-of-00003.gguf"), 3)
    path.write_bytes(b"".join(shard.read_bytes() for shard in shards))
    for shard in shards:
        shard.unlink()


@case("none")
def sound_ggml_float8(path: Path) -> None:
    """Nothing is wrong for a current llama.cpp: one matrix has ggml's type 43, F8_E4M3, one byte for each weight."""
    metadata, tensors = tiny_llama()
    old = named(tensors, "blk.0.ffn_up.weight")
    codes = np.random.default_rng(0).integers(0, 24, old.ne, "u1")
    tensors[tensors.index(old)] = Tensor(old.name, old.ne, 43, codes.tobytes())
    write(path, metadata, tensors)


@case("warning", "{role}")
def placeholder_in_prompt(path: Path) -> None:
    """The template opens the reply with the literal text {role}, a placeholder that Jinja never fills in."""
    with_template(path, TEMPLATE.replace("<|im_start|>assistant", "<|im_start|>{role}"))


@case("warning", "rope")
def long_context_unscaled(path: Path) -> None:
    """This Llama 3.1 states 131,072 tokens but lacks rope_freqs.weight, so it degrades past 8,192."""
    metadata, tensors = tiny_llama31()
    write(path, metadata, tensors[:-1])


@case("warning", "rerank")
def scoring_head_absent(path: Path) -> None:
    """This reranker was converted as a chat model, without cls.output.weight, so its scores mean nothing."""
    write(path, *reranker_body())


@case("warning", "control")
def added_words_vanish(path: Path) -> None:
    """Ordinary words that a fine-tune added are typed as control tokens, so llama.cpp leaves them out of replies."""
    metadata, tensors = tiny_bpe_llama()
    words = ["harbour", "anchor", "rudder", "ballast", "keel", "mooring"]
    places = slice(TURN_START - len(words), TURN_START)
    items(metadata, "tokenizer.ggml.tokens")[places] = words
    items(metadata, "tokenizer.ggml.token_type")[places] = [CONTROL] * len(words)
    del items(metadata, "tokenizer.ggml.merges")[-len(words) :]
    write(path, metadata, tensors)


# Checkpoints and adapters.


@case("error", "_orig_mod", suffix="")
def saved_while_compiled(path: Path) -> None:
    """Every name starts with _orig_mod., from torch.compile, so loaders match none and use random weights."""
    files, tensors = tiny_checkpoint()
    save(path, files, {f"_orig_mod.{name}": tensor for name, tensor in tensors.items()})


@case("error", "lora", suffix="")
def adapter_not_gathered(path: Path) -> None:
    """Every LoRA matrix is empty, with shape [0], as when ZeRO-3 training saves without gathering the weights."""
    files, tensors = tiny_adapter()
    save(path, files, dict.fromkeys(tensors, ("F16", [0], b"")), stem="adapter_model")


@case("error", "quantization_config", suffix="")
def float8_undeclared(path: Path) -> None:
    """The weights are scaled FP8 but config.json has no quantization_config, so the scales are never applied."""
    files, tensors = tiny_checkpoint()
    save(path, files, as_float8(tensors))


@case("warning", "<|im_end|>", suffix="")
def stop_list_lacks_turn_end(path: Path) -> None:
    """Replies end in <|im_end|>, but both configs still name only the base model's EOS, so generation runs on."""
    files, tensors = tiny_checkpoint()
    files["config.json"]["eos_token_id"] = files["generation_config.json"]["eos_token_id"] = 2
    save(path, files, tensors)


@case("error", "index", suffix="")
def index_of_the_source_model(path: Path) -> None:
    """The index names five shards of the source model, while all the weights are here in two others."""
    files, tensors = tiny_checkpoint()
    save(path, files | {"model.safetensors.index.json": index_of(tensors, 5)}, tensors, shards=2)


@case("warning", "truncat", "512", suffix="")
def tokenizer_cuts_prompts(path: Path) -> None:
    """Calibration left truncation at 512 tokens in tokenizer.json, so runtimes that read it directly cut prompts."""
    files, tensors = tiny_checkpoint()
    files["tokenizer.json"]["truncation"] = {
        "direction": "Right",
        "max_length": 512,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    save(path, files, tensors)


@case("error", "layer_types", suffix="")
def pruned_with_old_layer_list(path: Path) -> None:
    """The model was pruned to 2 layers but layer_types still lists 3, so transformers refuses config.json."""
    files, _ = tiny_checkpoint()
    files["config.json"] |= {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "layer_types": ["full_attention"] * 3,
    }
    save(path, files, stack(*[attention() | mlp() | {f"self_attn.{x}_norm.weight": [HEAD] for x in "qk"}] * 2))


@case("warning", "mtp", suffix="")
def prediction_layer_dropped(path: Path) -> None:
    """mtp_num_hidden_layers is 1 but fine-tuning dropped the mtp tensors, so its GGUF will count an absent layer."""
    files, tensors = tiny_qwen35()
    save(path, files, {name: tensor for name, tensor in tensors.items() if not name.startswith("mtp.")})


@case("none", suffix="")
def config_with_infinity(path: Path) -> None:
    """The checkpoint is usable: config.json holds a bare Infinity, which Python writes and reads."""
    files, tensors = tiny_checkpoint()
    files["config.json"]["time_step_limit"] = [0.0, float("inf")]
    save(path, files, tensors)


@case("none", suffix="/consolidated.safetensors")
def two_layouts_in_one_folder(path: Path) -> None:
    """The folder is valid: it has indexed shards, and the same weights in Mistral's consolidated.safetensors."""
    files, tensors = tiny_checkpoint()
    files["config.json"] |= {"architectures": ["MistralForCausalLM"], "model_type": "mistral"}
    files["params.json"] = {
        "dim": HIDDEN,
        "n_layers": 2,
        "head_dim": HEAD,
        "hidden_dim": FFN,
        "n_heads": 4,
        "n_kv_heads": 2,
    }
    save(path.parent, files, tensors, shards=2)
    words = {"model.": "", "embed_tokens": "tok_embeddings", "lm_head": "output", "input_layernorm": "attention_norm"}
    words |= {"post_attention_layernorm": "ffn_norm"} | {f"self_attn.{x}_proj": f"attention.w{x}" for x in "qkvo"}
    words |= {f"mlp.{x}_proj": f"feed_forward.w{i}" for i, x in enumerate(("gate", "down", "up"), 1)}
    for old, new in words.items():
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    write_safetensors(path, tensors)


@case("error", "gate_proj", "bit", suffix="")
def packing_misstated(path: Path) -> None:
    """config.json gives one gate_proj 8 bits but it is stored in 4, so mlx-lm refuses its shape."""
    files, tensors = tiny_mlx()
    files["config.json"]["quantization"]["model.layers.1.mlp.gate_proj"] = {"bits": 8, "group_size": GROUP}
    save(path, files, tensors)


@case("error", "quantization_config", suffix="")
def merged_but_still_declared_4bit(path: Path) -> None:
    """The weights were merged to 16 bits but quantization_config still says 4, so the model fails when it is run."""
    files, tensors = tiny_checkpoint()
    declared = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    files["config.json"]["quantization_config"] = declared
    save(path, files, tensors)


@case("error", "bias", suffix="")
def saved_with_matrices_only(path: Path) -> None:
    """Every layer of this Qwen2 lacks its Q, K and V biases: mlx-lm refuses it, and transformers makes them up."""
    files, tensors = tiny_checkpoint()
    files["config.json"] |= {"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2"}
    save(path, files, tensors)


@case("warning", "tie", "lm_head", suffix="", deep=True)
def trained_output_ignored(path: Path) -> None:
    """tie_word_embeddings is true but lm_head.weight differs from the embedding, so some runtimes throw it away."""
    files, tensors = tiny_checkpoint()
    files["config.json"]["tie_word_embeddings"] = True
    save(path, files, tensors)


@case("warning", "model.safetensors", suffix="/model.safetensors.index.json")
def shards_shadowed(path: Path) -> None:
    """A stray model.safetensors lies beside the indexed shards, and transformers silently loads it instead."""
    files, tensors = tiny_checkpoint()
    save(path.parent, files, tensors, shards=2)
    earlier = tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"]}
    write_safetensors(path.with_name("model.safetensors"), earlier)


@case("warning", "zero", suffix="", deep=True)
def adapter_never_trained(path: Path) -> None:
    """Every lora_B is still all zeros, so the adapter changes nothing."""
    files, tensors = tiny_adapter()
    blank = {name: (*t[:2], bytes(len(t[2]))) for name, t in tensors.items() if "lora_B" in name}
    save(path, files, tensors | blank, stem="adapter_model")


@case("warning", "layers", suffix="", base="sound_base")
def adapter_matches_nothing(path: Path) -> None:
    """The adapter names its targets layers.N, the base model.layers.N, so PEFT applies none of it."""
    files, tensors = tiny_adapter()
    renamed = {name.replace(".model.layers", ".layers"): tensor for name, tensor in tensors.items()}
    save(path, files, renamed, stem="adapter_model")
