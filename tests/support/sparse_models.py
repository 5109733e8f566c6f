"""Models of real sizes that llama.cpp accepts, one for each cache design. Their weights are holes in the file.

`DESIGNS[name]().write(path)` makes one; its `keys` and `tensors` can be changed first. Shapes are in ggml's order.
"""

import os
import subprocess
from dataclasses import dataclass, field
from math import prod

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType

from tests.support import ggml
from tests.support import gguf_bytes as raw

_KINDS = {bool: raw.BOOL, int: raw.U32, float: raw.F32, str: raw.STR}
_NEVER_QUANTIZED = "conv norm bias ssm_a gate_inp lerp _coef token_types position _clip _query".split()  # noqa: SIM905


class Wide(list):
    """Of 64-bit numbers."""


def typed(plain):
    if isinstance(plain, Wide):
        return raw.ARR, (raw.U64, plain)
    return (raw.ARR, (_KINDS[type(plain[0])], plain)) if isinstance(plain, list) else (_KINDS[type(plain)], plain)


@dataclass
class Sparse:
    architecture: str
    width: int
    keys: dict = field(default_factory=dict)  # without the architecture's name
    tensors: dict = field(default_factory=dict)  # name: ne
    type: str = "Q8_0"

    def add(self, layer, shapes):
        """A name without a dot is a `.weight`, and one that ends in a dot has no suffix."""
        for name, ne in shapes.items():
            full = name.rstrip(".") if "." in name else f"{name}.weight"
            self.tensors[full if layer is None else f"blk.{layer}.{full}"] = ne if isinstance(ne, tuple) else (ne,)

    def write(self, path):
        def tensor(name, ne):
            kind = GGMLQuantizationType[self.type]
            if len(ne) == 1 or ne[0] % GGML_QUANT_SIZES[kind][0] or any(part in name for part in _NEVER_QUANTIZED):
                kind = GGMLQuantizationType.F32
            weights, size = GGML_QUANT_SIZES[kind]
            return raw.Tensor(name, ne, kind.value, prod(ne) // weights * size)

        metadata = {"general.architecture": self.architecture, "tokenizer.ggml.model": "none"}
        metadata |= {
            key if key.startswith(("tokenizer.", "xielu.")) else f"{self.architecture}.{key}": value
            for key, value in self.keys.items()
        }
        values = {key: typed(value) for key, value in metadata.items()}
        raw.write(path, values, [tensor(name, ne) for name, ne in self.tensors.items()])
        return path


def fit(path, context, *flags):
    """Have llama.cpp load the header and build its graph."""
    command = [ggml.prefix() / "bin" / "llama-fit-params", "-m", path, "-c", str(context), "-fitp", "on", *flags]
    quiet = os.environ | {"GGML_NO_BACKTRACE": "1"}
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60, env=quiet)


def measured(path, context, *flags):
    """MiB of weights, cache and compute, as llama.cpp reckons them."""
    done = fit(path, context, *flags, "--no-repack")  # it leaves out weights that are repacked for the processor
    assert done.returncode == 0, done.stderr[-600:]
    rows = [map(int, line.split()[1:]) for line in done.stdout.splitlines() if line.strip()]
    return [sum(column) for column in zip(*rows, strict=True)]


def start(architecture, layers, width, ffn, heads, kv_heads, vocab, keys=(), *, tied=False):
    common = {
        "block_count": layers, "context_length": 131072, "embedding_length": width, "feed_forward_length": ffn,
        "vocab_size": vocab, "attention.head_count": heads, "attention.head_count_kv": kv_heads,
        "attention.layer_norm_rms_epsilon": 1e-5, "attention.layer_norm_epsilon": 1e-5,
    }  # fmt: skip
    model = Sparse(architecture, width, common | dict(keys))
    model.add(None, {"token_embd": (width, vocab), "output_norm": width} | ({} if tied else {"output": (width, vocab)}))
    return model


def each(names, ne):
    return dict.fromkeys(names.split(), ne)


def head_size(size):
    return {"attention.key_length": size, "attention.value_length": size}


def attention(w, heads, kv_heads, size):
    projections = {"attn_q": (w, heads * size), "attn_output": (heads * size, w)}
    return projections | each("attn_k attn_v", (w, kv_heads * size))


