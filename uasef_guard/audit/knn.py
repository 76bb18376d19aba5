"""Exact Shapley values for a nearest-neighbour classifier (Jia et al. 2019, arXiv:1908.08619)."""

from numbers import Integral
from typing import Any

import numpy as np

from uasef_guard.answers.vectors import Numbers
from uasef_guard.audit.labels import is_missing
from uasef_guard.core.errors import InvalidInput


def knn_shapley(train_x: Any, train_y: Any, test_x: Any, test_y: Any, k: int = 5) -> Numbers:
    """Return each training row's value, averaged over the test rows. A row with a negative value does harm.

    A subset is worth the number of its k nearest rows whose label matches the test row's, divided by k.
    Distance is Euclidean, and a tie goes to the earlier row. Each test row takes O(n log n).

    Args:
        train_x: A row of numbers, or one number, for each case; or a sparse matrix.
        train_y: A label of any kind for each training row.
        test_x: The test rows, in the same form as ``train_x``.
        test_y: A label for each test row.
        k: The number of neighbours.
    """
    if isinstance(k, bool) or not isinstance(k, Integral) or k < 1:
        raise InvalidInput(f"k must be a whole number from 1, not {k!r}.")
    train, test = _matrix(train_x, "train_x"), _matrix(test_x, "test_x")
    if train.shape[1] != test.shape[1]:
        raise InvalidInput(f"train_x has {train.shape[1]} columns, and test_x {test.shape[1]}.")
    codes: dict[Any, int] = {}
    train_labels, test_labels = _labels(train_y, train, codes, "train"), _labels(test_y, test, codes, "test")
    count = train.shape[0]
    steps, values = 1 / np.maximum(np.arange(1, count + 1), k), np.zeros(count)
    for row, label in enumerate(test_labels):
        order = np.argsort(_distances(train, test[[row]]), kind="stable")
        matches = (train_labels[order] == label).astype(float)
        # From the farthest inwards, each value differs from the next one's only if their matches do.
        values[order] += np.cumsum((steps * (matches - np.append(matches[1:], 0)))[::-1])[::-1]
    return values / len(test_labels)


def _matrix(values: Any, name: str) -> Any:
    from scipy import sparse

    try:
        matrix = (
            sparse.csr_array(values, dtype=float) if sparse.issparse(values) else np.asarray(values, float)
        )
    except (TypeError, ValueError):
        raise InvalidInput(f"{name} must be numbers, in rows of one length. Embed text first.") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InvalidInput(f"{name} needs at least one row of numbers.")
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise InvalidInput(f"{name} holds NaN or infinity.")
    return matrix


def _labels(values: Any, matrix: Any, codes: dict[Any, int], side: str) -> Any:
    labels = np.asarray(values, dtype=object)
    if labels.shape not in ((matrix.shape[0],), (matrix.shape[0], 1)):
        raise InvalidInput(f"{side}_y needs one label for each of the {matrix.shape[0]} rows of {side}_x.")
    if any(map(is_missing, labels.flat)):
        raise InvalidInput(f"{side}_y has a missing label. Leave its row out.")
    return np.array([codes.setdefault(label, len(codes)) for label in labels.flat])


def _distances(train: Any, row: Any) -> Numbers:
    """Return squared distances. For a sparse matrix they omit a constant, which keeps their order."""
    from scipy.spatial.distance import cdist

    row = row if isinstance(row, np.ndarray) else row.toarray()
    if isinstance(train, np.ndarray):
        return np.asarray(cdist(row, train, "sqeuclidean")[0])
    return np.asarray(train.multiply(train).sum(axis=1) - 2 * (train @ row[0]))
