"""The metadata filter and the search within a value agree."""

import asyncio

import pytest

from ggufscope.browser.engine import Engine
from ggufscope.browser.metadata import array_rows, metadata_rows
from tests.support.gguf_bytes import ARR, F32, I32, STR, write
from tests.support.inner import model_of

FAR = 5000  # past the first batch of items
ARRAYS = {
    "w": (STR, ["-"] * FAR + ["Ġworld", "ΩΜΈΓΑ", "Straße", "p\nq", b"\xff", "y" * ord("z")]),
    "v": (STR, ["\0"] * FAR + ["Éclair"]),
    "f": (F32, [0.0] * FAR + [-1234.56, float("nan")]),
    "tokenizer.ggml.token_type": (I32, [1] * FAR + [3]),
    "j": (ARR, [(STR, [])] * FAR + [(STR, ["Ünder"])]),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("metadata") / "m.gguf"
    write(path, {key: (ARR, array) for key, array in ARRAYS.items()})
    return model_of(path)


@pytest.mark.parametrize(
    ("query", "key", "index"),
    [
        ("Ġworld", "w", 0),
        ("ġWORLD", "w", 0),
        ("ωμέγα", "w", 1),
        ("STRASSE", "w", 2),
        (r"p\nq", "w", 3),
        (r"\xff", "w", 4),
        ("éCLAIR", "v", 0),
        ("-1234.56", "f", 0),
        ("nan", "f", 1),
        ("Control", "tokenizer.ggml.token_type", 0),
        ("ünder", "j", 0),
    ],
)
def test_an_item_is_found_in_any_letter_case_wherever_it_is(model, query, key, index):
    async def search():
        engine = Engine(None)
        engine.models[1] = model
        return (
            await metadata_rows(engine, 1, None, query, [], key, 0, 9),
            await array_rows(engine, 1, None, key, query, 0, 9),
        )

    keys, items = asyncio.run(search())
    assert [row.key for row in keys.rows if row.key] == [key]
    assert keys.chosen.item_query == query
    assert [row.index for row in items.rows] == [FAR + index]


def test_the_stored_length_of_a_string_is_no_part_of_its_text(model):
    engine = Engine(None)
    engine.models[1] = model
    rows = asyncio.run(metadata_rows(engine, 1, None, "z", [], None, 0, 9)).rows
    assert [row.key for row in rows if row.key] == ["tokenizer.ggml.token_type"]
