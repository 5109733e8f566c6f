"""A sound pair has no divergence. A planted fault has it at its own step, with the slip that was planted."""

import shutil

import numpy as np
import pytest

import ggufscope
from tests.support import planting
from tests.support.planting import key, plant, reorder_heads, tensors, without
from tests.support.real_files import llama
from tests.support.traced import ids_of, with_fields

# One for each way of putting a layer together, or of naming its parts.
KINDS = """
    llama-wider llama4_text qwen3_moe qwen3_5_text gemma2 gemma4_text deepseek_v3-groups glm4_moe_lite gpt_oss phi3 olmo
    granitemoehybrid falcon falcon_h1 gpt2 bloom lfm2 mamba minicpm3 nemotron_h
"""
PROMPT = "The capital of France is Paris, and the river that runs through it is called the Seine."


def traced(path, prompt, against):
    with ggufscope.open(path) as model:
        return model.trace(prompt, against)


def only_in(layer, bug):
    return lambda keys, data: data.update(changed(bug, keys, {n: v for n, v in data.items() if f"blk.{layer}." in n}))


def changed(bug, keys, data):
    bug(keys, data)
    return data


def steps_of_llama_cpp(llama_logits, path, ids, folder):
    llama_logits(path, ids, steps=folder)
    shapes = {each: np.fromfile(each, np.int64, 4)[::-1] for each in folder.glob("*.bin")}
    return {each.stem: np.fromfile(each, np.float32, offset=32).reshape(shape) for each, shape in shapes.items()}


@pytest.mark.parametrize("name", KINDS.split())
def test_a_sound_conversion_diverges_from_nothing(traced_models, llama_logits, tmp_path, name):
    path, ids = traced_models / f"{name}.gguf", ids_of(traced_models, name)
    others = traced_models / name, traced_models / f"{name}.npz", steps_of_llama_cpp(llama_logits, path, ids, tmp_path)
    for other in others:
        trace = traced(path, ids, other)
        assert (trace.first_divergence, trace.verdict) == (None, "ok"), trace.divergence
        assert sum(step.diverges is False for step in trace.steps) > 10
        assert trace.kl_divergence < 1e-6


@pytest.mark.parametrize("name", ["llama", "qwen3_moe", "gpt_oss", "granitemoehybrid"])
def test_a_sound_quant_diverges_from_nothing(traced_models, llama_logits, tmp_path, name):
    quant, ids = tmp_path / "q.gguf", ids_of(traced_models, name)
    llama("quantize", traced_models / f"{name}.gguf", quant, "Q4_0", 1)
    own_steps = steps_of_llama_cpp(llama_logits, quant, ids, tmp_path)
    for other in (traced_models / name, traced_models / f"{name}.npz", own_steps):
        trace = traced(quant, ids, other)
        assert (trace.first_divergence, trace.verdict) == (None, "ok"), trace.divergence
        assert trace.steps[-1].nmse > (1e-7 if other is own_steps else 1e-3)


def shuffled(rows):
    return np.random.default_rng(0).permutation(rows)


@pytest.mark.parametrize("other", ["", ".npz"])
@pytest.mark.parametrize(
    ("name", "bug", "step", "slip"),
    [
        ("llama", only_in(2, reorder_heads(16, undo=True)), "Qcur-2", "converter's permutation"),
        ("llama", tensors("blk.1.attn_q.weight", shuffled), "Qcur-1", "same values in another order"),
        ("llama", tensors("blk.2.attn_output", np.transpose), "attn_out-2", "blk.2.attn_output.weight transposed"),
        ("llama", tensors("blk.1.ffn_norm", lambda weights: weights + 1), "ffn_norm-1", "1 less"),
        ("llama", tensors("blk.3.ffn_down", lambda weights: weights * 4), "ffn_out-3", "times 0.25"),
        ("llama", key("llama.attention.layer_norm_rms_epsilon", lambda _: 1e-4), "attn_norm-0", "epsilon of 1e-06"),
        ("llama", planting.swap("blk.1.ffn_gate", "blk.1.ffn_up"), "ffn_gate-1", None),
        ("llama-wider", without("blk.1.attn_v.bias"), "Vcur-1", "bias"),
    ],
)
def test_a_fault_of_a_conversion_is_found_at_its_step(traced_models, tmp_path, name, other, bug, step, slip):
    wrong = plant(traced_models / f"{name}.gguf", tmp_path / "wrong.gguf", bug)
    trace = traced(wrong, ids_of(traced_models, name), traced_models / f"{name}{other}")
    assert (trace.first_divergence, trace.verdict, trace.divergence.uses.step) == (step, "wrong", step)
    assert slip in trace.divergence.slip if slip else trace.divergence.slip is None


