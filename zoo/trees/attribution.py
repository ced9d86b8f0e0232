"""Sharing a forest's output out among the columns that it tests (Saabas's path method)."""

from collections.abc import Iterator

import numpy as np

from zoo.trees.columns import single_columns
from zoo.trees.forest import Forest


class Attribution:
    """A node's value is the mean leaf of the rows of `x` that reach it, and each test is credited
    with the change that it makes on a row's way down. The linear part counts from the rows' mean.

    For each row, `base` plus every column's contribution is the forest's output.
    """

    def __init__(self, forest: Forest, x: np.ndarray) -> None:
        self._forest, self._centred = forest, x - x.mean(axis=0, dtype=float)
        self.leaf_of_row = forest.leaf_indices(x)
        n_leaves = 1 << forest.depth
        counts = [np.bincount(leaves, minlength=n_leaves) for leaves in self.leaf_of_row]
        self.leaf_shares = np.reshape(counts, (len(forest), n_leaves, 1)) / len(x)
        shares, totals = self.leaf_shares, self.leaf_shares * forest.leaves
        self._node_values: list[np.ndarray] = []  # by level, from the root
        for _ in range(forest.depth + 1):
            self._node_values.insert(0, totals / np.maximum(shares, 1e-300))
            shares, totals = (each[:, ::2] + each[:, 1::2] for each in (shares, totals))
        self.base = forest.bias + self._node_values[0].sum(axis=(0, 1))
        if forest.slopes.size:
            self.base += forest.slopes @ x.mean(axis=0, dtype=float)

    def by_column(self) -> Iterator[tuple[np.void, np.ndarray]]:
        """Each distinct column, with its (n_rows, n_outputs) contribution."""
        forest, depth = self._forest, self._forest.depth
        linear = single_columns(np.arange(forest.slopes.shape[1]))
        every = np.concatenate([forest.columns.ravel(), linear])
        columns, inverse, counts = np.unique(every, return_inverse=True, return_counts=True)
        places = np.split(np.argsort(inverse, kind="stable"), counts.cumsum()[:-1])
        for column, uses in zip(columns, places, strict=False):
            total = np.zeros((len(self._centred), forest.n_outputs))
            for use in uses.tolist():
                tree, level = divmod(use, depth)
                if tree >= len(forest):
                    feature = column["first"]
                    total += np.outer(self._centred[:, feature], forest.slopes[:, feature])
                    continue
                parents, children = (self._node_values[level + each][tree] for each in (0, 1))
                changes = children - parents.repeat(2, axis=0)
                total += changes.take(self.leaf_of_row[tree] >> (depth - 1 - level), axis=0)
            yield column, total
