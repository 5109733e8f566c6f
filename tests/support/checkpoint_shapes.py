"""Checkpoints that hold no data, only the names and shapes of real architectures."""

import json
import struct
from math import prod

WIDE_LAYERS = [5, 11, 17, 23, 29, 35, 41]


def write_hollow(folder, shapes, config=None):
    """BF16 zeros, left as a hole in the file."""
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * prod(shape)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir(exist_ok=True)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_gemma4(folder):
    """42 layers, of which every sixth has wider heads and the last 18 share K and V; and a vision tower."""
    hidden, ffn, vocab, per_layer, vision = 2560, 10240, 262144, 256, 768
    text = {
        "embed_tokens.weight": [vocab, hidden],
        "embed_tokens_per_layer.weight": [vocab, 42 * per_layer],
        "per_layer_model_projection.weight": [42 * per_layer, hidden],
        "per_layer_projection_norm.weight": [per_layer],
        "norm.weight": [hidden],
    }
    norms = [f"{name}_layernorm" for name in ("input", "post_attention", "pre_feedforward", "post_feedforward")]
    for i in range(42):
        head = 512 if i in WIDE_LAYERS else 256
        layer = {name: [hidden] for name in (*norms, "post_per_layer_input_norm")} | {
            "self_attn.q_proj": [8 * head, hidden],
            "self_attn.q_norm": [head],
            "self_attn.o_proj": [hidden, 8 * head],
            "mlp.gate_proj": [ffn, hidden],
            "mlp.up_proj": [ffn, hidden],
            "mlp.down_proj": [hidden, ffn],
            "per_layer_input_gate": [per_layer, hidden],
            "per_layer_projection": [hidden, per_layer],
        }
        if i < 24:
            layer |= {f"self_attn.{part}_proj": [2 * head, hidden] for part in "kv"} | {"self_attn.k_norm": [head]}
        text |= {f"layers.{i}.{name}.weight": shape for name, shape in layer.items()}
        text[f"layers.{i}.layer_scalar"] = [1]
    tower = {"patch_embedder.input_proj.weight": [vision, 768]}
    tower["patch_embedder.position_embedding_table"] = [2, 10240, vision]
    for i in range(16):
        layer = {name: [vision] for name in norms}
        layer |= {f"self_attn.{part}_proj.linear": [vision, vision] for part in "qkvo"}
        layer |= {f"mlp.{part}_proj.linear": [3072, vision] for part in ("gate", "up")}
        layer["mlp.down_proj.linear"] = [vision, 3072]
        tower |= {f"encoder.layers.{i}.{name}.weight": shape for name, shape in layer.items()}
    shapes = {f"model.language_model.{name}": shape for name, shape in text.items()}
    shapes |= {f"model.vision_tower.{name}": shape for name, shape in tower.items()}
    shapes["model.embed_vision.embedding_projection.weight"] = [hidden, vision]
    config = {
        "model_type": "gemma4",
        "architectures": ["Gemma4ForConditionalGeneration"],
        "text_config": {
            "num_hidden_layers": 42,
            "hidden_size": hidden,
            "intermediate_size": ffn,
            "num_attention_heads": 8,
            "num_key_value_heads": 2,
            "num_kv_shared_layers": 18,
            "max_position_embeddings": 131072,
            "vocab_size": vocab,
            "num_experts": None,
            "tie_word_embeddings": True,
        },
        "vision_config": {"num_hidden_layers": 16, "hidden_size": vision, "num_attention_heads": 12},
    }
    return write_hollow(folder, dict(sorted(shapes.items())), config)
