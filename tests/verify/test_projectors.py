"""Projectors that llama.cpp's converter made, against their checkpoints."""

import asyncio
import json
import random
import shutil

import gguf
import numpy as np
import pytest
from safetensors import safe_open

import ggufscope
from ggufscope.arch.converter_classes import PROJECTORS_BY_CLASS
from ggufscope.arch.projectors import speech
from ggufscope.arch.projectors.conversions.registry import CONVERSIONS, conversions_of
from ggufscope.compare.comparison import Comparison
from ggufscope.compare.projector_keys import projector_key_changes
from ggufscope.formats.json_values import to_value
from ggufscope.model import Value
from tests.support import gguf_bytes as raw
from tests.support.inner import model_of
from tests.support.projector_designs import LOADED, OTHERS
from tests.support.projector_listings import LISTED

# The converter's own faults, which have tests of their own; and a file with an encoder whose conversion is not known.
FAULTY, PARTLY_KNOWN = ["Mistral3", "Llava", "Llama4"], ["MiMo"]
SOUND = [name for name in [*LOADED, *OTHERS, *LISTED] if name not in FAULTY + PARTLY_KNOWN]


@pytest.fixture
def made(converter_outputs):
    """A projector and its checkpoint, by name."""

    def paths(name):
        checkpoint = converter_outputs / ("projectors" if name in LOADED else "more-projectors") / name
        return checkpoint.with_suffix(".gguf"), checkpoint

    return paths


def contents(path):
    reader = gguf.GGUFReader(path)
    keys = {}
    for key, field in reader.fields.items():
        kind, *item = map(int, field.types)
        keys[key] = (kind, (item[0], field.contents()) if item else field.contents())
    tensors = [raw.Tensor(t.name, tuple(t.shape.tolist()), t.tensor_type, t.data.tobytes()) for t in reader.tensors]
    return {key: value for key, value in keys.items() if not key.startswith("GGUF.")}, {t.name: t for t in tensors}


def written(folder, keys, tensors):
    raw.write(folder / "changed.gguf", keys, list(tensors.values()))
    return folder / "changed.gguf"


def reconfigured(checkpoint, folder, change, file="config.json"):
    copy = shutil.copytree(checkpoint, folder / "checkpoint", dirs_exist_ok=True)
    settings = json.loads((copy / file).read_text())
    change(settings)
    (copy / file).write_text(json.dumps(settings))
    return copy


def compared(path, checkpoint):
    return asyncio.run(Comparison.of(model_of(path), model_of(checkpoint)))


def key_changes(path, checkpoint):
    return asyncio.run(projector_key_changes(model_of(path), model_of(checkpoint)))


def unexplained(comparison):
    return {each.key for each in comparison.unpaired if not each.why}


def verdict(path, checkpoint):
    found = ggufscope.verify(path, checkpoint)
    return found.verdict, [each.message for each in found.findings if each.severity == "error"]


@pytest.mark.parametrize("name", SOUND)
def test_what_the_converter_writes_is_faithful(made, name):
    assert verdict(*made(name)) == ("faithful", [])


def test_every_type_that_the_converter_makes_for_images_or_sound_is_known_and_tried(made):
    tried = {each.conversion.name for name in SOUND + FAULTY + PARTLY_KNOWN for each in encoders(made(name)[0])}
    assert tried == {name for name, _ in CONVERSIONS}
    for_speech = {each.name for each in vars(speech).values() if isinstance(each, speech.Projector)}
    assert {name for names in PROJECTORS_BY_CLASS.values() for name in names} - tried - for_speech == {"mimo_audio"}


def encoders(path):
    return [each for each in conversions_of(model_of(path)) if each.conversion]


def test_a_published_projector_is_faithful(converted_models):
    checkpoint = converted_models / "SmolVLM-256M-Instruct"
    path = checkpoint.with_suffix(".mmproj.gguf")
    assert verdict(path, checkpoint) == ("faithful", [])
    assert key_changes(path, checkpoint).not_compared == []


