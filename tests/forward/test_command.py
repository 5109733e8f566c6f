"""`ggufscope trace`, `model.trace`, and `verify --text`."""

import re
import subprocess

import numpy as np
import pytest

import ggufscope
from tests.library.test_same_as_commands import plain
from tests.support import ggml
from tests.support.command import run, run_json
from tests.support.planting import plant, put, tensors, without
from tests.support.real_files import llama

IDS = "25,300,41,41,7"


@pytest.fixture
def model(traced_models):
    return traced_models / "llama.gguf"


def softmax(logits):
    powers = np.exp(logits.astype(np.float64))
    return powers / powers.sum(-1, keepdims=True)


def test_the_figures_are_those_of_the_modules_of_transformers(model, traced_models, tmp_path):
    dump, out = np.load(traced_models / "llama.npz"), tmp_path / "steps.npz"
    ids = dump["input_ids"][0].tolist()
    trace = run_json("trace", model, "--ids", str(ids), "--out", out)
    steps, saved = {step["name"]: step for step in trace["steps"]}, np.load(out)
    assert (trace["ids"], trace["first_non_finite"], list(steps)) == (ids, None, saved.files)
    assert list(steps)[:3] == ["embd", "attn_norm-0", "Qcur-0"] and "first_divergence" not in trace
    modules = {"attn_norm-0": "0.input_layernorm", "ffn_out-2": "2.mlp", "l_out-3": "3"}
    for name, module in {name: f"model.layers.{end}" for name, end in modules.items()}.items():
        np.testing.assert_allclose(saved[name], expected := dump[module][0], atol=1e-5)
        assert (steps[name]["rms"], steps[name]["max_abs"]) == pytest.approx(
            (np.sqrt(np.square(expected).mean()), np.abs(expected).max()), 1e-5
        )
    np.testing.assert_allclose(saved["result_output"], dump["logits"][0], atol=1e-5)
    probabilities = softmax(dump["logits"][0, -1])
    assert [each["id"] for each in trace["top"]] == np.argsort(-probabilities)[:10].tolist()
    assert trace["top"][0]["probability"] == pytest.approx(probabilities.max(), 1e-5)


def test_steps_chooses_what_is_listed_and_saved_but_not_what_is_judged(model, tmp_path):
    broken = plant(model, tmp_path / "nan.gguf", tensors("blk.2.ffn_up", put((3, 5), np.nan)))
    trace = run_json("trace", broken, "--ids", IDS, "--steps", "l_out-[01]", "--out", tmp_path / "a.npz", status=1)
    assert [step["name"] for step in trace["steps"]] == ["l_out-0", "l_out-1"]
    assert np.load(tmp_path / "a.npz").files == ["l_out-0", "l_out-1", "result_output"]
    assert (trace["first_non_finite"], trace["top"]) == ("ffn_up-2", [])
    assert "blk.2.ffn_up.weight" in run("trace", broken, "--ids", IDS, status=1).stdout


def test_values_past_f16_are_marked(model, tmp_path):
    large = plant(model, tmp_path / "large.gguf", tensors("blk.3.ffn_down", lambda weights: weights * 1e7))
    assert run_json("trace", large, "--ids", IDS)["past_f16"] == ["ffn_out-3", "l_out-3"]


def test_a_saved_trace_keeps_its_prompt_and_its_types(model, tmp_path):
    llama("quantize", model, quant := tmp_path / "q.gguf", "Q4_0", 1)
    run("trace", quant, "--ids", IDS, "--out", a := tmp_path / "a.npz")
    trace = run_json("trace", model, "--against", a, "--out", b := tmp_path / "b.npz")
    assert (trace["ids"], trace["first_divergence"]) == ([25, 300, 41, 41, 7], None)
    theirs, ours = (np.load(each)["result_output"] for each in (a, b))
    p, q = softmax(theirs), softmax(ours)
    assert trace["kl_divergence"] == pytest.approx((p * np.log(p / q)).sum(1).mean(), 1e-4)
    assert trace["same_top"] == (p.argmax(1) == q.argmax(1)).mean()
    assert trace["steps"][-1]["nmse"] == pytest.approx(np.square(ours - theirs).sum() / np.square(theirs).sum(), 1e-4)


def test_the_library_gives_what_the_command_prints(traced_models):
    path, other = traced_models / "llama-gelu.gguf", traced_models / "llama-gelu"
    with ggufscope.open(path) as model, ggufscope.open(other) as checkpoint:
        alone = model.trace("the cat", steps="Qcur")
        assert plain(alone) == run_json("trace", path, "the cat", "--steps", "Qcur")
        assert alone.ids == model.tokenize("the cat").ids and alone.top[0].piece == model.detokenize(alone.top[0].id)
        assert model.trace(ids=np.array([alone.ids]), steps="Qcur") == alone
        compared = plain(model.trace("the cat", checkpoint))
        assert compared == run_json("trace", path, "the cat", "--against", other, status=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "The prompt has no tokens"),
        (["a", "--ids", "1"], "not both"),
        (["--ids", "1,x"], '"x" is not a token id'),
        (["--ids", "384"], "has no token 384"),
        (["--ids", "1," * 16_385], "16,384 tokens"),
        (["a", "--steps", "l_out-9"], "No step matches"),
        (["--ids", IDS, "--ctx", "4"], "more than the context"),
    ],
)
def test_bad_options_are_named(model, options, message):
    assert message in run("trace", model, *options, status=2).stderr


