"""Any rectangle of a view equals the same rectangle of what numpy makes."""

import asyncio

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ggufscope.weights import views
from ggufscope.weights.codes import TurnedNibbles
from ggufscope.weights.matrix import InMemory

X = np.arange(3 * 6 * 10, dtype=np.float32).reshape(3, 6, 10)
INDEX = np.array([5, 0, 3, 3, 1])
BYTES = np.random.default_rng(0).integers(256, size=(2, 16, 8), dtype=np.uint8)
NIBBLES = np.stack([BYTES & 15, BYTES >> 4], axis=-1).reshape(2, 16, 16).swapaxes(1, 2)
CASES = [
    (views.Transposed(InMemory(BYTES)), BYTES.swapaxes(1, 2)),
    (views.Transposed(views.Transposed(InMemory(X))), X),
    (TurnedNibbles(InMemory(BYTES)), NIBBLES),
    (TurnedNibbles(InMemory(BYTES), (0, 2, 1, 3)), NIBBLES[:, np.arange(16).reshape(4, 2, 2).swapaxes(1, 2).ravel()]),
    (views.Repeated(InMemory(X), (3, 11, 10), (2, 1)), X.repeat(2, 1)[:, :11]),
    (views.Reshaped(InMemory(X), (4, 45)), X.reshape(4, 45)),
    (views.Reshaped(InMemory(X), (40, 4)), X.reshape(-1, 4)[:40]),
    (views.PickedRows(InMemory(X), INDEX), X[:, INDEX]),
    (views.PickedColumns(InMemory(X), INDEX), X[..., INDEX]),
    (views.Transposed(InMemory(X)), X.swapaxes(1, 2)),
    (views.PickedRows(views.Transposed(InMemory(X)), INDEX), X.swapaxes(1, 2)[:, INDEX]),
    (views.Joined([InMemory(X[2]), InMemory(X[:2])], (18, 10)), np.vstack([X[2], *X[:2]])),
    (views.Repeated(InMemory(X), (3, 11, 28), (2, 3)), X.repeat(2, 1).repeat(3, 2)[:, :11, :28]),
    (views.Product(InMemory(X), views.Transposed(InMemory(X)), 2), 2 * X @ X.swapaxes(1, 2)),
]


def part_of(data, span):
    return range(*sorted(data.draw(st.sets(st.integers(span.start, span.stop), min_size=2, max_size=2))))


@settings(max_examples=200)
@given(st.sampled_from(CASES), st.data())
def test_a_rectangle_of_a_view_is_numpys_also_from_a_held_band(case, data):
    view, expected = case
    band = [part_of(data, range(size)) for size in (view.rows, view.cols)]
    rows, cols = (part_of(data, span) for span in band)
    assert view.shape == expected.shape
    for matrix in (view, asyncio.run(view.held(*band))):
        found = asyncio.run(matrix.values(rows, cols))
        assert np.array_equal(found, expected.reshape(view.rows, -1)[np.ix_(rows, cols)])