def other_value(value):
    if value.item_type:
        return to_value([*value.plain(), 1])
    return Value(value.type, "lanczos" if value.type == "string" else value.content * 2 + 1)


@pytest.mark.parametrize("name", SOUND)
def test_each_changed_key_is_seen(made, name):
    projector, checkpoint = map(model_of, made(name))
    keys = {key for key in projector.metadata if key.startswith(("clip.vision.", "clip.audio."))}
    keys = {key for key in keys if not key.endswith("projector_type")}
    keys -= set(asyncio.run(projector_key_changes(projector, checkpoint)).not_compared)
    projector.metadata |= {key: other_value(projector.metadata[key]) for key in keys}
    assert {each.key for each in asyncio.run(projector_key_changes(projector, checkpoint)).changes} >= keys != set()


@pytest.mark.parametrize("name", SOUND)
def test_each_tensor_that_is_left_out_is_missed(made, name, tmp_path):
    path, checkpoint = made(name)
    pairs = [each.pair for each in compared(path, checkpoint).results if "tok_embd_sep" not in each.pair.own.key]
    gone = random.Random(0).sample(pairs, -(-len(pairs) // 3))
    keys, tensors = contents(path)
    for pair in gone:
        del tensors[pair.own.key]
    missed = unexplained(compared(written(tmp_path, keys, tensors), checkpoint))
    assert {pair.other.key for pair in gone} <= missed <= {key for pair in gone for key in pair.other.keys}


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("Gemma3", "clip.use_gelu", None),
        ("Qwen2VL", "clip.use_gelu", (raw.BOOL, True)),
        ("Qwen2_5_VL", "clip.vision.n_wa_pattern", None),
        ("Qwen2_5_VL", "clip.projector_type", (raw.STR, "qwen2vl_merger")),
        ("Idefics3", "clip.vision.projector.scale_factor", None),
        ("Idefics3", "clip.vision.attention.head_count_kv", (raw.U32, 1)),
        ("Idefics3", "clip.vision.patch_size", (raw.F32, 4.0)),
        ("Lfm2Vl-early", "clip.vision.image_resize_algo", None),
    ],
)
def test_a_key_that_is_lost_added_or_mistyped_is_wrong(made, tmp_path, name, key, value):
    keys, tensors = contents(made(name)[0])
    keys = {each: stated for each, stated in (keys | {key: value}).items() if stated}
    said, errors = verdict(written(tmp_path, keys, tensors), made(name)[1])
    assert said == "wrong"
    assert any(key in error for error in errors)


def test_a_key_that_llama_cpp_reads_and_nothing_gives_is_unverified(made, tmp_path):
    keys, tensors = contents(made("Idefics3")[0])
    keys["clip.vision.feature_layer"] = (raw.ARR, (raw.I32, [1]))
    assert verdict(written(tmp_path, keys, tensors), made("Idefics3")[1]) == ("unverified", [])


@pytest.mark.parametrize(
    ("name", "setting", "value", "said"),
    [
        ("Gemma3", "hidden_act", "relu", "hidden_act is relu"),
        ("Qwen2_5_VL", "window_size", 56, "window_size is 56"),
        ("Qwen3VL", "rope_parameters", {"rope_theta": 500.0}, "rope_theta is 500"),
        ("Gemma4-vision", "pooling_kernel_size", 2, "scale_factor"),
    ],
)
def test_a_setting_that_llama_cpp_ignores_is_wrong(made, tmp_path, name, setting, value, said):
    path, checkpoint = made(name)
    changed = reconfigured(checkpoint, tmp_path, lambda config: config["vision_config"].update({setting: value}))
    found, (error,) = verdict(path, changed)
    assert found == "wrong"
    assert said in error


def test_our_defaults_are_those_of_transformers(made):
    ours, theirs = {}, {}
    for name in [*LOADED, *OTHERS]:
        defaults = json.loads((made(name)[1] / "defaults.json").read_text())
        for _, conversion in encoders(made(name)[0]):
            section = defaults.get(conversion.all_sections[0], {})
            for setting in conversion.defaults.keys() & section.keys():
                ours[name, setting], theirs[name, setting] = conversion.defaults[setting], section[setting]
    assert len(ours) > 200
    assert ours == theirs


