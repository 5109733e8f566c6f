"""Projectors, alone and beside a model, held against llama.cpp's libmtmd."""

import random
import re

import pytest

from ggufscope.arch.projectors.registry import PROJECTORS
from tests.support import ggml, mtmd
from tests.support.changes import MODELS, alarms, findings, zeros
from tests.support.command import run_json
from tests.support.gguf_bytes import ARR, BOOL, F32, I32, STR, U32, write
from tests.support.tiny_models import WIDTH
from tests.support.tiny_projectors import builds_graph, tiny_projector


@pytest.fixture
def base(tmp_path):
    write(path := tmp_path / "base.gguf", *MODELS["llama"]())
    return path


def made(base, metadata, tensors, name="mmproj"):
    """A key set to None is dropped."""
    write(path := base.with_name(f"{name}.gguf"), {key: value for key, value in metadata.items() if value}, tensors)
    return path


def changed(base, kind, keys=(), shapes=(), name="mmproj"):
    """A tensor whose shape is None is dropped, and so are all under that prefix."""
    metadata, tensors = tiny_projector(PROJECTORS[kind], is_full=True)
    kept = [tensor for tensor in tensors if not tensor.name.startswith(tuple(shapes))]
    return made(base, metadata | dict(keys), kept + [zeros(key, ne) for key, ne in dict(shapes).items() if ne], name)


def is_error(path, base):
    return any(found.severity == "error" for found in alarms(path, base))


def disagreements(base, cases):
    """Of (record, path): those on which only one of llama.cpp and we find an error."""
    theirs = mtmd.refusals(ggml.prefix(), base, [(path, builds_graph(record)) for record, path in cases])
    return {
        path.stem: said for (_, path), said in zip(cases, theirs, strict=True) if is_error(path, base) != bool(said)
    }


def test_llama_cpp_loads_a_file_made_from_each_record_and_we_find_no_fault(llama_cpp, base):
    cases = [
        (made(base, *tiny_projector(record, is_full), f"{name} {is_full}"), builds_graph(record))
        for name, record in PROJECTORS.items()
        for is_full in (False, True)
    ]
    theirs = mtmd.refusals(ggml.prefix(), base, cases)
    assert {path.stem: said for (path, _), said in zip(cases, theirs, strict=True) if said} == {}
    assert {path.stem: found for path, _ in cases if (found := alarms(path, base))} == {}


def test_what_the_converter_writes_gets_an_alarm_only_if_llama_cpp_refuses_it(converter_outputs, base):
    paths = sorted(converter_outputs.glob("projectors/*.gguf"))
    theirs = mtmd.refusals(ggml.prefix(), base, [(path, True) for path in paths])
    assert theirs.count(None) >= 16
    ours = {path.stem: [found.severity for found in alarms(path, base)] for path in paths}
    assert ours == {path.stem: ["error"] * bool(said) for path, said in zip(paths, theirs, strict=True)}


def test_without_one_key_or_tensor_our_verdict_is_llama_cpps(llama_cpp, base):
    rng, cases = random.Random(0), []
    for name, record in PROJECTORS.items():
        metadata, tensors = tiny_projector(record, is_full=True)
        key = rng.choice([key for key in metadata if key.startswith("clip.")])
        cases.append((record, made(base, metadata | {key: None}, tensors, f"{name} {key}")))
        outside = [tensor for tensor in tensors if ".blk." not in tensor.name]
        for gone in rng.choice(outside), *rng.sample(tensors, min(2, len(tensors))):
            kept = [tensor for tensor in tensors if tensor is not gone]
            cases.append((record, made(base, metadata, kept, f"{name} {gone.name}")))
    differing = disagreements(base, cases)
    assert len(differing) <= len(cases) // 100, differing


def test_a_shape_that_llama_cpp_aborts_on_is_an_error(llama_cpp, base):
    rng, paths = random.Random(0), []
    for name, record in PROJECTORS.items():
        metadata, tensors = tiny_projector(record, is_full=True)
        if not record.names_only:
            old = rng.choice([tensor for tensor in tensors if len(tensor.ne) > 1])
            tensors[tensors.index(old)] = zeros(old.name, (*old.ne[:-1], old.ne[-1] + 1))
            paths.append(made(base, metadata, tensors, f"{name} {old.name}"))
    theirs = mtmd.refusals(ggml.prefix(), base, [(path, True) for path in paths])
    refused = [path for path, said in zip(paths, theirs, strict=True) if said]
    assert len(refused) > 0.9 * len(paths)
    missed = [path.stem for path in refused if not is_error(path, base)]
    assert len(missed) <= len(refused) // 20, missed


