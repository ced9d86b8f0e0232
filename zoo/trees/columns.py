"""What a tree can test: `x[first] + weight * x[second]`, where a single feature has weight 0."""

from typing import Any

import numba
import numpy as np

from zoo.kernels import kernel
from zoo.trees.simd import load, splat

COLUMN = np.dtype([("first", "<i4"), ("second", "<i4"), ("weight", "<f4")])
ROW_BLOCK = 64


def single_columns(features: np.ndarray) -> np.ndarray:
    """A column for each of the given feature indices."""
    columns = np.zeros(len(features), COLUMN)
    columns["first"] = columns["second"] = features
    return columns


def column_keys(columns: np.ndarray) -> np.ndarray:
    """One integer per column. A weight is a signed power of two, so its top nine bits name it."""
    first, second = columns["first"].astype(np.int64), columns["second"].astype(np.int64)
    return first << 36 | second << 9 | np.ascontiguousarray(columns["weight"]).view(np.uint32) >> 23


def favourite_pairs(columns: np.ndarray) -> np.ndarray:
    """The distinct pairs among the columns, the commonest first."""
    pairs = columns[columns["weight"] != 0]
    _, firsts, counts = np.unique(column_keys(pairs), return_index=True, return_counts=True)
    return np.asarray(pairs[firsts[np.argsort(-counts, kind="stable")]])


def varying_features(x: np.ndarray) -> np.ndarray:
    """The indices of the features that are not constant over the rows of `x`."""
    return np.flatnonzero(_differs_from_first_row(x))


@kernel
def _differs_from_first_row(x: np.ndarray) -> np.ndarray:
    differs = np.zeros(x.shape[1], np.int32)
    for row in range(1, len(x)):
        for feature in range(x.shape[1]):
            differs[feature] |= x[row, feature] != x[0, feature]
    return differs


def column_values(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Evaluate columns on float32 rows: (n_rows, n_features) to (n_columns, n_rows)."""
    by_feature = np.ascontiguousarray(x.T)
    return by_feature[columns["first"]] + columns["weight"][:, None] * by_feature[columns["second"]]


@kernel
def transpose_block(x: np.ndarray, first_row: int, n_rows: int, block: np.ndarray) -> None:
    """Copy rows into a (n_features, width) block, where one feature of eight rows is one vector."""
    for row in range(n_rows):
        for feature in range(x.shape[1]):
            block[feature, row] = x[np.uint64(first_row + row), feature]


@numba.njit(inline="always")
def eight_values(block: np.ndarray, offset: int, column: Any) -> Any:
    """One column's values on eight rows of a block."""
    first = load(block, column["first"] * block.shape[1] + offset)
    second = load(block, column["second"] * block.shape[1] + offset)
    return first + splat(column["weight"]) * second
