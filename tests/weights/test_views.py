"""Any rectangle of a view equals the same rectangle of what numpy makes."""

import asyncio

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ggufscope.weights import views
from ggufscope.weights.matrix import InMemory

X = np.arange(3 * 6 * 10, dtype=np.float32).reshape(3, 6, 10)
INDEX = np.array([5, 0, 3, 3, 1])
CASES = [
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


@given(st.sampled_from(CASES), st.data())
def test_a_rectangle_of_a_view_is_numpys(case, data):
    view, expected = case
    rows, cols = (
        range(*sorted(data.draw(st.sets(st.integers(0, size), min_size=2, max_size=2))))
        for size in (view.rows, view.cols)
    )
    assert view.shape == expected.shape
    assert np.array_equal(asyncio.run(view.values(rows, cols)), expected.reshape(view.rows, -1)[np.ix_(rows, cols)])
