"""What the symbols in a blueprint stand for, in one layer of one model."""

from math import prod

from ggufscope.checks.hyperparameters import Hyperparameters, as_count

# Symbols that are one key each.
KEYS = {
    "E": "embedding_length",
    "C": "context_length",
    "F": "feed_forward_length",
    "H": "attention.head_count",
    "X": "expert_count",
    "XS": "expert_shared_count",
    "P": "embedding_length_per_layer_input",
    "RANK_Q": "attention.q_lora_rank",
    "RANK_KV": "attention.kv_lora_rank",
    "W": "ssm.conv_kernel",
    "I": "ssm.inner_size",
    "S": "ssm.state_size",
    "T": "ssm.time_step_rank",
    "G": "ssm.group_count",
    "L_CACHE": "shortconv.l_cache",
    "XG": "experts_per_group",
    "FC": "expert_chunk_feed_forward_length",
    "INDEX_H": "attention.indexer.head_count",
    "INDEX_D": "attention.indexer.key_length",
    "BUCKETS": "attention.relative_buckets_count",
    "KDA": "kda.head_dim",
    "WKV": "wkv.head_size",
    "RANK_MIX": "time_mix_extra_dim",
    "RANK_TIME": "time_decay_extra_dim",
    "RANK_DECAY": "attention.decay_lora_rank",
    "RANK_ICLR": "attention.iclr_lora_rank",
    "RANK_VALUE": "attention.value_residual_mix_lora_rank",
    "RANK_GATE": "attention.gate_lora_rank",
}


class Symbols:
    def __init__(self, keys: Hyperparameters, layer: int) -> None:
        self._keys, self._layer = keys, layer
        self._values = {symbol: self._number(key) for symbol, key in KEYS.items()}
        self._values |= self._attention() | self._feed_forward() | self._kind_of_layer()

    def size(self, formula: str) -> int | None:
        """A sum of products, each of which may end in one divisor. None for any size."""
        return None if formula == "_" else sum(self._term(*term.split("/")) for term in formula.split("+"))

    def holds(self, condition: str) -> bool:
        return all(self._is_true(word.lstrip("!")) != word.startswith("!") for word in condition.split())

    def _term(self, product: str, divisor: str = "1") -> int:
        return prod(map(self._value, product.split("*"))) // (self._value(divisor) or 1)

    def _value(self, word: str) -> int:
        return int(word) if word.isdigit() else self._values[word]

    def _is_true(self, word: str) -> bool:
        return self._has(word[1:]) if word.startswith("@") else bool(self._values[word])

    def _number(self, key: str, default: int = 0) -> int:
        return self._keys.number(key, self._layer, default)

    def _has(self, name: str) -> bool:
        return f"blk.{self._layer}.{name}.weight" in self._keys.model.tensors

    def _attention(self) -> dict[str, int]:
        keys, number, heads = self._keys, self._number, self._values["H"]
        shared, first_heads = number("attention.head_count_kv", heads), keys.number("attention.head_count")
        usual = self._values["E"] // first_heads if first_heads else 0  # the first layer sets it for all
        key_size, value_size = number("attention.key_length", usual), number("attention.value_length", usual)
        rotated = number("rope.dimension_count", key_size)
        if keys.architecture == "gemma4" and number("attention.sliding_window_pattern"):
            key_size, value_size = number("attention.key_length_swa"), number("attention.value_length_swa")
        latent_key, latent_value = number("attention.key_length_mla"), number("attention.value_length_mla")
        absorbed = bool(latent_key and latent_value)
        return {
            "HK": shared,
            "D": key_size,
            "DV": value_size,
            "Q": heads * key_size,
            "K": shared * key_size,
            "V": shared * value_size,
            "R": rotated,
            "MLA_K": latent_key if absorbed else key_size,
            "MLA_V": latent_value if absorbed else value_size,
            "UNROTATED": (latent_key if absorbed else key_size) - rotated,
            "RANK_DT": max(64, self._values["E"] // 16),
            "TOKEN_TYPES": as_count(keys.model.get("tokenizer.ggml.token_type_count")) or 0,
            "absorbed": absorbed,
            "fused_qkv": self._has("attn_qkv") and not self._has("attn_q"),
        }

    def _feed_forward(self) -> dict[str, int]:
        number, dense, count = self._number, self._values["F"], self._values["X"]
        routed, shared = number("expert_feed_forward_length"), number("expert_shared_feed_forward_length")
        router = self._keys.model.tensors.get(f"blk.{self._layer}.ffn_gate_inp.weight")
        return {
            "FX": routed or dense // (number("expert_used_count") or 1),
            "FS": shared or dense,
            "EX": number("moe_latent_size") or self._values["E"],
            "KEPT": min(router.rows, count) if router else count,  # later builds take a layer with fewer experts
            "states_experts": routed,
            "states_shared": shared,
            "router": bool(router) or self._has("ffn_down_exps"),
        }

    def _kind_of_layer(self) -> dict[str, int]:
        number, layer, layers = self._number, self._layer, self._keys.layers
        interval = number("full_attention_interval") or 4
        step, period = number("interleave_moe_layer_step"), number("moe_every_n_layers")
        return {
            "L": layers,
            "deep": layers >= 64,  # how llama.cpp tells Command R+ from Command R
            "first": layer == 0,
            "second": period and layer % period == 1,
            "leading": layer < number("leading_dense_block_count"),
            "full_attention": not number("attention.recurrent_layers", (layer + 1) % interval),
            "interleaved": step and (layer + 1) % step == 0,
            "own_kv": layer < layers - number("attention.shared_kv_layers"),
        }