@pytest.mark.parametrize(
    ("name", "fields", "step", "slip"),
    [
        ("llama", {"hidden_act": "gelu"}, "ffn_swiglu-0", "GELU (erf) in place of SiLU"),
        ("llama", {"rope_parameters": {"rope_theta": 5e5}}, "Qcur_pos-0", "base of 500,000 in place of 10,000"),
        ("llama", {"rope_parameters": {"rope_theta": 777.0}}, "Qcur_pos-0", "base 777"),
        ("mistral", {"sliding_window": 30}, "kqv_out-0", "a window of 30"),
        ("granite", {"embedding_multiplier": 1.0}, "attn_norm-0", "leaves out the factor of 3"),
        ("qwen3_moe", {"norm_topk_prob": False}, "ffn_moe_weights-0", "does not normalise"),
    ],
)
def test_another_setting_is_named(traced_models, tmp_path, name, fields, step, slip):
    other = with_fields(traced_models / name, tmp_path / "other", fields)
    trace = traced(traced_models / f"{name}.gguf", ids_of(traced_models, name), other)
    assert trace.first_divergence == step and slip in trace.divergence.slip


def test_an_output_that_is_tied_on_one_side_is_named(traced_models, tmp_path):
    path, ids = traced_models / "llama.gguf", ids_of(traced_models, "llama")
    tied = plant(path, tmp_path / "tied.gguf", without("output.weight"))
    assert "as if they were tied" in traced(path, ids, tied).divergence.slip
    assert "has output.weight in place of token_embd.weight" in traced(tied, ids, path).divergence.slip


@pytest.mark.parametrize(
    ("module", "step"),
    [
        ("embed_tokens", "embd"),
        ("layers.0.mlp.up_proj", "ffn_up-0"),
        ("layers.3.self_attn.v_proj", "Vcur-3"),
        ("norm", "result_norm"),
    ],
)
def test_one_array_that_is_off_is_not_taken_for_another_form(traced_models, module, step):
    dump = dict(np.load(traced_models / "llama.npz"))
    dump[f"model.{module}"] *= 2
    trace = traced(traced_models / "llama", None, dump)
    assert trace.first_divergence == step and "times 2" in trace.divergence.slip


def test_a_window_that_only_the_dump_has_is_named(traced_models):
    trace = traced(traced_models / "mistral-window.gguf", None, traced_models / "mistral-window.npz")
    assert (trace.first_divergence, trace.divergence.first_token) == ("attn_out-0", 7)
    assert "a sliding window of 7" in trace.divergence.slip


def test_a_dump_of_layers_alone_gives_the_layer_and_the_slip(traced_models):
    dump = np.load(traced_models / "llama-gelu.npz")
    layers = {name: dump[name] for name in dump if name.count(".") == 2 or name == "input_ids"}
    trace = traced(traced_models / "llama-gelu.gguf", None, layers)
    assert trace.first_divergence == "l_out-0" and "GELU" in trace.divergence.slip
    assert "ffn_swiglu-0" in trace.divergence.unseen


def test_the_other_rope_pairing_is_named_in_a_dump_that_has_no_step_for_rope(traced_models):
    path, ids, dump = traced_models / "llama.gguf", ids_of(traced_models, "llama"), {}
    with ggufscope.open(path) as model:
        model.trace(ids, into=dump)
    # The second layer's attention, with halves for pairs.
    q, k, v = (dump[f"{role}-1"].reshape(len(ids), -1, 16).astype(np.float64) for role in ("Qcur", "Kcur", "Vcur"))
    turn = np.exp(1j * np.arange(len(ids))[:, None, None] * 1e4 ** (-np.arange(8) / 8))
    q, k = ((each[..., :8] + 1j * each[..., 8:]) * turn for each in (q, k))
    scores = np.einsum("qhd,khd->hqk", q, k.repeat(2, 1).conj()).real / 4
    shares = np.tril(np.exp(scores))
    mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v.repeat(2, 1))
    trace = traced(path, ids, {name: dump[name] for name in dump if "_pos" not in name} | {"kqv_out-1": mixed})
    assert trace.first_divergence == "kqv_out-1" and "other RoPE pairing" in trace.divergence.slip


