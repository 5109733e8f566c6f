"""Searching a vocabulary finds what a plain loop over it finds."""

import asyncio
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ggufscope
from ggufscope import deadline
from ggufscope.tokenizer import search
from ggufscope.tokenizer.spelling import readings, visible
from tests.support.vocabularies import load, write_trained

few_bytes = st.lists(st.sampled_from(b"ab\0\xff"), max_size=4).map(bytes)


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    return load(write_trained(tmp_path_factory.mktemp("search") / "v.gguf", "gpt2", pre="gpt-2")).vocabulary


@pytest.fixture(scope="module")
def index(vocabulary):
    return asyncio.run(search.TokenIndex.of(vocabulary))


def ids_where(vocabulary, holds):
    return [token for token in range(len(vocabulary)) if holds(vocabulary.piece(token))]


@given(st.lists(few_bytes, max_size=8), few_bytes)
def test_a_match_never_spans_two_items(items, needle):
    haystack = asyncio.run(search.Haystack.of(len(items), lambda start, stop: items[start:stop], ""))
    assert haystack.holding(needle).tolist() == [needle in item for item in items]


def test_text_is_found_in_any_case_or_as_stored_with_the_exact_token_first(vocabulary, index):
    assert sorted(index.by_text("sel")) == ids_where(vocabulary, lambda piece: b"sel" in piece.lower())
    assert index.by_text(" return")[0] == index.by_text("Ġreturn")[0] == vocabulary.stored.index("Ġreturn")
    assert index.by_text("␣return")[0] == index.by_text(" return")[0]
    assert index.by_text("↵")[0] == index.by_hex("0xa")[0] == vocabulary.stored.index("Ċ")
    assert [vocabulary.stored[token] for token in index.by_text("×")[:2]] == ["ÃĹ", "×"]  # as text, then as stored


def test_every_token_is_found_by_the_text_that_is_shown_for_it(vocabulary, index):
    for token in range(len(vocabulary)):
        assert token in index.by_text(visible(vocabulary.piece(token)))[:4]


@pytest.mark.parametrize(
    "piece", [b"\xce", b"\r\n", b"\\n", b"\xa0\xa0", "\xa0\xa0", "\u200b\U000e0001", b"\\\x1b", "↵"]
)
def test_what_is_shown_as_an_escape_is_read_back(piece):
    piece = piece.encode() if isinstance(piece, str) else piece
    assert piece in readings(visible(piece))


def test_an_escaped_byte_finds_the_tokens_that_hold_it(vocabulary, index):
    found = index.by_text(r"\xce")
    assert vocabulary.piece(found[0]) == b"\xce"
    assert sorted(found) == ids_where(vocabulary, lambda piece: b"\xce" in piece)
    assert readings(r"\xzz \U99999999") == [rb"\xzz \U99999999"]


def test_a_number_finds_the_item_of_that_number_first():
    found = np.array([3, 17, 40])
    assert search.numbered_first("17", 50, found).tolist() == [17, 3, 40]
    assert search.numbered_first("0 ", 50, found).tolist() == [0, 3, 17, 40]
    for query in ("50", "-1", "²", "9" * 5000):
        assert search.numbered_first(query, 50, found).tolist() == [3, 17, 40]


@pytest.mark.parametrize("query", ["e2 80", "E280", "0xe2, 0x80", r"\xe2\x80", "<0xE2><0x80>", "e280a"])
def test_bytes_are_found_however_their_hex_is_written(vocabulary, index, query):
    expected = ids_where(vocabulary, lambda piece: b"\xe2\x80" in piece)
    assert len(expected) > 5
    assert sorted(index.by_hex(query)) == expected


def test_a_pattern_is_matched_against_the_text(vocabulary, index, monkeypatch):
    expected = ids_where(vocabulary, lambda piece: re.search(rb"^ [0-9]+$", piece))
    assert expected
    assert asyncio.run(index.by_pattern("^ [0-9]+$")).tolist() == expected
    with pytest.raises(ggufscope.Error, match="not a valid regular expression"):
        asyncio.run(index.by_pattern("("))
    monkeypatch.setattr(deadline, "PATTERN_SECONDS", 0.05)
    with pytest.raises(ggufscope.Error, match="takes too long"):
        asyncio.run(index.by_pattern("(.*)*" * 9 + "never"))


def test_merges_are_found_by_what_they_make(vocabulary):
    made = [left + right for left, right in vocabulary.merges[:]]
    found = asyncio.run(search.MergeIndex.of(vocabulary.merges)).making("in").tolist()
    assert made[found[0]] == "in"
    assert sorted(found) == [rank for rank, text in enumerate(made) if "in" in text]


def test_ids_are_read_as_programs_print_them():
    for text in ("[1, 22, 333]", "1 22\r\n333\n", "tensor([[1, 22, 333]])", "\ufeff1;22;333"):
        assert search.parse_ids(text) == [1, 22, 333]
    for text in ("1 -2", "1.5", "0x10", "٣"):
        with pytest.raises(ggufscope.Error, match="is not a token id"):
            search.parse_ids(text)
    assert search.by_id("7, 2 - 4 98- 500", 100).tolist() == [2, 3, 4, 7, 98, 99]
    with pytest.raises(ggufscope.Error, match="not an id"):
        search.by_id("1-)", 100)


def test_white_space_and_broken_bytes_are_made_visible():
    assert visible(" a\r\n\t\u200b\x1b\u202eé".encode() + b"\xe4") == r"␣a\r↵⇥\u200b\x1b\u202eé\xe4"