def test_against_another_model_each_type_has_the_width_that_llama_cpp_says(llama_cpp, base):
    write(base, *MODELS["mamba"]())
    paths = [made(base, *tiny_projector(record, is_full=True), name) for name, record in PROJECTORS.items()]
    for path, said in zip(paths, mtmd.refusals(ggml.prefix(), base, [(path, False) for path in paths]), strict=True):
        (found,) = alarms(path, base)
        takes, gives = re.findall(r"n_embd = (\d+)", said)
        assert (found.code, re.findall(r"\d+", found.message)) == ("projector-base", [gives, takes]), path.stem


FAULTS = [
    ("gemma3", {"clip.vision.patch_size": None}, {}, "projector-key", "no clip.vision.patch_size"),
    ("gemma3", {"clip.vision.patch_size": (F32, 4)}, {}, "projector-key", "float32"),
    ("gemma3", {"clip.vision.projector.scale_factor": (I32, 2)}, {}, "projector-key", "int32"),
    ("gemma3", {"clip.vision.image_std": (ARR, (F32, [0.5]))}, {}, "projector-key", "2 < the length of clip.vision.i"),
    ("gemma3", {"clip.projector_type": None}, {}, "projector-key", "no clip.projector_type"),
    ("gemma3", {"clip.projector_type": (STR, "")}, {}, "projector-key", "empty"),
    ("gemma3", {"clip.projector_type": (U32, 3)}, {}, "projector-key", "uint32"),
    ("gemma3", {"clip.has_vision_encoder": None}, {}, "projector-key", "clip.has_vision_encoder"),
    ("gemma3", {"clip.use_gelu": (BOOL, True)}, {}, "projector-key", "both"),
    ("gemma3", {"clip.has_audio_encoder": (BOOL, True)}, {}, "projector-type", "clip.has_audio_encoder"),
    ("gemma3", {"clip.vision.block_count": (U32, 4)}, {}, "projector-layers", "only v.blk.0–2"),
    ("gemma3", {}, {"v.blk.1.": None}, "projector-layers", "only v.blk.0, 2"),
    ("gemma3", {}, {"mm.input_projection.weight": (WIDTH, 32)}, "projector-shape", "call for 64 × 256"),
    ("gemma3", {}, {"v.blk.1.ffn_down.weight": (48, 64)}, "projector-shape", "v.blk.1.ffn_up.weight"),
    ("gemma3", {"clip.vision.image_size": (U32, 64)}, {}, "projector-shape", "v.position_embd.weight"),
    ("idefics3", {"clip.vision.projector.scale_factor": (U32, 4)}, {}, "projector-shape", "mm.model.fc.weight"),
    (
        "qwen2vl_merger",
        {"clip.vision.spatial_merge_size": (U32, 3)},
        {},
        "projector-key",
        "size = 2, but this one has 3",
    ),
    ("qwen2vl_merger", {}, {"v.patch_embd.weight.1": None}, "projector-tensor", "v.patch_embd.weight.1"),
    ("qwen3vl_merger", {}, {"v.deepstack.": None}, "projector-base", "128 values"),
    ("phi4", {"clip.vision.image_max_pixels": (U32, 64)}, {}, "projector-key", "4,096 and 64"),
    ("voxtral", {"clip.audio.projector.stack_factor": None}, {}, "projector-key", "stack_factor"),
]


@pytest.mark.parametrize(("kind", "keys", "shapes", "code", "mention"), FAULTS)
def test_a_fault_is_one_error_that_names_it(base, kind, keys, shapes, code, mention):
    (found,) = alarms(changed(base, kind, keys, shapes), base)
    assert (found.severity, found.code) == ("error", code)
    assert mention in found.message


def test_llama_cpp_refuses_each_of_those_faults(llama_cpp, base):
    cases = [(PROJECTORS[kind], changed(base, kind, *fault[:2], str(i))) for i, (kind, *fault) in enumerate(FAULTS)]
    assert disagreements(base, cases) == {}


@pytest.mark.parametrize("name", ["v.blk.1.ln2.", "v.blk.0.attn_out.bias", "v.position_embd.weight", "v.pre_ln.weight"])
def test_a_tensor_that_the_loader_does_not_miss_is_a_warning(has_llama_cpp, base, name):
    (found,) = alarms(path := changed(base, "gemma3", shapes={name: None}), base)
    assert (found.severity, found.code) == ("warning", "projector-tensor")
    assert name in found.message
    if has_llama_cpp:
        assert mtmd.refusals(ggml.prefix(), base, [(path, True)]) == [None]


