import pytest

from ggufscope.text import share_text


@pytest.mark.parametrize(
    ("share", "digits", "text"),
    [
        (0, 1, "0.0%"),
        (0.0003, 1, "<0.1%"),
        (0.001, 1, "0.1%"),
        (0.5, 2, "50.00%"),
        (0.9997, 1, ">99.9%"),
        (255 / 256, 0, ">99%"),
        (1, 0, "100%"),
    ],
)
def test_a_share_reads_as_none_or_all_only_when_it_is(share, digits, text):
    assert share_text(share, digits) == text