def test_another_tokenizer_is_told_of(model, tmp_path):
    with ggufscope.open(model) as opened:
        bos = opened.metadata["tokenizer.ggml.bos_token_id"]
        opened.save(
            other := tmp_path / "bos.gguf",
            set={"tokenizer.ggml.add_bos_token:bool": opened.tokenize("a").ids[0] != bos},
        )
    [note] = run_json("trace", model, "the cat", "--against", other)["notes"]
    assert "bos.gguf tokenizes the text otherwise: from token 0 on" in note


def test_a_model_that_gives_nan_has_no_score_and_is_no_pass(model, tmp_path):
    broken = plant(model, tmp_path / "nan.gguf", tensors("blk.2.ffn_up", put((3, 5), np.nan)))
    [result] = ggufscope.verify(broken, broken, text="the cat").models
    assert (result.verdict, result.kl_divergence) == ("unverified", None)
    assert "The source nan.gguf gives NaN" in result.findings[-1].message


def test_out_replaces_neither_a_model_nor_the_dump(model, tmp_path):
    run("trace", model, "a", "--out", dump := tmp_path / "a.npz")
    before = dump.read_bytes(), model.read_bytes()
    assert "belongs to a model" in run("trace", model, "a", "--out", model, status=2).stderr
    assert "--against reads" in run("trace", model, "a", "--against", dump, "--out", dump, status=2).stderr
    assert "another prompt" in run("trace", model, "b", "--against", dump, "--out", tmp_path / "b.npz", status=2).stderr
    assert (dump.read_bytes(), model.read_bytes(), list(tmp_path.iterdir())) == (*before, [dump])


def test_a_remote_model_tells_its_cost_and_keeps_to_the_budget(real, hub):
    hub.add("owner/repo", path := real / "smol-Q4_K_M.gguf")
    assert "--budget all allows it" in run("trace", "owner/repo", "Hi", "--budget", "10M", status=2).stderr
    assert (header := hub.bytes_sent()) < 10 * 2**20
    told = re.search(r"downloading up to ([\d.]+) MiB", run("trace", "owner/repo", "Hi").stderr)
    assert hub.bytes_sent() - 2 * header <= float(told[1]) * 2**20 <= 1.05 * path.stat().st_size


def perplexity(model, *options):
    command = [ggml.prefix() / "bin" / "llama-perplexity", "-m", model, "-t", "1", "--no-warmup", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_kl_divergence_is_that_of_llama_perplexity(model, tmp_path):
    sharp = plant(model, tmp_path / "sharp.gguf", tensors("output.weight", lambda weights: weights * 8))
    words = np.random.default_rng(0).choice(["the", "cat", "sat", "on", "mat", "and", "then", "ran"], 900)
    (text := tmp_path / "text.txt").write_text(" ".join(words) + "\n")
    perplexity(sharp, "-f", text, "--chunks", "2", "--kl-divergence-base", base := tmp_path / "base.kld")
    quants = [tmp_path / f"{kind}.gguf" for kind in ("Q4_0", "Q8_0")]
    for quant in quants:
        llama("quantize", sharp, quant, quant.stem, 1)
    result = run_json("verify", *quants, "--source", sharp, "--text", text, "--chunks", 2)
    for quant, ours in zip(quants, result["models"], strict=True):
        tries = (perplexity(quant, "--kl-divergence-base", base, "--kl-divergence") for _ in range(30))
        said = next(each for each in tries if "Same top p:" in each)  # it may exit before its last lines are written
        mean, error = map(float, re.search(r"Mean +KLD: +(\S+) ± +(\S+)", said).groups())
        same, same_error = map(float, re.search(r"Same top p: +(\S+) ± +(\S+)", said).groups())
        assert abs(ours["kl_divergence"] - mean) <= error + ours["kl_uncertainty"]
        assert (ours["kl_uncertainty"], ours["kl_tokens"]) == (pytest.approx(error, 0.2), 510)
        assert abs(100 * ours["same_top"] - same) <= 2 * same_error
    assert ggufscope.verify(quants[0], sharp, text=text, chunks=2).models[0].same_top == result["models"][0]["same_top"]


@pytest.mark.parametrize(("tokens", "scored"), [(511, 511), (512, 255)])
def test_a_text_of_less_than_a_chunk_is_scored_throughout(model, tokens, scored):
    with ggufscope.open(model) as opened:
        text = " the" * (tokens - len(opened.tokenize(" the").ids) + 1)
        assert len(opened.tokenize(text).ids) == tokens
    assert ggufscope.verify(model, model, text=text).models[0].kl_tokens == scored


def test_a_text_in_another_form_scores_the_same_and_what_cannot_run_has_no_score(model, traced_models, tmp_path):
    llama("quantize", model, quant := tmp_path / "q.gguf", "Q4_0", 1)
    lacking = plant(model, tmp_path / "lacking.gguf", without("blk.1.ffn_up.weight"))
    results = []
    for data in (b"the cat\nsat on", "the cat\r\nsat on\r\n".encode("utf-8-sig")):
        (text := tmp_path / "text.txt").write_bytes(data)
        results.append(
            run_json("verify", quant, lacking, "--source", traced_models / "llama", "--text", text, status=1)
        )
    sound, broken = results[0]["models"]
    assert results[0] == results[1] and sound["kl_divergence"] > 0 and "kl_divergence" not in broken
    assert any("The text was not scored" in finding["message"] for finding in broken["findings"])
    assert "KL divergence" in run("verify", quant, "--source", model, "--text", text).stdout