def two_encoders(base, vision, audio, keys, name="mmproj"):
    (seeing, seen), (hearing, heard) = (tiny_projector(PROJECTORS[kind], is_full=True) for kind in (vision, audio))
    own = {"clip.vision.projector_type": (STR, vision), "clip.audio.projector_type": (STR, audio)}
    return made(base, seeing | hearing | {"clip.projector_type": None} | own | keys, seen + heard, name)


def test_each_encoder_of_a_file_is_checked_unless_llama_cpp_skips_it(llama_cpp, base):
    omni, unloaded = {"clip.projector_type": (STR, "qwen2.5o")}, {"clip.audio.projector_type": (STR, "gemma3na")}
    paths = [
        two_encoders(base, "gemma4v", "gemma4a", {}, "sound"),
        two_encoders(base, "qwen2.5vl_merger", "qwen2a", omni, "omni"),
        two_encoders(base, "gemma3nv", "gemma4a", unloaded, "skipped"),
        two_encoders(base, "gemma4v", "gemma4a", unloaded, "not skipped"),
        two_encoders(base, "gemma4v", "gemma4a", {"clip.audio.num_mel_bins": None}, "no key"),
        two_encoders(base, "sensenova_u1", "zonos3_spkenc", {"clip.audio.projector_type": None}, "no type"),
    ]
    theirs = mtmd.refusals(ggml.prefix(), base, [(path, True) for path in paths])
    assert [is_error(path, base) for path in paths] == list(map(bool, theirs)) == [False] * 3 + [True] * 3


def test_two_encoders_must_agree_on_the_width(base):
    path = two_encoders(base, "gemma4v", "voxcpm2_spkenc", {"clip.audio.projection_dim": (U32, 64)})
    assert [(found.code, re.findall(r"\d+", found.message)) for found in alarms(path)] == [
        ("projector-shape", ["256", "64"])
    ]


@pytest.mark.parametrize("key", [{"n_deepstack_layers": (U32, 1)}, {"deepstack_mapping": (ARR, (I32, [-1, 1, 1]))}])
def test_a_model_with_a_deep_stack_takes_wider_tokens(base, key):
    keys = {f"x.{name}": value for name, value in (key | {"embedding_length": (U32, WIDTH // 2)}).items()}
    write(base, {"general.architecture": (STR, "x")} | keys)
    assert alarms(changed(base, "qwen3vl_merger"), base) == []
    assert [found.code for found in alarms(changed(base, "qwen3vl_merger", shapes={"v.deepstack.": None}), base)] == [
        "projector-base"
    ]


def test_an_unknown_type_is_a_warning_and_a_recent_one_a_note(base):
    keys = {"clip.projector_type": (STR, "new\x1b"), "clip.vision.projection_dim": (U32, 64)}
    unknown, width = findings(changed(base, "gemma3", keys, {"mm.": None}), base)
    assert (unknown.severity, unknown.code, width.severity) == ("warning", "projector-type", "info")
    assert r'"new\x1b"' in unknown.message
    assert [(each.severity, each.code) for each in findings(changed(base, "cohere2v"))] == [("info", "projector-type")]


def test_a_billion_stated_layers_are_not_walked(base):
    (found,) = alarms(changed(base, "gemma3", {"clip.vision.block_count": (U32, 2**32 - 1)}))
    assert "v.blk.0–4294967294" in found.message


@pytest.mark.parametrize(
    ("kind", "keys", "has_base", "state", "mention"),
    [
        ("gemma3", {}, True, "checked", "gemma3 projector and base.gguf"),
        ("gemma3", {}, False, "partial", "not held against the GGUF model"),
        ("gemma3", {"clip.projector_type": (STR, "new")}, True, "partial", "tensors were not checked"),
        ("moshi_gen", {}, True, "partial", "Few shapes"),
    ],
)
def test_what_was_examined_is_said(base, kind, keys, has_base, state, mention):
    header = run_json("check", changed(base, kind, keys), *["--base", base] * has_base)["examined"]["header"]
    assert header["state"] == state
    assert mention in header["text"]


def test_a_base_without_a_width_is_no_pass(base):
    write(base, {"general.architecture": (STR, "llama")})
    header = run_json("check", changed(base, "gemma3"), "--base", base)["examined"]["header"]
    assert (header["state"], "width could not be held" in header["text"]) == ("partial", True)