@pytest.mark.parametrize("file", ["config.json", "preprocessor_config.json"])
@pytest.mark.parametrize("text", [None, "[", "{}"])
def test_without_a_usable_configuration_it_is_unverified(made, tmp_path, file, text):
    path, checkpoint = made("InternVL")
    copy = shutil.copytree(checkpoint, tmp_path / "checkpoint")
    (copy / file).unlink() if text is None else (copy / file).write_text(text)
    assert verdict(path, copy) == ("unverified", [])


def spoilt(settings, value):
    for key, own in settings.items():
        if isinstance(own, dict):
            spoilt(own, value)
        elif key not in ("architectures", "model_type"):
            settings[key] = value


@pytest.mark.parametrize(
    "value", [0, -1, 2**31, 10**400, 1e300, "many", [2**31], [[1]]], ids=lambda value: str(value)[:9]
)
def test_absurd_settings_never_pass(made, tmp_path, value):
    for name in "Qwen3OmniMoe", "MageVL", "Granite4Vision", "VibeVoiceAsr", "KimiK25", "NemotronTranscribe", "Phi4":
        path, checkpoint = made(name)
        changed = reconfigured(checkpoint, tmp_path / name, lambda config: spoilt(config, value))
        found = key_changes(path, changed)
        assert found.changes or found.faults or found.gaps
        assert all(each.pair.aligned or each.pair.problem for each in compared(path, changed).results)


@pytest.mark.parametrize(("name", "expected"), [("Gemma3", "faithful"), ("Cohere2Vision", "wrong")])
def test_ffn_up_and_down_may_be_swapped_only_where_llama_cpp_undoes_it(made, tmp_path, name, expected):
    keys, tensors = contents(made(name)[0])
    for tensor in tensors.values():
        tensor.name = tensor.name.replace(*(("_up", "_down") if "_up" in tensor.name else ("_down", "_up")))
    assert verdict(written(tmp_path, keys, tensors), made(name)[1])[0] == expected


def test_a_norm_without_its_offset_is_wrong_with_that_cause(made, tmp_path):
    keys, tensors = contents(made("Gemma3")[0])
    norm = tensors["mm.soft_emb_norm.weight"]
    norm.data = (np.frombuffer(norm.data, np.float32) - 1).tobytes()
    _, (error,) = verdict(written(tmp_path, keys, tensors), made("Gemma3")[1])
    assert "norm offset of +1" in error


def test_q_in_the_checkpoints_order_is_wrong_with_that_cause(made, tmp_path):
    keys, tensors = contents(made("VoxtralRealtime")[0])
    query = tensors["a.blk.1.attn_q.weight"]
    query.data = np.frombuffer(query.data, np.float16).reshape(2, -1, 2, 64).swapaxes(1, 2).tobytes()
    _, (error,) = verdict(written(tmp_path, keys, tensors), made("VoxtralRealtime")[1])
    assert "Q/K rows reordered" in error


@pytest.mark.parametrize(
    "names", [("v.patch_embd.weight", "v.patch_embd.weight.1"), ("v.blk.1.attn_q.weight", "v.blk.1.attn_k.weight")]
)
def test_parts_of_one_tensor_that_change_places_are_wrong(made, tmp_path, names):
    keys, tensors = contents(made("Qwen2VL")[0])
    tensors[names[0]].name, tensors[names[1]].name = names[::-1]
    said, errors = verdict(written(tmp_path, keys, tensors), made("Qwen2VL")[1])
    assert said == "wrong"
    assert all(name in " ".join(errors) for name in names)


