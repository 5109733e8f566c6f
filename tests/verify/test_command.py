import ml_dtypes
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

import ggufscope
from ggufscope.reports.strict_json import strict
from tests.support import planting as p
from tests.support.command import run, run_json
from tests.support.conversions import normal, write_checkpoint, write_gguf
from tests.support.real_files import llama
from tests.support.reference import gguf_values

pytestmark = pytest.mark.usefixtures("render_once")
NAMES = ["blk.0.ffn_up.weight", "blk.0.ffn_down.weight"]


@pytest.fixture
def quants(tmp_path):
    """A folder with an F32 source, two quants of it, and an imatrix."""
    weights = {name: normal(64, 256) for name in NAMES} | {"output_norm.weight": normal(256)}
    (folder := tmp_path / "quants").mkdir()
    for kind in ("F32", "Q8_0", "Q4_0"):
        write_gguf(folder / f"m-{kind}.gguf", "llama", weights, kind=Type[kind])
    sums = {f"{NAMES[0]}.in_sum2": np.exp(30 * normal(1, 256)), f"{NAMES[0]}.counts": np.ones((1, 1), np.float32)}
    write_gguf(folder / "imatrix.gguf", "llama", sums, {"general.type": "imatrix"})
    return folder


def verdicts(result):
    return [(model["name"], model["verdict"]) for model in result["models"]]


def test_a_folder_gives_one_table_with_its_imatrixs_weighted_error(quants):
    result = run_json("verify", quants, "--source", quants / "m-F32.gguf")
    assert verdicts(result) == [(f"m-{kind}.gguf", "faithful") for kind in ("F32", "Q4_0", "Q8_0")]
    importance = {NAMES[0]: gguf_values(quants / "imatrix.gguf", f"{NAMES[0]}.in_sum2"), NAMES[1]: 1}
    for model in result["models"]:
        errors = []
        for name in NAMES:
            own, source = (gguf_values(quants / file, name) for file in (model["name"], "m-F32.gguf"))
            errors.append(
                np.sqrt(np.sum(importance[name] * (own - source) ** 2) / np.sum(importance[name] * source**2))
            )
        assert model["error"] == pytest.approx(np.mean(errors), rel=1e-4)
        assert model["bytes"] == (quants / model["name"]).stat().st_size
    assert result["models"][1]["bits_per_weight"] == pytest.approx((4.5 * 128 + 32) / 129)
    assert result["imatrix"] == "imatrix.gguf"
    assert strict(ggufscope.verify(quants, quants / "m-F32.gguf")) == result

    card = run("verify", quants, "--source", quants / "m-F32.gguf", "--format", "md").stdout
    assert f"| 4.71 | faithful | {100 * result['models'][1]['error']:.3g}% |" in card
    assert str(quants.parent) not in card


def test_wrong_goes_before_unverified_and_one_bad_file_leaves_the_others_judged(quants, tmp_path):
    source, sound = quants / "m-F32.gguf", quants / "m-Q8_0.gguf"
    (cut := tmp_path / "cut.gguf").write_bytes(sound.read_bytes()[:-9000])
    (junk := tmp_path / "junk.gguf").write_text("<html>")
    bad = p.plant(sound, tmp_path / "bad.gguf", p.tensors("ffn_up", p.put(7, 0)))
    result = run_json("verify", sound, cut, junk, tmp_path / "absent.gguf", "--source", source, status=2)
    assert [verdict for _, verdict in verdicts(result)] == ["faithful", *["unverified"] * 3]
    assert [model["error"] is None for model in result["models"]] == [False, True, True, True]
    assert verdicts(run_json("verify", cut, bad, "--source", source, status=1))[1] == ("bad.gguf", "wrong")
    assert verdicts(run_json("verify", source, "--source", cut, status=2)) == [("m-F32.gguf", "unverified")]
    assert "absent.gguf" in run("verify", tmp_path / "absent.gguf", "--source", source, status=2).stderr
    assert "is an imatrix" in run("verify", quants / "imatrix.gguf", "--source", source, status=2).stderr
    assert "never writes" in run("verify", sound, "--source", source, "--out", sound, status=2).stderr


def test_a_coarser_source_proves_nothing_and_a_finer_quant_serves(quants):
    assert ggufscope.verify(quants / "m-Q4_0.gguf", quants / "m-Q8_0.gguf").verdict == "faithful"
    for finer in ("m-Q8_0.gguf", "m-F32.gguf"):
        result = ggufscope.verify(quants / finer, quants / "m-Q4_0.gguf")
        assert (result.verdict, "too coarse" in result.findings[0].message) == ("unverified", True)


