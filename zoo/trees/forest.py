"""A sum of oblivious trees and a linear part, kept in flat arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from zoo.errors import ZooError
from zoo.kernels import run_sliced
from zoo.trees.columns import COLUMN, column_keys
from zoo.trees.growing import Tree
from zoo.trees.predicting import (
    add_leaf_values,
    add_leaf_values_of_one,
    add_linear_part,
    find_leaves,
)
from zoo.trees.simd import LANES
from zoo.trees.tables import Code, Tables

MAX_DEPTH = 12
_DistinctTests = tuple[np.ndarray, np.ndarray, tuple[int, ...]]


def no_limits(n_features: int) -> np.ndarray:
    return np.repeat(np.array([[-np.inf], [np.inf]], np.float32), n_features, axis=1)


class Forest:
    """`the trees + the tables + bias + slopes @ x.clip(*limits)`, from features to outputs."""

    def __init__(
        self, n_features: int, n_outputs: int, depth: int, codes: Sequence[Code] = ()
    ) -> None:
        self.tables = Tables(codes, n_outputs)
        self.n_features, self.n_outputs, self.depth = n_features, n_outputs, depth
        self._tests: _DistinctTests | None = None  # kept until the trees change
        self._allocate(0)
        self.clear()

    def __len__(self) -> int:
        return self._n_trees

    def __getitem__(self, index: int) -> Tree:
        return Tree(self.columns[index], self.thresholds[index], self.leaves[index])

    @property
    def columns(self) -> np.ndarray:
        return self._columns[: len(self)]

    @property
    def thresholds(self) -> np.ndarray:
        return self._thresholds[: len(self)]

    @property
    def leaves(self) -> np.ndarray:
        return self._leaves[: len(self)]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """(n_rows, n_features) to (n_rows, n_outputs) float32."""
        x = self._checked(x)
        outputs = np.zeros((len(x), self.n_outputs), np.float32)
        if len(x) == 1:
            self._tests = self._tests or self._distinct_tests()
            add_leaf_values_of_one(x, *self._tests, self.thresholds, self.leaves, outputs)
        else:
            trees = (self.columns, self.thresholds, self.leaves)
            run_sliced(add_leaf_values, len(x), len(self), x, *trees, outputs)
        self.tables.add_to(outputs, x)
        add_linear_part(x, self.bias, self.slopes, self.limits, outputs)
        return outputs

    def leaf_indices(self, x: np.ndarray, trees: slice = slice(None)) -> np.ndarray:
        """The leaf that each row reaches in each tree: (n_trees, n_rows)."""
        x = self._checked(x)
        columns, thresholds = self.columns[trees], self.thresholds[trees]
        indices = np.empty((len(columns), len(x)), np.uint16)
        run_sliced(find_leaves, len(x), len(columns), x, columns, thresholds, indices)
        return indices

    def clear(self) -> None:
        self._n_trees = 0
        self._tests = None
        self.tables.values[:] = 0
        self.bias = np.zeros(self.n_outputs)
        self.slopes = np.zeros((self.n_outputs, 0))  # no columns until a linear part is added
        self.limits = no_limits(0)

    def add(self, tree: Tree) -> None:
        if len(self) == len(self._columns):
            trees = (self.columns, self.thresholds, self.leaves)
            self._allocate(max(16, 2 * len(self)))
            self._fill(*trees)
        index = self._n_trees
        self._columns[index], self._thresholds[index], self._leaves[index] = tree
        self._n_trees, self._tests = index + 1, None

    def add_linear(self, bias: np.ndarray, slopes: np.ndarray, limits: np.ndarray) -> None:
        self.bias, self.limits = self.bias + bias, limits
        self.slopes = np.ascontiguousarray(self.slopes + slopes if self.slopes.size else slopes)

    def scale(self, factor: float) -> None:
        """Multiply the forest's output by `factor`."""
        self.leaves[:] *= np.float32(factor)
        self.tables.values *= np.float32(factor)
        self.bias, self.slopes = self.bias * factor, self.slopes * factor

    def keep(self, trees: np.ndarray | slice) -> None:
        """Remove all but the given trees."""
        self._fill(self.columns[trees], self.thresholds[trees], self.leaves[trees])

    def state_dict(self) -> dict[str, np.ndarray]:
        names = ("columns", "thresholds", "leaves", "bias", "slopes", "limits")
        return {name: getattr(self, name).copy() for name in names} | self.tables.state_dict()

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        """Become the saved forest. Kernels check no bounds, so everything is checked here."""
        columns, thresholds, leaves = state["columns"], state["thresholds"], state["leaves"]
        bias, slopes = state["bias"], state["slopes"]
        limits = state.get("limits", no_limits(slopes.shape[-1]))  # format 1 has none
        if columns.dtype != COLUMN or columns.shape[1:] != (self.depth,):
            raise ZooError(f"the forest's tests are not those of trees of depth {self.depth}")
        if (
            thresholds.shape != columns.shape
            or leaves.shape != (len(columns), 1 << self.depth, self.n_outputs)
            or bias.shape != (self.n_outputs,)
            or slopes.shape not in ((self.n_outputs, 0), (self.n_outputs, self.n_features))
            or limits.shape != (2, slopes.shape[1])
        ):
            raise ZooError("the forest's arrays have shapes that do not fit each other")
        for features in (columns["first"], columns["second"]):
            if ((features < 0) | (features >= self.n_features)).any():
                raise ZooError(f"the forest tests a feature outside 0..{self.n_features - 1}")
        numbers = (columns["weight"], leaves, bias, slopes)
        has_nan = np.isnan(thresholds).any() or np.isnan(limits).any()
        if has_nan or not all(np.isfinite(array).all() for array in numbers):
            raise ZooError("the forest holds a NaN or an infinity")
        if not np.isin(np.abs(np.frexp(columns["weight"])[0]), (0, 0.5)).all():
            raise ZooError("the forest has a pair whose weight is not a power of two")
        self.tables.load_state_dict(state)
        self._allocate(len(columns))
        self._fill(columns, thresholds, leaves)
        self.bias, self.slopes = np.array(bias, float), np.array(slopes, float, order="C")
        self.limits = np.array(limits, np.float32, order="C")

    def _distinct_tests(self) -> _DistinctTests:
        """Thousands of trees share a few hundred columns, and one row needs each only once."""
        columns = self.columns.ravel()
        _, firsts, tested = np.unique(column_keys(columns), return_index=True, return_inverse=True)
        return columns[firsts], tested.astype(np.uint32), tuple(range(self.depth))

    def _checked(self, x: np.ndarray) -> np.ndarray:
        if x.ndim != 2 or x.shape[1] != self.n_features:
            raise ZooError(f"expected rows of {self.n_features} features, got shape {x.shape}")
        return np.ascontiguousarray(x, np.float32)

    def _allocate(self, capacity: int) -> None:
        self._columns = np.zeros((capacity, self.depth), COLUMN)
        self._thresholds = np.zeros((capacity, self.depth), np.float32)
        # The spare trees are the margin that the vector loads of the last leaf need.
        self._leaves = np.zeros((capacity + LANES, 1 << self.depth, self.n_outputs), np.float32)

    def _fill(self, columns: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray) -> None:
        self._n_trees, self._tests = len(columns), None
        self.columns[:], self.thresholds[:], self.leaves[:] = columns, thresholds, leaves
