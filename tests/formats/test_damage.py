"""Whatever is done to a file, the result is a model or our own error."""

import contextlib
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save

import ggufscope
from ggufscope.errors import LimitError
from ggufscope.safe_json import check_depth
from tests.support.forged import FORGED, write_forged
from tests.support.gguf_bytes import ARR, F32, I32, STR, U16, U32, Tensor, write
from tests.support.tiny_models import weights

KINDS = ["gguf", "gguf-v1-big", "safetensors", "index", "config"]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Kind: (the path to open, the file to damage, its sound bytes)."""
    folder = tmp_path_factory.mktemp("samples")
    metadata = {
        "general.architecture": (STR, "llama"),
        "general.alignment": (U32, 32),
        "general.file_type": (U32, 7),
        "llama.block_count": (U32, 1),
        "split.count": (U16, 0),
        "tokenizer.ggml.tokens": (ARR, (STR, ["a", "bc", ""])),
        "nested": (ARR, (ARR, [(I32, [1, 2]), (F32, [])])),
    }
    tensors = [weights("token_embd.weight", (32, 2)), weights("b", (4,), 0), Tensor("c", (8,), 144, bytes(8))]
    write(folder / "gguf", metadata, tensors)
    write(folder / "gguf-v1-big", metadata, tensors, version=1, order=">")
    data = save({"a": np.ones((2, 3), np.float16), "b": np.arange(4)}, {"format": "pt"})
    for name in ("safetensors", "index/m.safetensors", "config/m.safetensors"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    index, config = folder / "index" / "m.safetensors.index.json", folder / "config" / "config.json"
    index.write_text(json.dumps({"weight_map": {"a": "m.safetensors", "b": "m.safetensors"}}))
    config.write_text(json.dumps({"model_type": "llama", "text_config": {"hidden_size": 3, "layer_types": ["a", 1]}}))
    targets = {kind: folder / kind for kind in KINDS} | {"index": index, "config": config}
    return {
        kind: (index if kind == "index" else folder / kind, path, path.read_bytes()) for kind, path in targets.items()
    }


def use_fully(path):
    """Returns the findings, or None if the file was refused."""
    try:
        model = ggufscope.open(path)
    except ggufscope.Error:
        return None
    with model:
        json.loads(model.report("json", full=True))
        for form in ("text", "md", "html", "xml"):
            model.report(form, full=True).encode()
        for name in model.tensors:
            with contextlib.suppress(ggufscope.Error):
                model.values(name)
        return model.findings


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_at_any_byte_is_noticed(samples, kind):
    entry, target, sound = samples[kind]
    target.write_bytes(sound)
    sound_findings = use_fully(entry)
    # The last GGUF tensor has an unknown type, so its end cannot be told from its padding.
    for length in range(len(sound) - (31 if "gguf" in kind else 0)):
        target.write_bytes(sound[:length])
        assert use_fully(entry) != sound_findings, length


patches = st.one_of(
    st.binary(min_size=1, max_size=8),
    st.sampled_from(
        [b"\xff" * 8, bytes(8), b"\xff\xff\xff\x7f", b"\x09", b'"', b"[", b"{}", b"1e99", b"\\ud800", b"null"]
    ),
)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=400)
@given(changes=st.lists(st.tuples(st.integers(0, 10_000), patches), min_size=1, max_size=3))
def test_corruption_gives_a_model_or_our_own_error(samples, kind, changes):
    entry, target, sound = samples[kind]
    data = bytearray(sound)
    for place, patch in changes:
        data[place % len(sound) : place % len(sound) + len(patch)] = patch
    target.write_bytes(data)
    findings = use_fully(entry)
    assert findings is None or all(finding.message for finding in findings)


@pytest.mark.parametrize("name", FORGED)
def test_a_forged_count_or_length_is_named_without_allocating_for_it(tmp_path, name):
    path = write_forged(tmp_path, name)
    tracemalloc.start()
    try:
        said = ggufscope.open(path).findings[0].message
    except ggufscope.Error as error:
        said = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert FORGED[name][2] in said
    assert peak < 16 * 2**20


def nest(value, depth):
    return value if depth == 0 else nest([value] if depth % 2 else {'"]\\': value}, depth - 1)


@given(st.text('[]{}"\\ a'))
def test_brackets_inside_strings_are_not_nesting(text):
    check_depth(json.dumps(nest(text, 32)).encode(), "It")
    with pytest.raises(LimitError):
        check_depth(json.dumps([text, nest(text, 32)]).encode(), "It")
