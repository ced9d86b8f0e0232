"""Two ways to remove trees: fold the lightest into the rest, or re-weight them by a gradient."""

from collections.abc import Iterator

import numpy as np

from zoo.kernels import kernel
from zoo.trees.forest import Forest

_INDICES_PER_CHUNK = 1 << 22
# A leaf that few rows reach says little about the states that were not sampled.
_REFIT_L2 = 8.0


def fold_lightest(forest: Forest, x: np.ndarray, n_kept: int) -> None:
    """Keep `n_kept` trees, and with them most of the forest's output on rows like `x`.

    The trees whose output varies least over `x` go. Their sum is then fitted into the leaves of
    the others, one tree after another, which needs no new search for splits.
    """
    variances = np.empty(len(forest))
    for trees, indices in _leaf_chunks(forest, x):
        _output_variances(indices, forest.leaves[trees], variances[trees])
    heaviest_first = np.argsort(-variances, kind="stable")
    dropped = Forest(forest.n_features, forest.n_outputs, forest.depth)
    for index in heaviest_first[n_kept:]:
        dropped.add(forest[index])
    forest.keep(np.sort(heaviest_first[:n_kept]))
    residuals = dropped.predict(x)
    offset = residuals.mean(axis=0, dtype=float)
    forest.bias = forest.bias + offset
    by_output = np.ascontiguousarray((residuals - offset).T, np.float32)
    for trees, indices in _leaf_chunks(forest, x):
        _absorb(indices, forest.leaves[trees], by_output)


def reweight(forest: Forest, x: np.ndarray, gradients: np.ndarray, step: float) -> None:
    """Move each tree's weight (1 so far) up the objective's gradient; prune those that reach 0."""
    weights = np.ones(len(forest))
    for trees, indices in _leaf_chunks(forest, x):
        for tree, leaf_of_row in enumerate(indices, trees.start):
            outputs = forest.leaves[tree].take(leaf_of_row, axis=0)
            weights[tree] += step * np.einsum("ni,ni->", outputs, gradients) / len(x)
    forest.leaves[:] *= weights[:, None, None].astype(np.float32)
    forest.keep(weights > 0)


def _leaf_chunks(forest: Forest, x: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    chunk = max(1, _INDICES_PER_CHUNK // len(x))
    for start in range(0, len(forest), chunk):
        trees = slice(start, start + chunk)
        yield trees, forest.leaf_indices(x, trees)


@kernel
def _count_rows(leaf_of_row: np.ndarray, n_leaves: int) -> np.ndarray:
    counts = np.zeros(n_leaves, np.int64)
    for leaf in leaf_of_row:
        counts[leaf] += 1
    return counts


@kernel
def _output_variances(indices: np.ndarray, leaves: np.ndarray, variances: np.ndarray) -> None:
    n_trees, n_leaves, n_outputs = leaves.shape
    for tree in range(n_trees):
        counts = _count_rows(indices[tree], n_leaves)
        variances[tree] = 0
        for output in range(n_outputs):
            mean, mean_square = 0.0, 0.0
            for leaf in range(n_leaves):
                share, value = counts[leaf] / indices.shape[1], float(leaves[tree, leaf, output])
                mean += share * value
                mean_square += share * value * value
            variances[tree] += mean_square - mean * mean


@kernel
def _absorb(indices: np.ndarray, leaves: np.ndarray, residuals: np.ndarray) -> None:
    """Move each leaf's mean out of the (n_outputs, n_rows) `residuals` and into the leaf."""
    n_trees, n_leaves, n_outputs = leaves.shape
    for tree in range(n_trees):
        leaf_of_row = indices[tree]
        counts = _count_rows(leaf_of_row, n_leaves)
        for output in range(n_outputs):
            moved = np.zeros(n_leaves, np.float32)
            for row in range(len(leaf_of_row)):
                moved[leaf_of_row[row]] += residuals[output, row]
            for leaf in range(n_leaves):
                moved[leaf] /= counts[leaf] + _REFIT_L2
                leaves[tree, leaf, output] += moved[leaf]
            for row in range(len(leaf_of_row)):
                residuals[output, row] -= moved[leaf_of_row[row]]
