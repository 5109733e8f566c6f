"""Grouped and latent attention."""

from dataclasses import replace

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.forward.blocks.net import Net
from ggufscope.forward.blocks.rope import latent_scale, rope_of
from ggufscope.forward.ops.attention import Attention, LatentKeys
from ggufscope.forward.ops.pointwise import Blend, Gate, Scale
from ggufscope.forward.ops.products import Linear
from ggufscope.forward.ops.rope import Rope, Temperature
from ggufscope.forward.plan import Step
from ggufscope.weights.views import Transposed

_TEMPERATURE_LENGTH, _VALUE_SCALE = "attention.temperature_length", "attention.value_scale"
_BLOCK_SIZE = "attention.indexer.block_size"


def _of_heads(n_head: int, size: int, part: slice) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    """The same part of each head's outputs."""
    return np.arange(n_head * size).reshape(n_head, size)[:, part].reshape(-1)


def _projection(net: Net, role: str, tensor: str, x: Step, width: int) -> Step:
    y = net.linear(role, tensor, x, width)
    limit = net.settings.number(k.CLAMP_QKV)
    return net.add(f"{role}_clamped", Scale(limit=limit), y) if limit > 0 else y


def _normed(net: Net, role: str, tensor: str, x: Step, size: int) -> Step:
    where, gain = net.settings.choice(net.decoder.qk_norm), net.settings.choice(net.decoder.query_gain)
    if not net.has(tensor):
        if gain is None and where != "after RoPE":
            return x
        return net.add(f"{role}_normed", replace(net.norm_op(size), gain=gain if gain and role == "Qcur" else 1), x)
    places = np.arange(x.width)
    if where == "half":
        return net.add(f"{role}_normed", net.norm_op(size // 2, net.weight(tensor, size).outputs(places % size)), x)
    if net.shape(tensor)[1:] == (1,):  # one weight for each head
        weight = net.weight(tensor, x.width // size).outputs(places // size)
        return net.add(f"{role}_normed", net.norm_op(size, weight), x)
    return net.norm(f"{role}_normed", tensor, x, x.width if where == "all" else size)


def _positioned(net: Net, role: str, tensor: str, x: Step, size: int, rope: Rope | None) -> Step:
    """Q or K, with its norm and its RoPE."""
    is_after = net.settings.choice(net.decoder.qk_norm) == "after RoPE"
    x = x if is_after else _normed(net, role, tensor, x, size)
    x = net.add(f"{role}_pos", rope, x) if rope else x
    return _normed(net, role, tensor, x, size) if is_after else x


def _with_temperature(net: Net, q: Step) -> Step:
    s = net.settings
    if net.decoder.power_temperature:
        power = Temperature(s.number(k.TEMPERATURE_SCALE), s.count(_TEMPERATURE_LENGTH), 1, is_power=True)
        return q if s.slides else net.add("Qcur_attn_temp_scaled", power, q)
    rule = s.choice(net.decoder.temperature)
    if scale := s.number(k.TEMPERATURE_SCALE):
        has_length = s.is_gguf and s.reading.reads(_TEMPERATURE_LENGTH)
        rule = scale, s.count(_TEMPERATURE_LENGTH if has_length else k.N_CTX_ORIGINAL), 0
    return net.add("Qcur_attn_temp_scaled", Temperature(*rule), q) if rule else q


def _require_all_seen(net: Net) -> None:
    """An indexer picks so many tokens, or blocks of them, and thus all of a short prompt."""
    s = net.settings
    most = s.count(k.INDEXER[2]) * (s.count(_BLOCK_SIZE) if s.reading.requires(_BLOCK_SIZE) else 1)
    if net.n_tokens > most:
        raise s.refuse(f"its indexer is not implemented, and has a say past {most:,} tokens ({s.named(k.INDEXER[2])})")


def _attend(net: Net, q: Step, keys: Step, values: Step, n_head_kv: int, scale: float) -> Step:
    s, n_head = net.settings, net.settings.count(k.N_HEAD)
    if n_head % n_head_kv:
        raise s.refuse(f"its {n_head} heads cannot share {n_head_kv} of K and V")
    if not s.value(k.CAUSAL):
        raise s.refuse(f"attention that is not causal ({s.named(k.CAUSAL)}) is not implemented")
    if s.record.cache and s.record.cache.indexer:
        _require_all_seen(net)
    op = Attention(
        n_head,
        n_head_kv,
        scale,
        window=s.count(k.N_SWA) if s.slides else 0,
        chunked=net.decoder.chunked and s.slides,
        cap=s.number(k.ATTENTION_CAP),
        alibi=s.choice(net.decoder.alibi) or s.number(k.ALIBI),
        sinks=net.optional("attn_sinks", n_head),
    )
    return net.add("kqv_out", op, _with_temperature(net, q), keys, values, width=values.width // n_head_kv * n_head)


def _shared_kv(net: Net) -> list[Step]:
    """Those of the last layer of the same kind that has its own; empty if this one does."""
    s, layer = net.settings, net.settings.layer
    first = len(s.reading.layers) - s.number(k.SHARED_KV_LAYERS)
    if layer < first:
        return []
    pattern = s.value(k.SWA_PATTERN)
    alike = [each for each in range(first) if bool(pattern[each]) == s.slides]
    source = first - 1 - s.slides if s.is_gguf else max(alike, default=-1)
    if source not in alike:
        raise s.refuse(f"layer {layer} shares K and V, but has no layer of its kind to take them from")
    return [net.steps[name] for name in net.steps[f"kqv_out-{source}"].inputs[1:]]


def _values(net: Net, x: Step, width: int) -> Step:
    if net.has("attn_vres_lambda"):
        embedding = net.steps["attn_norm-0"].inputs[0]
        x = net.add("vres_in", Blend(net.weight("attn_vres_lambda", 1)), x, embedding)
    return _projection(net, "Vcur", "attn_v", x, width)


def _gate(net: Net, x: Step, n_head: int, width: int) -> Step:
    """It has a value for each head or for each of its outputs, and so has its bias."""
    width = n_head if net.shape("attn_gate")[0] == n_head else width
    if not (net.has("attn_gate.bias") and net.shape("attn_gate.bias") == (n_head,)):
        return net.linear("attn_gate", "attn_gate", x, width)
    bias = net.weight("attn_gate.bias", n_head).outputs(np.arange(width) // (width // n_head))
    return net.add("attn_gate", Linear(net.weight("attn_gate", width, x.width), bias), x, width=width)


def _output(net: Net, x: Step, y: Step, gate: Step | None = None) -> Step:
    """`y` is what the heads give for the input `x`."""
    if net.has("attn_gate"):
        gate = _gate(net, x, net.settings.count(k.N_HEAD), y.width)
    if gate:
        y = net.add("attn_gated", Gate(net.decoder.attention_gate), y, gate)
    if net.has("attn_sub_norm"):
        y = net.norm("attn_sub_norm", "attn_sub_norm", y)
    return net.linear("attn_out", "attn_output", y, x.width)


def attention(net: Net, x: Step) -> Step:
    s, decoder = net.settings, net.decoder
    if s.record.empty_layers and not s.number(k.N_HEAD_KV):  # a search has left one matrix in its place
        return net.add("attn_out", Linear(net.weight("attn_output", x.width, x.width)), x)
    n_head, n_head_kv = s.count(k.N_HEAD), s.count(k.N_HEAD_KV)
    key_size, value_size = map(s.count, k.SWA_HEAD_SIZES if s.slides else (k.N_EMBD_HEAD_K, k.N_EMBD_HEAD_V))
    q_width, k_width, v_width = (
        n_head * key_size * (1 + decoder.gate_in_query),
        n_head_kv * key_size,
        n_head_kv * value_size,
    )
    net.split("attn_qkv", attn_q=q_width, attn_k=k_width, attn_v=v_width)
    rope, gate = rope_of(net, key_size), None

    if decoder.gate_in_query:
        q = net.linear("Qcur", "attn_q", x, q_width, _of_heads(n_head, 2 * key_size, np.s_[:key_size]))
        gate = net.linear("attn_gate", "attn_q", x, q_width, _of_heads(n_head, 2 * key_size, np.s_[key_size:]))
    else:
        q = _projection(net, "Qcur", "attn_q", x, q_width)
    if shared := _shared_kv(net):
        q, (keys, values) = _positioned(net, "Qcur", "attn_q_norm", q, key_size, rope), shared
    else:
        keys = _projection(net, "Kcur", "attn_k", x, k_width)
        values = keys if decoder.norms_values and not net.has("attn_v") else _values(net, x, v_width)
        q = _positioned(net, "Qcur", "attn_q_norm", q, key_size, rope)
        keys = _positioned(net, "Kcur", "attn_k_norm", keys, key_size, rope)
        values = net.norm("Vcur_normed", None, values, value_size) if decoder.norms_values else values

    y = _attend(net, q, keys, values, n_head_kv, s.choice(decoder.scale) or s.number(k.ATTENTION_SCALE))
    y = _output(net, x, y, gate)
    return y if (scale := s.number(_VALUE_SCALE)) == 1 else net.add("attn_out_scaled", Scale(scale), y)


def _expanded(net: Net, latent: Step, n_head: int, key_size: int, value_size: int) -> tuple[Step, Step]:
    """Each head's own part of K, and its V."""
    if net.has("attn_kv_b"):
        size = key_size + value_size
        keys = net.linear("k_nope", "attn_kv_b", latent, n_head * size, _of_heads(n_head, size, np.s_[:key_size]))
        return keys, net.linear("Vcur", "attn_kv_b", latent, n_head * size, _of_heads(n_head, size, np.s_[key_size:]))
    k_b = net.weight("attn_k_b", n_head, latent.width, key_size)
    k_b = replace(k_b, matrix=Transposed(k_b.matrix)).shaped(n_head * key_size, latent.width)
    v_b = net.weight("attn_v_b", n_head, value_size, latent.width).shaped(n_head * value_size, latent.width)
    keys = net.add("k_nope", Linear(k_b), latent, width=n_head * key_size)
    return keys, net.add("Vcur", Linear(v_b), latent, width=n_head * value_size)


def latent_attention(net: Net, x: Step) -> Step:
    """K and V are expanded for each head. llama.cpp folds those matrices into Q and the output, to the same end."""
    s, epsilon = net.settings, net.settings.choice(net.decoder.latent_epsilon)
    n_head, n_rot = s.count(k.N_HEAD), s.count(k.N_ROT)
    sizes = k.MLA_HEAD_SIZES if net.has("attn_k_b") else (k.N_EMBD_HEAD_K, k.N_EMBD_HEAD_V)
    ending = "_swa" * (s.slides and s.reading.requires(f"{k.N_LORA_KV}_swa"))
    rank, key_size, value_size = (s.count(key + ending) for key in (k.N_LORA_KV, *sizes))
    if net.has("attn_q_a"):
        low_rank = net.norm("q_a_normed", "attn_q_a_norm", net.linear("q_a", "attn_q_a", x), epsilon=epsilon)
        q = net.linear("Qcur", "attn_q_b", low_rank, n_head * key_size)
    else:
        q = net.linear("Qcur", "attn_q", x, n_head * key_size)
    latent, shared = net.linears("attn_kv_a_mqa", x, kv_cmpr=rank, k_pe=n_rot)
    latent = net.norm("kv_cmpr_normed", "attn_kv_a_norm", latent, epsilon=epsilon)
    shared = net.norm("k_pe_normed", "attn_k_norm", shared) if net.has("attn_k_norm") else shared
    own, values = _expanded(net, latent, n_head, key_size - n_rot, value_size)
    if rope := rope_of(net, n_rot):
        q = net.add("Qcur_pos", replace(rope, head_size=key_size, start=key_size - n_rot), q)
        shared = net.add("k_pe_pos", rope, shared)
    keys = net.add("Kcur_pos", LatentKeys(n_head), own, shared, width=n_head * key_size)
    scale = s.choice(net.decoder.scale) or latent_scale(s) * key_size**-0.5
    return _output(net, x, _attend(net, q, keys, values, n_head, scale))