def own_steps(path, ids):
    with ggufscope.open(path) as model:
        model.trace(ids, into=(steps := {}))
    return steps


def test_rope_is_blamed_where_an_engine_names_q_after_it(traced_models, tmp_path):
    """The engine runs the same quant, and its other base changes less than the quant's type could."""
    path, ids = tmp_path / "q.gguf", ids_of(traced_models, "llama")
    llama("quantize", traced_models / "llama.gguf", path, "Q4_0", 1)
    for base in (2e4, 1e9):
        steps = own_steps(plant(path, tmp_path / "e.gguf", key("llama.rope.freq_base", lambda _: base)), ids[:8])  # noqa: B023
        trace = traced(path, ids[:8], {name.replace("_pos", ""): values for name, values in steps.items()})
        assert trace.first_divergence == "Qcur_pos-0" and f"base of {base:,.0f}" in trace.divergence.slip


@pytest.mark.parametrize("tokens", [1, 3, 40])
def test_an_engine_may_keep_q_and_k_as_the_checkpoint_has_them(traced_models, tokens):
    path, ids = traced_models / "llama.gguf", ids_of(traced_models, "llama")[:tokens]
    steps = own_steps(path, ids)
    halves = {name: each.reshape(tokens, -1, 8, 2).swapaxes(2, 3).reshape(tokens, -1) for name, each in steps.items()}
    trace = traced(path, ids, steps | {name: each for name, each in halves.items() if name[0] in "QK"})
    assert (trace.first_divergence, trace.verdict) == (None, "ok")


def test_the_last_token_is_enough_and_the_embedding_is_not(traced_models):
    path, ids = traced_models / "llama.gguf", ids_of(traced_models, "llama")
    steps = own_steps(path, ids)
    assert traced(path, ids, {name: each[-1] for name, each in steps.items()}).verdict == "ok"
    assert traced(path, ids, {name.replace("-", "_"): steps[name] for name in list(steps)[:9]}).verdict == "unjudged"


def test_the_expert_that_is_off_is_named(traced_models, tmp_path):
    path = traced_models / "mixtral.gguf"
    wrong = plant(path, tmp_path / "wrong.gguf", tensors("blk.1.ffn_down_exps", planting.put(2, lambda each: each[3])))
    trace = traced(wrong, ids_of(traced_models, "mixtral"), path)
    assert trace.first_divergence == "ffn_moe_down-1" and "that is only in 2." in trace.divergence.message


def test_one_token_that_is_off_is_enough_and_so_is_a_nan(traced_models):
    dump = dict(np.load(traced_models / "llama.npz"))
    dump["model.layers.2"][0, 17] *= 1.1
    trace = traced(traced_models / "llama", None, dump)
    assert (trace.first_divergence, trace.divergence.first_token) == ("l_out-2", 17)
    dump["model.layers.1.mlp.up_proj"][0, 5, 3] = np.nan
    trace = traced(traced_models / "llama", None, dump)
    assert (trace.first_divergence, trace.first_non_finite) == ("ffn_up-1", None)
    assert "NaN" in trace.divergence.message


def test_a_real_quant_is_sound_against_its_checkpoint_until_a_layer_is_reordered(real, tmp_path):
    """Each step is judged by itself, so the steps that do not use that layer's Q show that the quant is sound."""
    with ggufscope.open(real / "smol-Q4_K_M.gguf") as model:
        tensor = model.tensors["blk.20.attn_q.weight"]
    wrong = shutil.copy(real / "smol-Q4_K_M.gguf", tmp_path)
    rows = np.memmap(wrong, np.uint8, "r+", tensor.offset, (9, 32, 2, tensor.bytes // 576))
    rows.reshape(-1)[:] = rows.swapaxes(1, 2).reshape(-1)
    rows.flush()
    trace = traced(wrong, PROMPT, real / "SmolLM2-135M-Instruct")
    assert [step.name for step in trace.steps if step.diverges is not False] == ["Qcur-20"]
    assert trace.first_divergence == "Qcur-20" and "permutation" in trace.divergence.slip
    assert trace.divergence.uses.tensors == ["blk.20.attn_q.weight"]
    assert trace.divergence.other_uses.tensors == ["model.layers.20.self_attn.q_proj.weight"]