def dense(w, ffn, suffix=""):
    return {f"ffn_gate{suffix}": (w, ffn), f"ffn_up{suffix}": (w, ffn), f"ffn_down{suffix}": (ffn, w)}


def experts(w, ffn, count):
    return {"ffn_gate_inp": (w, count)} | {name: (*ne, count) for name, ne in dense(w, ffn, "_exps").items()}


def expert_keys(count, used, ffn):
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": ffn}


def window(size):
    return {"attention.sliding_window": size}


def transformer(architecture, sizes, head, keys=(), *, norms="attn_norm ffn_norm", more=(), ffn=None, tied=False):
    """`sizes` are layers, width, feed-forward, heads, KV heads and vocabulary."""
    model = start(architecture, *sizes, head_size(head) | dict(keys), tied=tied)
    layers, w, inner, heads, kv_heads, _ = sizes
    for i in range(layers):
        model.add(i, each(norms, w) | attention(w, heads, kv_heads, head) | (ffn or dense(w, inner)) | dict(more))
    return model


def qk_norms(size):
    return each("attn_q_norm attn_k_norm", size)


POST_NORMS = "post_attention_norm post_ffw_norm"
GEMMA = {"norms": f"attn_norm ffn_norm {POST_NORMS}", "tied": True}


def fused_ffn(w, ffn):
    return {"ffn_up": (w, 2 * ffn), "ffn_down": (ffn, w)}


def gemma3n():
    w = 2048
    more = qk_norms(256) | each("post_norm altup_correct_scale altup_router_norm laurel_post_norm", w) | {
        "inp_gate": (w, 256), "proj": (256, w), "altup_correct_coef": (4, 4), "altup_predict_coef": (4, 16),
        "altup_router": (w, 4), "laurel_l": (w, 64), "laurel_r": (64, w),
    }  # fmt: skip
    model = transformer("gemma3n", (30, w, 8192, 8, 2, 262144), 256, window(512), more=more, **GEMMA)
    model.add(None, each("altup_proj altup_unembd_proj", (w, w, 3)) | _per_layer_inputs(w, 30))
    return model


def _per_layer_inputs(w, layers):
    inputs = {"per_layer_token_embd": (256 * layers, 262144), "per_layer_model_proj": (w, 256 * layers)}
    return inputs | {"per_layer_proj_norm": 256}


def gemma4():
    w, sliding = 2560, [i % 6 < 5 for i in range(42)]
    keys = head_size(512) | window(512) | {
        "attention.key_length_swa": 256, "attention.value_length_swa": 256, "rope.dimension_count_swa": 256,
        "attention.sliding_window_pattern": sliding, "attention.shared_kv_layers": 18,
        "embedding_length_per_layer_input": 256,
    }  # fmt: skip
    model = start("gemma4", 42, w, 10240, 8, 2, 262144, keys, tied=True)
    model.add(None, _per_layer_inputs(w, 42) | {"rope_freqs": 256})
    for i, size in enumerate(256 if slides else 512 for slides in sliding):
        shapes = attention(w, 8, 2, size) | qk_norms(size) | dense(w, 10240) | each(f"{GEMMA['norms']} post_norm", w)
        shared = ("attn_k", "attn_v", "attn_k_norm") if i >= 24 else ()
        model.add(i, {name: ne for name, ne in shapes.items() if name not in shared})
        model.add(i, {"inp_gate": (w, 256), "proj": (256, w)})
    return model


def gpt_oss():
    w = 2880
    biases = each("ffn_gate_exps.bias ffn_up_exps.bias ffn_down_exps.bias", (w, 32))
    more = biases | {"attn_sinks": 64, "attn_output.bias": w, "ffn_gate_inp.bias": 32}
    keys, norms = window(128) | expert_keys(32, 4, w), "attn_norm post_attention_norm"
    return transformer("gpt-oss", (24, w, w, 64, 8, 201088), 64, keys, norms=norms, more=more, ffn=experts(w, w, 32))


