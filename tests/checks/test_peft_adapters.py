"""PEFT adapters, alone and against a base model, held against what PEFT makes of them."""

import json

import pytest

import ggufscope
from ggufscope import deadline
from tests.support.command import run_json
from tests.support.gguf_bytes import F32, STR, Tensor, write
from tests.support.tiny_checkpoints import HIDDEN, RANK, save, stored, tiny_adapter, tiny_checkpoint, tiny_mlx

pytestmark = pytest.mark.usefixtures("render_once")


@pytest.fixture(scope="session")
def judged(made_with_torch):
    return made_with_torch("peft_verdicts")


def alarms(path, base=None, deep=False):
    with ggufscope.open(path) as model:
        return [finding for finding in model.check(deep, base) if finding.severity != "info"]


def worst(*arguments):
    return min((finding.severity for finding in alarms(*arguments)), default="none")


def test_each_verdict_is_pefts(judged):
    verdicts = json.loads((judged / "verdicts.json").read_text())
    expected, found = {}, {}
    for adapter, base, shows_alone, verdict in verdicts:
        for against in [base] + [None] * shows_alone:
            expected[adapter, against] = verdict
            found[adapter, against] = worst(judged / adapter, against and judged / "bases" / against, verdict == "none")
    assert found == expected
    assert set(expected.values()) == {"none", "warning", "error"}


def test_an_adapter_of_convolutions_is_sound(peft_adapters):
    assert alarms(peft_adapters / "convolutions", deep=True) == []


def test_a_resized_vocabulary_is_named_as_the_cause(judged):
    for adapter in ("embedding", "saved_modules", "trained_tokens"):
        (finding,) = alarms(judged / adapter, judged / "bases" / "fewer_tokens")
        assert "resize_token_embeddings" in finding.message


def for_checkpoint(folder, checkpoint, layers=None):
    """A LoRA of every projection, as wide as the checkpoint's own."""
    with ggufscope.open(checkpoint) as model:
        matrices = {name.removesuffix(".weight"): t.shape for name, t in model.tensors.items() if "_proj.w" in name}
    shapes = {}
    for module, (rows, columns) in matrices.items():
        if layers is None or int(module.split(".")[2]) in layers:
            shapes[f"base_model.model.{module}.lora_A.weight"] = [RANK, columns]
            shapes[f"base_model.model.{module}.lora_B.weight"] = [rows, RANK]
    files, _ = tiny_adapter()
    files["adapter_config.json"]["target_modules"] = sorted({module.rpartition(".")[2] for module in matrices})
    save(folder, files, stored(shapes), stem="adapter_model")
    return folder


@pytest.mark.parametrize("form", ["checkpoint", "gguf"])
def test_an_adapter_fits_its_model_in_either_format_and_a_narrower_one_does_not(samples, tmp_path, form):
    base = samples.checkpoint if form == "checkpoint" else samples.gguf("Q4_K_M")
    found = run_json("check", for_checkpoint(tmp_path / "own", samples.checkpoint), "--base", base)
    assert (found["findings"], found["examined"]["header"]["state"]) == ([], "checked")
    assert ("by role" in found["examined"]["header"]["text"]) == (form == "gguf")

    save(tmp_path / "narrow", *tiny_adapter(), stem="adapter_model")
    first = run_json("check", tmp_path / "narrow", "--base", base, status=1)["findings"][0]
    assert first["code"] == "adapter-base" and f"{HIDDEN} × {HIDDEN}" in first["message"]

    (finding,) = alarms(for_checkpoint(tmp_path / "short", samples.checkpoint, range(29)), base)
    assert "model.layers.29." in finding.message


def test_a_packed_base_is_held_by_its_number_of_weights(tmp_path):
    save(tmp_path / "base", *tiny_mlx())
    files, tensors = tiny_adapter()
    save(tmp_path / "own", files, tensors, stem="adapter_model")
    assert alarms(tmp_path / "own", tmp_path / "base") == []
    wider = stored({name: [RANK, 9 * HIDDEN] for name in tensors if "lora_A" in name})
    save(tmp_path / "wider", files, tensors | wider, stem="adapter_model")
    assert worst(tmp_path / "wider", tmp_path / "base") == "error"


def test_what_it_was_not_held_against_is_said(judged, tiny, tmp_path):
    def header(*arguments):
        found = run_json("check", *arguments)["examined"]["header"]
        return f"{found['state']}: {found['text']}"

    assert header(judged / "plain").startswith("partial") and "not against its base" in header(judged / "plain")
    assert header(judged / "ia3", "--base", judged / "bases" / "ia3").startswith("partial")
    assert header(judged / "plain", "--base", judged / "dora").startswith("partial")
    save(tmp_path / "base", *tiny_checkpoint())
    save(tmp_path / "bare", {}, tiny_adapter()[1], stem="adapter_model")
    assert "no adapter_config.json" in header(tmp_path / "bare", "--base", tmp_path / "base")


def test_an_untrained_adapter_is_found_in_either_format_and_a_partly_trained_one_is_sound(tmp_path):
    files, tensors = tiny_adapter()
    blank = {name: (*t[:2], bytes(len(t[2]))) for name, t in tensors.items() if "lora_B" in name}
    blank.popitem()
    save(tmp_path, files, tensors | blank, stem="adapter_model")
    assert alarms(tmp_path, deep=True) == []
    keys = {"general.type": "adapter", "general.architecture": "llama", "adapter.type": "lora"}
    metadata = {key: (STR, value) for key, value in keys.items()} | {"adapter.lora.alpha": (F32, 8)}
    halves = [Tensor(f"output.weight.lora_{x}", (8, 8), 0, byte * 256) for x, byte in (("a", b"<"), ("b", b"\0"))]
    write(tmp_path / "lora.gguf", metadata, halves)
    assert [finding.code for finding in alarms(tmp_path / "lora.gguf", deep=True)] == ["untrained-adapter"]


@pytest.mark.parametrize(
    "settings",
    [{"target_modules": "(.*.*)*!"}, {"rank_pattern": {"(.*.*)*!": 2}}, {"r": "four"}, {"exclude_modules": "["}],
)
def test_an_unusable_configuration_is_an_error_and_no_hang(monkeypatch, tmp_path, settings):
    monkeypatch.setattr(deadline, "PATTERN_SECONDS", 0.3)
    files, tensors = tiny_adapter()
    save(tmp_path, {"adapter_config.json": files["adapter_config.json"] | settings}, tensors, stem="adapter_model")
    assert [(each.severity, each.code) for each in alarms(tmp_path)] == [("error", "adapter-config")]
