"""Keys for a small model of each architecture: those of test-llama-archs' model, or `KEYS` where it writes none."""

from ggufscope.arch import keys as k
from tests.support import sparse_models as s
from tests.support.arch_models import hollow
from tests.support.gguf_bytes import ARR, STR
from tests.support.sparse_designs import ssm_keys

WIDTH, FFN, VOCAB, LAYERS = 128, 192, 352, 6
EXPERTS = s.expert_keys(4, 2, 64) | {"expert_shared_count": 3, "leading_dense_block_count": 1, "expert_gating_func": 1}
SHARED = {"expert_shared_feed_forward_length": 96}
SLIDING = {"attention.sliding_window_pattern": [True, False] * 3}
SLIDING_HEADS = s.head_size(64) | s.each(
    "attention.key_length_swa attention.value_length_swa rope.dimension_count_swa", 32
)
RWKV = {"wkv.head_size": 64, "attention.head_count": 0, "attention.head_count_kv": 0}
RANKS = {"decay": 8, "iclr": 16, "value_residual_mix": 24, "gate": 40}
DECISION = {"decision.block_count": 1, "tokenizer.ggml.token_type_count": 3, "attention.causal": False}
KEYS = {
    "deepseek2-ocr nomic-bert-moe step35": EXPERTS,
    # Heads that together are wider than the model, so that n_embd_q and n_embd cannot be taken for each other.
    "apertus clef dflash eagle3 gemma-embedding gemma3n graniteswitch llama-embed": s.head_size(64),
    "t5 t5encoder vllm-decision2": s.head_size(64),
    "plm": s.latent_keys(split=False),
    "gemma3n": {"block_count": 22},  # the layers after the twentieth share the cache of earlier ones
    "gemma-embedding": {"dense_2_feat_out": VOCAB, "dense_3_feat_in": VOCAB},
    "gemma-embedding2 gemma4-assistant": SLIDING_HEADS | {"embedding_length_out": 96},
    "gemma-embedding2": {"embedding_length_per_layer_input": 32},
    "gemma4-assistant": SLIDING | {"nextn_predict_layers": LAYERS},
    "deepseek2-ocr modern-bert plm jina-bert-v2 t5 t5encoder": {"attention.head_count_kv": 4},
    "chameleon": {"vocab_size": 8200},  # llama.cpp masks image tokens up to 8196
    "apertus": {f"xielu.{key}": 0.5 for key in ("alpha_n", "alpha_p", "beta", "eps")},
    "rwkv6 rwkv6qwen2": RWKV | {"time_mix_extra_dim": 8, "time_decay_extra_dim": 16},
    "rwkv7 arwkv7": RWKV | {f"attention.{name}_lora_rank": rank for name, rank in RANKS.items()},
    "rwkv6qwen2 arwkv7": {"token_shift_count": 1},
    "bert nomic-bert nomic-bert-moe jina-bert-v2 jina-bert-v3 modern-bert neo-bert eurobert": {
        "tokenizer.ggml.token_type_count": 2,
        "attention.causal": False,
    },
    "nomic-bert-moe": {"moe_every_n_layers": 2},
    "t5 t5encoder": {"attention.relative_buckets_count": 8},
    "t5": {"decoder_block_count": 4},
    "clef": ssm_keys(128, 32, 4, 2) | {"rope.dimension_sections": [8, 4, 4, 0], "decision.head_count": 2}
    | {"decision.block_count": 2, "decision.routing_block_count": 1},
    "graniteswitch": {"adapters.count": 2, "adapters.lora_rank": 8}
    | s.each("adapters.token_ids_activate adapters.token_ids_substitute", [1, 2]),
    "dflash eagle3": {"target_layers": [1, 2, 3], "target_hidden_size": 96, "block_size": 4},
    "dflash step35": SLIDING,
    "sensenova_u1": {"rope.freq_base_spatial": 1e4},
    "eagle3": {"block_count": 1},
    "wavtokenizer-dec": {"features_length": 48, "attention.group_norm_epsilon": 1e-6, "attention.group_norm_groups": 32}
    | {"posnet.embedding_length": 96, "posnet.block_count": 6}
    | {"convnext.embedding_length": 96, "convnext.block_count": 2},
    "inkling2_loop": {"attn_res.block_size": 1, "loop.start": 1, "loop.end": 2, "loop.count": 2, "loop.gate_rank": 8},
}  # fmt: skip
BORROWS_KEYS = {"inkling2_loop": "inkling2"}


def metadata_of(arch_models, name, changed=()):
    """The metadata for an architecture, with other values for some keys. None drops one."""
    lender = BORROWS_KEYS.get(name, name)
    own = {key: value for names, keys in KEYS.items() if name in names.split() for key, value in keys.items()}
    if path := max((each for each in arch_models.iterdir() if each.stem.rpartition("-")[0] == lender), default=None):
        found = {key.replace(lender, name, 1): value for key, value in hollow(path)[0].items()}
    else:
        found = {"tokenizer.ggml.model": (STR, "none")}
        usual = s.window(32) | {"logit_scale": 1.0, "context_length": 256}
        own = s.start(name, LAYERS, WIDTH, FFN, 4, 2, VOCAB, usual | own).keys
    for key, value in (own | dict(changed)).items():
        found[key if key in k.UNPREFIXED else f"{name}.{key}"] = None if value is None else s.typed(value)
    return {key: value for key, value in found.items() if value} | {"general.architecture": (STR, name)}


def predicting(name, metadata):
    """The keys that add a layer to predict a further token, which is like the last one with attention."""
    layers = metadata[f"{name}.block_count"][1]
    lists = {key: value[1] for key, (kind, value) in metadata.items() if kind == ARR and len(value[1]) == layers}
    grown = {key.removeprefix(f"{name}."): [*items, max(items)] for key, items in lists.items()}
    grown = {key: items for key, items in grown.items() if key not in (k.ROPE_SECTIONS, k.INDEXER_TYPES)}
    grown |= {k.RECURRENT_LAYERS: [*grown[k.RECURRENT_LAYERS][:-1], 0]} if k.RECURRENT_LAYERS in grown else {}
    return grown | {k.N_LAYER: layers + 1, k.N_NEXTN: 1} | (EXPERTS | SHARED if "nemotron" in name else {})