def llama4():
    keys = expert_keys(16, 1, 8192) | {"interleave_moe_layer_step": 1}
    ffn = experts(5120, 8192, 16) | dense(5120, 8192, "_shexp")
    return transformer("llama4", (48, 5120, 16384, 40, 8, 202048), 128, keys, ffn=ffn)


def latent_keys(split):
    shown = {"key_length": 576, "value_length": 512, "key_length_mla": 192, "value_length_mla": 128}
    sizes = (shown if split else {"key_length": 192, "value_length": 128}) | {"kv_lora_rank": 512}
    return {f"attention.{key}": size for key, size in sizes.items()} | {"rope.dimension_count": 64}


def latent(w, heads, split):
    up = {"attn_k_b": (128, 512, heads), "attn_v_b": (512, 128, heads)} if split else {"attn_kv_b": (512, heads * 256)}
    down = {"attn_kv_a_mqa": (w, 576), "attn_kv_a_norm": 512}
    return up | down | {"attn_q": (w, heads * 192), "attn_output": (heads * 128, w)}


def deepseek2(*, split):
    w = 2048
    keys = latent_keys(split) | expert_keys(64, 6, 1408) | {"expert_shared_count": 2, "leading_dense_block_count": 1}
    model = start("deepseek2", 27, w, 10944, 16, 1 if split else 16, 102400, keys)
    for i in range(27):
        ffn = experts(w, 1408, 64) | dense(w, 2816, "_shexp") if i else dense(w, 10944)
        model.add(i, each("attn_norm ffn_norm", w) | latent(w, 16, split) | ffn)
    return model


def nextn(w):
    return {"nextn.eh_proj.weight": (2 * w, w)} | each("nextn.enorm.weight nextn.hnorm.weight", w)


def glm4():
    sizes, keys = (17, 1536, 4608, 16, 8, 59392), {"nextn_predict_layers": 1}
    model = transformer("glm4", sizes, 128, keys, norms=GEMMA["norms"], ffn=fused_ffn(1536, 4608))
    model.add(16, nextn(1536))
    return model


def openelm():
    w, kv_heads, ffn = 2048, [4 + i // 7 for i in range(28)], [1024 + 256 * i for i in range(28)]
    model = start("openelm", 28, w, ffn, [4 * n for n in kv_heads], kv_heads, 32000, head_size(64), tied=True)
    for i, n in enumerate(kv_heads):
        fused = {"attn_qkv": (w, 6 * n * 64), "attn_output": (4 * n * 64, w)}
        model.add(i, each("attn_norm ffn_norm", w) | fused | qk_norms(64) | dense(w, ffn[i]))
    return model


def bert():
    w = 1024
    keys = {"attention.causal": False, "context_length": 8192, "tokenizer.ggml.token_type_count": 2}
    norms = "attn_output_norm attn_output_norm.bias layer_output_norm layer_output_norm.bias"
    ffn = {"ffn_up": (w, 4096), "ffn_down": (4096, w)}
    model = transformer("bert", (24, w, 4096, 16, 16, 30522), 64, keys, norms=norms, ffn=ffn, tied=True)
    del model.tensors["output_norm.weight"]
    model.add(None, {"token_types": (w, 2), "position_embd": (w, 8192)})
    model.add(None, each("token_embd_norm token_embd_norm.bias", w))
    return model


def modern_bert():
    w, keys = 768, window(128) | {"attention.causal": False, "attention.sliding_window_pattern": 3, "pooling_type": 2}
    model = start("modern-bert", 22, w, 1152, 12, 12, 50368, keys, tied=True)
    model.add(None, {"token_embd_norm": w})
    for i in range(22):
        model.add(i, each("attn_norm ffn_norm", w) | {"attn_qkv": (w, 3 * w), "attn_output": (w, w)})
        model.add(i, fused_ffn(w, 1152))
    return model


def qwen3(keys=()):
    """Shaped like Qwen3-0.6B and the embedding model and reranker made from it."""
    return transformer("qwen3", (28, 1024, 3072, 16, 8, 151936), 128, keys, more=qk_norms(128), tied=True)


def qwen3_reranker():
    model = qwen3({"pooling_type": 4, "classifier.output_labels": ["yes", "no"]})
    model.add(None, {"cls.output.weight": (1024, 2)})
    return model
