"""Sharing a model's output out among the features that it tests (Saabas's path method)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zoo.trees.forest import Forest
from zoo.trees.rules import Branch, FlatTrees, Node


class Share(NamedTuple):
    """What one tested sum of features, or one term of a linear formula, adds to each row."""

    features: tuple[int, ...]
    weights: tuple[float, ...]
    added: np.ndarray  # (n_rows, n_outputs)
    is_linear: bool = False


class Attribution:
    """A node's value is the mean leaf of the rows of `x` that reach it, and each test is credited
    with the change that it makes on a row's way down. The linear part counts from the rows' mean.

    For each row, `base` plus every column's contribution is the forest's output.
    """

    def __init__(self, forest: Forest, x: np.ndarray) -> None:
        linear = x[:, : forest.slopes.shape[1]].clip(*forest.limits)
        self._forest, self._centred = forest, linear - linear.mean(axis=0, dtype=float)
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
        self.base += forest.slopes @ linear.mean(axis=0, dtype=float)
        self._looked_up = forest.tables.values[forest.tables.rows(x)].astype(float)
        self.base += self._looked_up.mean(axis=1).sum(axis=0)

    def shares(self) -> Iterator[Share]:
        """Each distinct column of the trees, each table, and then each slope."""
        forest, depth = self._forest, self._forest.depth
        columns, inverse, counts = np.unique(forest.columns.ravel(), False, True, True)
        places = np.split(np.argsort(inverse, kind="stable"), counts.cumsum()[:-1])
        for (first, second, weight), uses in zip(columns.tolist(), places, strict=False):
            total = np.zeros((len(self._centred), forest.n_outputs))
            for use in uses.tolist():
                tree, level = divmod(use, depth)
                parents, children = (self._node_values[level + each][tree] for each in (0, 1))
                changes = children - parents.repeat(2, axis=0)
                total += changes.take(self.leaf_of_row[tree] >> (depth - 1 - level), axis=0)
            yield (
                Share((first, second), (1, weight), total)
                if weight
                else Share((first,), (1,), total)
            )
        for feature, values in zip(forest.tables.features.tolist(), self._looked_up, strict=True):
            yield Share((feature,), (1,), values - values.mean(axis=0))
        for feature, slopes in enumerate(forest.slopes.T):
            yield Share((feature,), (1,), np.outer(self._centred[:, feature], slopes), True)


class TreeAttribution:
    """The same for one small tree, whose outputs are taken less `offsets` and over `scales`."""

    def __init__(self, tree: Node, x: np.ndarray, offsets: np.ndarray, scales: np.ndarray) -> None:
        self._tree, self._x, self._scales = tree, x, scales
        self._outputs = (FlatTrees.of([tree]).predict(x, len(scales))[0] - offsets) / scales
        self.base = self._outputs.mean(axis=0)

    def shares(self) -> Iterator[Share]:
        return self._below(self._tree, np.arange(len(self._x)))

    def _below(self, node: Node, rows: np.ndarray) -> Iterator[Share]:
        if not len(rows):
            return
        x, mean = self._x[rows], self._outputs[rows].mean(axis=0)
        if isinstance(node, Branch):
            is_high, added = node.test(x) > 0, np.zeros_like(self._outputs)
            for child, side in ((node.low, rows[~is_high]), (node.high, rows[is_high])):
                if len(side):
                    added[side] = self._outputs[side].mean(axis=0) - mean
                yield from self._below(child, side)
            yield Share(node.test.features, node.test.weights, added)
            return
        for feature in sorted({index for each in node.outputs for index in each.features}):
            slopes = [dict(zip(*each[:2], strict=True)).get(feature, 0) for each in node.outputs]
            added = np.zeros_like(self._outputs)
            added[rows] = np.outer(x[:, feature] - x[:, feature].mean(), slopes / self._scales)
            yield Share((feature,), (1,), added, True)