def test_plain_types_must_be_the_rounded_source(tmp_path):
    weights = {"token_embd.weight": normal(8, 32), "output_norm.weight": normal(32)}

    def codes(change, source=weights):
        names = {"token_embd.weight": "model.embed_tokens.weight", "output_norm.weight": "model.norm.weight"}
        checkpoint = write_checkpoint(tmp_path / "hf", {names[name]: each for name, each in source.items()})
        with np.errstate(over="ignore"):
            model = write_gguf(tmp_path / "m.gguf", "llama", source | change(source))
        found = ggufscope.verify(model, checkpoint).findings
        return [(each.severity, each.code) for each in found if each.tensor]

    def through(name, *types):
        def change(source):
            values = source[name]
            for kind in types:
                values = values.astype(kind)
            return {name: values}

        return change

    assert codes(through("token_embd.weight", np.float16)) == []
    assert codes(through("token_embd.weight", np.float16, np.float32)) == [("warning", "precision")]
    assert codes(through("output_norm.weight", ml_dtypes.bfloat16, np.float32)) == [("error", "precision")]
    large = weights | {"token_embd.weight": weights["token_embd.weight"] * 1e6}
    assert codes(through("token_embd.weight", np.float16), large) == [("error", "overflow")]


def test_the_source_is_read_once_for_all_and_a_sample_is_unverified(synthetic, hub):
    hub.add("o/base", *(synthetic / "checkpoint").iterdir())
    models = [synthetic / f"m-{kind}.gguf" for kind in ("BF16", "Q8_0", "Q4_0", "Q4_K_M")]
    with ggufscope.open(synthetic / "checkpoint") as source:
        result = ggufscope.verify(models, source)
        size = (synthetic / "checkpoint" / "model.safetensors").stat().st_size
        assert size <= source._hosted.model.parts[0].source.bytes_read < 1.1 * size
    assert [model.verdict for model in result.models] == ["faithful"] * 4
    (sampled,) = run_json("verify", models[3], "--source", "o/base", "--budget", "8M", status=2)["models"]
    assert (sampled["verdict"], sampled["sampled"]) == ("unverified", True)
    assert sampled["error"] == pytest.approx(result.models[3].error, rel=0.1)


def test_a_template_is_judged_by_what_it_renders(tiny, tmp_path):
    def found(change):
        model = p.plant(tiny, tmp_path / "other.gguf", p.key("tokenizer.chat_template", change))
        return [(each.severity, each.message) for each in ggufscope.verify(model, tiny).findings]

    assert [severity for severity, _ in found(lambda text: "{# a remark #}" + text)] == ["warning"]
    ((severity, message),) = found(lambda text: "{% if messages[0].role == 'system' %}Oops {% endif %}" + text)
    assert (severity, "renders a system message differently" in message, "Oops" in message) == ("error", True, True)


def test_real_quants_are_faithful_and_in_the_order_of_their_kl_divergence(real):
    source, names = real / "SmolLM2-135M-Instruct", [f"smol-{kind}.gguf" for kind in ("IQ3_M", "Q8_0", "Q4_K_M")]
    models = [real / name for name in (*names, "smol-BF16.gguf", "split")]
    result = ggufscope.verify(models, source, imatrix=real / "smol-imatrix.dat")
    assert [(model.verdict, model.findings) for model in result.models] == [("faithful", [])] * 5
    errors = [model.error for model in result.models]
    assert errors[3:] == [0, errors[2]]
    assert list(np.argsort(errors[:3])) == [1, 2, 0]  # as llama-perplexity has them: 0.004, 0.048 and 0.102


def test_what_llama_quantize_makes_of_a_conversion_is_faithful_to_the_checkpoint(converted_architectures, tmp_path):
    kinds = ["F32", "BF16", "Q8_0", "Q5_1", "Q4_K_M", "IQ4_XS", "MXFP4_MOE", "COPY"]
    for kind in kinds:
        llama("quantize", converted_architectures / "qwen3_moe.f16.gguf", tmp_path / f"{kind}.gguf", kind, 1)
    for source in ("qwen3_moe", "qwen3_moe.f16.gguf"):
        result = ggufscope.verify(tmp_path, converted_architectures / source)
        assert [model.verdict for model in result.models] == ["faithful"] * len(kinds), result.findings


def test_published_models_are_faithful_and_t5s_lost_tokens_are_a_warning(converted_models):
    for model in sorted(converted_models.glob("*.gguf")):
        result = ggufscope.verify(model, converted_models / model.name.split(".")[0])
        assert result.verdict == "faithful", (model.name, result.findings)
        assert any("extra_id" in each.message for each in result.findings) == ("t5" in model.name)


def test_packed_checkpoints_are_models_and_sources(packed_checkpoints):
    def codes(model, source):
        found = ggufscope.verify(packed_checkpoints / model, packed_checkpoints / source).findings
        return [each.code for each in found if each.severity == "error" or each.tensor]  # they have no tokenizer

    for name in ("gptq-4", "ct-NVFP4", "ct-FP8", "mlx-2", "bnb-nf4-double"):
        assert codes(name, "source") == []
    assert codes("mlx-experts", "source-experts") == []
    for name in ("gptq-4", "ct-NVFP4", "ct-FP8", "fp8-blocks", "gpt-oss"):
        assert codes(f"conversions/{name}.gguf", name) == []
    # The converter's own fault: NVFP4 bypasses OLMo's reordering of Q and K.
    assert codes("conversions/modelopt-olmo.gguf", "conversions/modelopt-olmo") == ["transform"]
