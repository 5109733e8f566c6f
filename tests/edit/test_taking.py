"""Keys from another model, by `--take` and by the findings of `verify`."""

import json
import shutil

import pytest

import ggufscope
from ggufscope.edits import words_of
from tests.support.changes import refusal
from tests.support.command import run, run_json
from tests.support.gguf_bytes import F32, STR, U32, write
from tests.support.quiet_faults import tiny_llama31
from tests.support.reference import plain_reader
from tests.support.tiny_models import TURN_END, TURN_START, items, tiny_llama

pytestmark = pytest.mark.usefixtures("render_once")
T = "tokenizer.ggml."
SPOILT = {"llama.rope.freq_base": 77.0, "tokenizer.chat_template": "{{ messages[0].content }}", f"{T}eos_token_id": 40}


def metadata(path):
    with ggufscope.open(path) as model:
        return dict(model.metadata)


def spoilt(source, out, more=()):
    with ggufscope.open(source) as model:
        model.save(out, SPOILT | dict(more))
    return out


@pytest.mark.parametrize("is_checkpoint", [True, False])
def test_template_stop_tokens_and_rope_come_back_from_the_source(samples, tmp_path, is_checkpoint):
    sound, source = samples.gguf("Q4_K_M"), samples.checkpoint if is_checkpoint else samples.gguf("BF16")
    wrong = spoilt(sound, tmp_path / "wrong.gguf", {"tokenizer.chat_template.rag": "x", f"{T}eom_token_id": 41})
    taken = [word for what in ("template", "Stop_Tokens", "rope") for word in ("--take", what)]
    run("edit", wrong, "--out", out := tmp_path / "out.gguf", "--from", source, *taken)
    assert out.read_bytes() == sound.read_bytes()


@pytest.mark.parametrize("source", ["checkpoint", "m-BF16.gguf"])
def test_the_changes_that_verify_gives_make_a_model_faithful(synthetic, tmp_path, source):
    more = {"llama.attention.layer_norm_rms_epsilon": 0.1, f"{T}add_eos_token": True}
    wrong = spoilt(synthetic / "m-Q8_0.gguf", tmp_path / "wrong.gguf", more)
    (model,) = ggufscope.verify(wrong, synthetic / source).models
    assert {each.code for each in model.findings} == {"key-differs", "tokenizer-differs", "template-differs"}
    options = words_of([edit for finding in model.findings for edit in finding.changes])
    run("edit", wrong, "--out", out := tmp_path / "out.gguf", *options)
    assert ggufscope.verify(out, synthetic / source).verdict == "faithful"


@pytest.mark.parametrize("wrong", [{f"{T}pre": "llama-bpe"}, {f"{T}token_type[1]": "normal"}])
def test_verify_offers_the_checkpoints_way_to_tokenize(real, tmp_path, wrong):
    with ggufscope.open(real / "smol-Q8_0.gguf") as model:
        model.save(path := tmp_path / "m.gguf", wrong)
    (model,) = ggufscope.verify(path, source := real / "SmolLM2-135M-Instruct").models
    (finding,) = (each for each in model.findings if each.code == "tokenizer-differs")
    run("edit", path, "--out", out := tmp_path / "o.gguf", *words_of(finding.changes or finding.candidates[0].changes))
    assert ggufscope.verify(out, source).verdict == "faithful"


def test_a_token_is_taken_by_its_text_and_a_string_by_its_bytes(tiny, tmp_path):
    keys, tensors = tiny_llama()
    items(keys, f"{T}tokens")[TURN_START:] = ["<|im_end|>", "<|other|>"]
    keys |= {f"{T}eos_token_id": (U32, TURN_START), f"{T}eot_token_id": (U32, TURN_END), "my.a": (STR, b"\xff\\xff")}
    write(source := tmp_path / "other.gguf", keys, tensors)
    run("edit", tiny, "--out", out := tmp_path / "o.gguf", "--from", source, "--take", "*eos*", "--take", "my.*")
    assert metadata(out)[f"{T}eos_token_id"] == TURN_END
    assert plain_reader(out).fields["my.a"].parts[-1].tobytes() == b"\xff\\xff"
    for what, complaint in {
        "stop-tokens": '"<|other|>", which the model',
        "templates": "Did you mean template",
    }.items():
        assert complaint in run("edit", tiny, "--dry-run", "--from", source, "--take", what, status=2).stderr
    assert "Say what to take" in run("edit", tiny, "--dry-run", "--from", source, status=2).stderr


def test_a_tensor_is_taken_with_rope_or_by_its_name(has_llama_cpp, tiny, tmp_path):
    keys, tensors = tiny_llama31()
    write(source := tmp_path / "other.gguf", keys | {"llama.rope.freq_base": (F32, 5e5)}, tensors)
    run("edit", tiny, "--out", tied := tmp_path / "tied.gguf", "--remove-tensor", "output.weight")
    run(
        "edit", tied, "--out", out := tmp_path / "o.gguf", "--from", source, "--take", "rope", "--take", "output.weight"
    )
    assert {t.name: t.data.tobytes() for t in plain_reader(out).tensors} == {t.name: t.data for t in tensors}
    assert metadata(out)["llama.rope.freq_base"] == 5e5
    assert not (has_llama_cpp and refusal(out))


@pytest.mark.parametrize(
    ("scaling", "made"),
    [
        ({"rope_type": "yarn"}, "llama.rope.scaling.type"),
        ({"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}, "rope_freqs.weight"),
    ],
)
def test_a_checkpoints_rope_scaling_arrives_whole(synthetic, tmp_path, scaling, made):
    config = shutil.copytree(synthetic / "checkpoint", source := tmp_path / "hf") / "config.json"
    scaling = {"rope_scaling": scaling | {"factor": 4.0, "original_max_position_embeddings": 512}}
    config.write_text(json.dumps(json.loads(config.read_text()) | scaling))
    model = synthetic / "m-Q8_0.gguf"
    assert ggufscope.verify(model, source).verdict == "wrong"
    (result,) = run_json("edit", model, "--out", tmp_path / "o.gguf", "--from", source, "--take", "rope")["models"]
    assert made in [change.get("key", change.get("tensor")) for change in result["changes"]]
    assert ggufscope.verify(result["out"], source).verdict == "faithful"
