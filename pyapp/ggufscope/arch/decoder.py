"""The part of an architecture's record that says how its forward pass is put together. `forward/blocks` reads it.

What the keys and tensors tell is not repeated here: the sizes, the kind of norm, the biases, the activation, which
layers have a window, a state or experts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar

if TYPE_CHECKING:
    from ggufscope.arch.settings.record import Derivation
    from ggufscope.arch.settings.running import Running

T = TypeVar("T")
Choice: TypeAlias = "T | Callable[[Running], T]"  # a function, where it depends on the model or the layer

# llama.cpp's words. "norm" turns each value with its neighbour, and the others with the one half a head away.
Pairing = Literal["norm", "neox", "mrope", "imrope"]
# Before each block; after it; both; or attention and feed-forward side by side, on the layer's input.
Norms = Literal["pre", "post", "sandwich", "parallel"]
# Over each head, its halves or all heads, before RoPE, where the model has the weights. "after RoPE" needs none.
QkNorm = Literal["head", "half", "all", "after RoPE"]
LATENT_PRODUCTS = r"\.attn_([qk]|v_b)"  # for `plain_products`


@dataclass(frozen=True)
class Decoder:
    rope: Choice[Pairing | None]
    norms: Choice[Norms] = "pre"
    norm: Choice[Literal["RMSNorm", "LayerNorm"] | None] = None  # where the epsilon that it requires does not tell
    weightless_norms: bool = False
    post_norm_epsilon: Choice[float | None] = None  # of the norms after a block, where it is not the model's
    activation: str | None = None  # as config.json would name it, where neither that nor a key has a say
    scales_embedding: bool = False  # by the root of n_embd
    norms_embedding: bool = False  # without weights
    adds_embedding: bool = False  # to each layer's output, times layer_output_scale, which otherwise scales that output
    scales_by_depth: bool = False  # the embedding and the blocks so far count alike, and their squares add up to 1
    steers_mixers: bool = True  # a control vector is added in a layer without a feed-forward too
    divides_logits: bool = False  # by logit_scale, which otherwise multiplies them

    # Attention
    scale: Choice[float | None] = None  # of the scores, where no key gives it
    qk_norm: Choice[QkNorm] = "head"
    query_gain: Choice[float | None] = None  # Q and K are normed without weights too, and Q is multiplied by this
    norms_values: bool = False
    gate_in_query: bool = False  # each head of attn_q is followed by its gate
    attention_gate: Literal["sigmoid", "softplus", "softplus in base 2"] = "sigmoid"
    plain_sliding_rope: bool = False  # where a layer with a window has no scaling, it has no attn_factor either
    chunked: bool = False  # a window starts anew at each multiple of its size
    alibi: Choice[float] = 0  # the largest bias, where no key gives it
    temperature: Choice[tuple[float, int, int] | None] = None  # see `ops.Temperature`; where no key gives it
    power_temperature: bool = False  # that of the keys is a power, and only for the layers without a window
    latent_epsilon: Choice[float | None] = None  # of the norms of latent attention, where it is not the model's

    # Experts
    softmax_after_top_k: bool = False
    weights_before_experts: bool = False
    group_rank: Choice[int] = 2  # a group of experts is ranked by the sum of so many of its best
    swiglu_oai: Choice[tuple[float, float] | None] = None  # its alpha and limit
    clamps_before: bool = False  # a key's limit holds the gate before its activation, and not after
    biases_logits: bool = False  # exp_probs_b is added to the router's logits, and not to their gating
    routes_by_layer_input: bool = False  # from before attention
    sparse_mixer: Choice[float | None] = None  # its jitter; see `ops.SparseMixer`
    averages_shared: Choice[bool] = False  # the shared and the routed experts count by half each
    beside_dense: float = 1  # what the sum of the experts and a feed-forward beside them is multiplied by

    # Layers that carry a state
    tiled_value_heads: bool = False  # value head i goes with key head i % n, and not with i // (values / keys)

    # Where transformers does otherwise than the GGUF that the converter should write
    honours: Sequence[str] = ()  # keys that llama.cpp does not read, whose fields in config.json count
    checkpoint: Mapping[str, Derivation] = field(default_factory=dict)  # by key: the value that it runs with
    gguf: Mapping[str, Derivation] = field(default_factory=dict)  # the same for llama.cpp, whatever the file says
    partial_rope: bool = False  # partial_rotary_factor counts, though the published models turn whole heads
    follows: Sequence[str] = ()  # fields that are fixed in llama.cpp, and that `checkpoint` or `honours` sees to
    whole_head_in: Sequence[str] = ()  # the multimodal types that scale and cap the logits as its own class does
    unconverted: str = ""  # a pattern for the tensors whose change in the converter is no part of transformers' pass
    zeroed_token: Choice[int | None] = None  # whose row of the embedding is set to 0 on loading
    changed_by_mlx: bool = False  # which folds offsets or factors into the weights that it saves
    stated: Sequence[str] = ()  # fields without which transformers derives something that is not implemented
    needs: Mapping[str, object] = field(default_factory=dict)  # by field: the only value that is implemented
    needs_keys: Mapping[str, Derivation] = field(default_factory=dict)  # the same for the keys that a GGUF states
    nonzero_keys: Sequence[str] = ()  # in which llama.cpp does not take 0 for "none", as it does elsewhere

    unused: str = ""  # a pattern for the tensors that are loaded, and take no part in a pass over text
    plain_products: str = ""  # one for the matrices to which llama.cpp applies a .scale or a LoRA otherwise, or not
    ignored: str = ""  # one for those of a GGUF that llama.cpp loads and then leaves out, though they would count