@pytest.mark.parametrize("kind", [gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0])
def test_a_quantized_projector_is_faithful(made, tmp_path, kind):
    keys, tensors = contents(made("Qwen2_5Omni")[0])
    for tensor in tensors.values():
        if tensor.type_id == gguf.GGMLQuantizationType.F16 and tensor.ne[0] % 32 == 0:
            values = np.frombuffer(tensor.data, np.float16).reshape(-1, tensor.ne[0]).astype(np.float32)
            tensor.type_id, tensor.data = kind, gguf.quantize(values, kind).tobytes()
    assert verdict(written(tmp_path, keys, tensors), made("Qwen2_5Omni")[1]) == ("faithful", [])


@pytest.mark.parametrize(
    ("name", "tensor"), [("NemotronNano", "v.position_embd.weight"), ("GraniteSpeech", "a.blk.1.conv_norm.bias")]
)
def test_the_allowance_for_torchs_rounding_hides_no_small_error(made, tmp_path, name, tensor):
    keys, tensors = contents(made(name)[0])
    tensors[tensor].data = (np.frombuffer(tensors[tensor].data, np.float32) * np.float32(1.0001)).tobytes()
    _, (error,) = verdict(written(tmp_path, keys, tensors), made(name)[1])
    assert tensor in error


def test_a_whole_encoder_that_is_left_out_is_missed(made, tmp_path):
    keys, tensors = contents(made("Gemma4")[0])
    keys = {key: value for key, value in keys.items() if "audio" not in key}
    kept = {name: tensor for name, tensor in tensors.items() if not name.startswith(("a.", "mm.a."))}
    missed = unexplained(compared(written(tmp_path, keys, kept), made("Gemma4")[1]))
    assert len(missed) == len(tensors) - len(kept)
    assert all("audio" in key for key in missed)


@pytest.mark.parametrize(
    ("name", "tensor"), [("MageVL", "v.rope_freqs.weight"), ("Qwen2_5Omni", "a.position_embd.weight")]
)
def test_a_tensor_that_the_converter_makes_is_recomputed(made, tmp_path, name, tensor):
    keys, tensors = contents(made(name)[0])
    tensors[tensor].data = (np.frombuffer(tensors[tensor].data, np.float32) * np.float32(1.01)).tobytes()
    assert key_changes(written(tmp_path, keys, tensors), made(name)[1]).faults == [
        f"{tensor} is not what config.json gives."
    ]


@pytest.mark.parametrize(("row", "expected"), [(9, "faithful"), (8, "wrong")])
def test_pixtral_needs_the_embedding_of_img_break_which_the_converter_loses(made, tmp_path, row, expected):
    path, checkpoint = made("Mistral3")
    said, (error,) = verdict(path, checkpoint)
    assert said == "wrong"
    assert "v.token_embd.img_break" in error
    import ml_dtypes  # noqa: F401  (lets numpy read BF16)

    with safe_open(checkpoint / "model.safetensors", "numpy") as file:
        values = file.get_tensor("language_model.model.embed_tokens.weight")[row].astype(np.float32)
    keys, tensors = contents(path)
    tensors["break"] = raw.Tensor("v.token_embd.img_break", values.shape, 0, values.tobytes())
    assert verdict(written(tmp_path, keys, tensors), checkpoint)[0] == expected


def test_llama_4_is_wrong_since_the_converter_gives_its_second_norm_the_name_of_gemmas(made, tmp_path):
    path, checkpoint = made("Llama4")
    assert verdict(path, checkpoint)[0] == "wrong"
    keys, tensors = contents(path)
    for tensor in tensors.values():
        tensor.name = tensor.name.replace("attn_post_norm", "ln2")
    assert verdict(written(tmp_path, keys, tensors), checkpoint) == ("faithful", [])


def test_a_type_whose_conversion_is_not_known_is_unverified(made, tmp_path):
    path, checkpoint = made("MiMo")
    assert verdict(path, checkpoint / "model.safetensors") == ("unverified", [])
    keys, tensors = contents(made("Idefics3")[0])
    path = written(tmp_path, keys | {"clip.projector_type": (raw.STR, "mlp")}, tensors)
    assert all(each.pair.guessing for each in compared(path, made("Idefics3")[1]).results)
    assert verdict(path, made("Idefics3")[1]) == ("unverified", [])
