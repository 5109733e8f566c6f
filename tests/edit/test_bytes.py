"""Whatever is not edited keeps its bytes. The expected file comes from another writer, and gguf reads the result."""

import itertools
from dataclasses import replace

import gguf
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ggufscope
from tests.support.gguf_bytes import ARR, BOOL, F32, F64, STR, U32, Tensor, write
from tests.support.tiny_models import tiny_llama

pytestmark = pytest.mark.usefixtures("render_once")

NAMES = "uint8 int8 uint16 int16 uint32 int32 float32 bool string array uint64 int64 float64".split()  # noqa: SIM905
TEXTS = st.one_of(st.text(max_size=6).map(str.encode), st.binary(max_size=6), st.sampled_from([b"\xff", b"\\xff"]))
KEYS = st.text("abc", min_size=1, max_size=3).map("x.{}".format)
QUICK = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
numbers = itertools.count()


def items_of(kind):
    if kind in (F32, F64):
        return st.floats(width=32 if kind == F32 else 64, allow_nan=False)
    if kind in (BOOL, STR):
        return st.booleans() if kind == BOOL else TEXTS
    return st.integers(*(int(getattr(np.iinfo(NAMES[kind]), end)) for end in ("min", "max")))


@st.composite
def values(draw, nested=False):
    kind = draw(st.sampled_from([kind for kind in range(13) if kind != ARR]))
    if draw(st.booleans()):
        return kind, draw(items_of(kind))
    array = kind, draw(st.lists(items_of(kind), max_size=4))
    return ARR, (ARR, [array]) if nested and draw(st.booleans()) else array


@st.composite
def files(draw, is_odd):
    """Without `is_odd`, one that gguf reads."""
    metadata = draw(st.dictionaries(KEYS, values(nested=is_odd), max_size=6))
    if (alignment := draw(st.sampled_from([8, 32, 128]))) != 32:
        metadata["general.alignment"] = (U32, alignment)
    tensors = []
    for name in draw(st.lists(st.text("tuv", min_size=1, max_size=3), unique=True, max_size=4)):
        count = draw(st.integers(1, 20))
        type_id = draw(st.sampled_from([0, 999] if is_odd else [0]))
        tensors.append(Tensor(name, (count,), type_id, draw(st.binary(min_size=4 * count, max_size=4 * count))))
    version, order = draw(st.sampled_from([1, 2, 3] if is_odd else [2, 3])), draw(st.sampled_from("<>"))
    return metadata, tensors, {"version": version, "order": order, "alignment": alignment}


def edited(data, metadata, tensors, form):
    """The arguments of `save`, and the file that they should give."""
    metadata, own = dict(metadata), [key for key in metadata if key.startswith("x.")]
    settings, removed = {}, data.draw(st.lists(st.sampled_from(own), unique=True, max_size=2)) if own else []
    for key, (kind, value) in data.draw(st.dictionaries(KEYS.filter(lambda k: k not in removed), values())).items():
        stated = f"{NAMES[value[0]]}[]" if kind == ARR else NAMES[kind]
        settings[f"{key}:{stated}"], metadata[key] = value[1] if kind == ARR else value, (kind, value)
    touched = {*removed, *(target.partition(":")[0] for target in settings)}
    for key in (key for key in own if key not in touched and metadata[key][0] == ARR and metadata[key][1][0] != ARR):
        kind, items = metadata[key][1]
        at = data.draw(st.integers(0, len(items)))
        settings[f"{key}[{at}]"] = item = data.draw(items_of(kind))
        metadata[key] = ARR, (kind, [*items[:at], item, *items[at + 1 :]])
    if data.draw(st.booleans()):
        form = form | {"alignment": 256}
        settings["general.alignment"], metadata["general.alignment"] = 256, (U32, 256)
    fates = {tensor.name: data.draw(st.sampled_from([tensor.name, None, f"é{tensor.name * 9}"])) for tensor in tensors}
    arguments = {
        "set": settings,
        "remove": removed,
        "rename_tensors": {old: new for old, new in fates.items() if new},
        "remove_tensors": [old for old, new in fates.items() if not new],
    }
    kept = [replace(tensor, name=fates[tensor.name]) for tensor in tensors if fates[tensor.name]]
    return arguments, ({key: value for key, value in metadata.items() if key not in removed}, kept, form)


