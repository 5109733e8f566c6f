"""The Start page's sample: a tiny Llama-shaped GGUF of random numbers, with a few features to find."""

import string
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

_WIDTH, _HEADS, _LAYERS = 128, 4, 3
_MATRICES = {
    "attn_q": (_WIDTH, _WIDTH, Type.Q5_0),
    "attn_k": (_WIDTH // 2, _WIDTH, Type.Q5_0),
    "attn_v": (_WIDTH // 2, _WIDTH, Type.Q8_0),
    "attn_output": (_WIDTH, _WIDTH, Type.Q5_1),
    "ffn_gate": (3 * _WIDTH, _WIDTH, Type.Q4_0),
    "ffn_up": (3 * _WIDTH, _WIDTH, Type.Q4_0),
    "ffn_down": (_WIDTH, 3 * _WIDTH, Type.MXFP4),
}
_WORDS = "▁Hello ▁world ▁tokens ▁return ▁the ▁is ▁are ▁You ▁What ▁helpful ▁assistant system user assistant"
_TEMPLATE = """{% for message in messages %}
<|turn|>{{ message.role }}
{{ message.content }}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt %}
<|turn|>assistant
{% endif %}
"""


def write(path: Path) -> None:
    rng = np.random.default_rng(0)
    beginnings = dict.fromkeys(word[:stop] for word in _WORDS.split() for stop in range(2, len(word) + 1))
    tokens = ["<unk>", "<s>", "</s>", "<|turn|>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += ["▁", *string.ascii_letters, *string.digits, *string.punctuation, *beginnings]
    types = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 3, *[gguf.TokenType.BYTE] * 256]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("Synthetic sample")
    writer.add_description("Random numbers in the shape of a tiny Llama. It was never trained.")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(_LAYERS)
    writer.add_context_length(512)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(3 * _WIDTH)
    writer.add_head_count(_HEADS)
    writer.add_head_count_kv(_HEADS // 2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types(types + [gguf.TokenType.NORMAL] * (len(tokens) - len(types)))
    writer.add_chat_template(_TEMPLATE)

    def matrix(name: str, rows: int, cols: int, kind: Type) -> None:
        channels = rng.lognormal(0, 0.3, cols) * np.where(rng.random(cols) < 0.02, 4, 1)  # a few outlier channels
        weights = rng.normal(0, 0.05, (rows, cols)) * rng.lognormal(0, 0.25, (rows, 1)) * channels
        writer.add_tensor(f"{name}.weight", gguf.quants.quantize(weights.astype(np.float32), kind), raw_dtype=kind)

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", rng.normal(1, 0.1, _WIDTH).astype(np.float32))

    matrix("token_embd", len(tokens), _WIDTH, Type.F16)
    for layer in range(_LAYERS):
        norm(f"blk.{layer}.attn_norm")
        norm(f"blk.{layer}.ffn_norm")
        for name, layout in _MATRICES.items():
            matrix(f"blk.{layer}.{name}", *layout)
    norm("output_norm")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