def written(folder, metadata, tensors, form):
    write(path := folder / f"{next(numbers)}.gguf", metadata, tensors, **form)
    return path


def saved(source, **arguments):
    with ggufscope.open(source) as model:
        model.save(out := source.with_name(f"{next(numbers)}.gguf"), **arguments)
    return out


@QUICK
@given(files(is_odd=True), st.binary(max_size=70))
def test_no_change_gives_the_same_bytes_also_when_every_value_is_set_to_itself(tmp_path, file, trailing):
    source = written(tmp_path, *file)
    source.write_bytes(source.read_bytes() + trailing)
    with ggufscope.open(source) as model:
        same = {
            key: value for key, value in model.metadata.items() if file[0][key][0] != ARR or file[0][key][1][0] != ARR
        }
    assert saved(source).read_bytes() == saved(source, set=same).read_bytes() == source.read_bytes()


@QUICK
@given(files(is_odd=True), st.data())
def test_any_change_gives_the_file_that_would_have_been_written_with_it(tmp_path, file, data):
    arguments, expected = edited(data, *file)
    assert saved(written(tmp_path, *file), **arguments).read_bytes() == written(tmp_path, *expected).read_bytes()


@QUICK
@given(files(is_odd=False), st.data())
def test_any_change_reads_back_in_gguf_with_every_tensor_equal(tmp_path, file, data):
    arguments, (metadata, tensors, _) = edited(data, *file)
    reader = gguf.GGUFReader(saved(written(tmp_path, *file), **arguments))
    assert [(each.name, each.data.tobytes()) for each in reader.tensors] == [(each.name, each.data) for each in tensors]
    assert [key for key in reader.fields if not key.startswith("GGUF.")] == list(metadata)
    for key, (kind, value) in metadata.items():
        field, (item, items) = reader.fields[key], value if kind == ARR else (kind, [value])
        parts = [field.parts[at] for at in field.data]
        assert (field.types[0], [part.tobytes() if item == STR else part.item() for part in parts]) == (kind, items)


def test_odd_bytes_beside_an_edit_stay(tmp_path):
    keys = [
        (b"k\xff", (STR, b"\xff")),
        ("flags", (ARR, (BOOL, [True, True]))),
        ("twice", (U32, 1)),
        ("twice", (U32, 2)),
    ]
    tensors = [Tensor(b"a\xfe", (3,), 0, b"\1" * 12 + b"\2" * 20), Tensor("gone", (8,), 0, bytes(32))]
    tensors += [Tensor("z", (8,), 0, b"\3" * 32)]

    def file(keys, tensors, flags):
        path = written(tmp_path, keys, tensors, {})
        path.write_bytes(path.read_bytes().replace(b"\1\1\5\0", flags + b"\5\0", 1) + b"trailing" * 9)
        return path

    out = saved(file(keys, tensors, b"\7\1"), set={"flags[1]": False, "k\udcff": "new"}, remove_tensors="gone")
    assert out.read_bytes() == file([(b"k\xff", (STR, "new")), *keys[1:]], tensors[::2], b"\7\0").read_bytes()


def test_a_vocabulary_without_padding_gets_none(tmp_path):
    metadata, _ = tiny_llama()
    source, expected = (written(tmp_path, metadata | {"general.name": (STR, name)}, [], {}) for name in ("a", "bcd"))
    for path in (source, expected):
        path.write_bytes(path.read_bytes().rstrip(b"\0"))
    assert saved(source, set={"general.name": "bcd"}).read_bytes() == expected.read_bytes()


def test_a_smaller_alignment_needs_the_size_of_every_tensor(tmp_path):
    tensors = [Tensor("a", (3,), 0, b"\1" * 12), Tensor("b", (3,), 0, b"\2" * 12)]
    expected = written(tmp_path, {"general.alignment": (U32, 8)}, tensors, {"alignment": 8})
    out = saved(written(tmp_path, {}, tensors, {}), set={"general.alignment": 8})
    assert out.read_bytes() == expected.read_bytes()
    with pytest.raises(ggufscope.Error, match="Where a ends is not known"):
        saved(written(tmp_path, {}, [replace(tensors[0], type_id=999)], {}), set={"general.alignment": 8})
