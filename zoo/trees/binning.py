"""Quantile binning: thresholds in the data's own units, and each row's rank among them."""

from typing import NamedTuple

import numpy as np

from zoo.kernels import kernel, run_sliced
from zoo.trees.columns import ROW_BLOCK, column_values, eight_values, transpose_block
from zoo.trees.simd import LANES, splat, store, where_greater

_SAMPLED_ROWS_PER_BIN = 8


class BinnedData(NamedTuple):
    """`bins[c, row] > b` exactly when column `c` of that row exceeds `edges[c, b]`."""

    columns: np.ndarray  # (n_columns,) of COLUMN
    edges: np.ndarray  # (n_columns, n_bins - 1), increasing, padded with infinity
    n_edges: np.ndarray  # (n_columns,)
    bins: np.ndarray  # (n_columns, n_rows) uint8


def bin_data(
    x: np.ndarray, columns: np.ndarray, n_bins: int, rng: np.random.Generator
) -> BinnedData:
    """Bin the columns of `x`. Edges come from random rows, so no two calls share a grid."""
    edges, n_edges = quantile_edges(x, columns, n_bins, rng)
    return BinnedData(columns, edges, n_edges, assign_bins(x, columns, edges))


def quantile_edges(
    x: np.ndarray, columns: np.ndarray, n_bins: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `n_bins - 1` distinct thresholds per column, and how many each column has."""
    sample = x[rng.integers(len(x), size=_SAMPLED_ROWS_PER_BIN * n_bins)]
    ordered = column_values(sample, columns)
    ordered.sort(axis=1)
    edges = np.full((len(columns), n_bins - 1), np.inf, np.float32)
    n_edges = np.zeros(len(columns), np.int64)
    _pick_edges(ordered, edges, n_edges)
    return edges, n_edges


def assign_bins(x: np.ndarray, columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of its column's edges each value exceeds."""
    bins = np.empty((len(columns), len(x)), np.uint8)
    run_sliced(_count_edges_below, len(x), 4 * len(columns), x, columns, edges, bins)
    return bins


@kernel
def _pick_edges(ordered: np.ndarray, edges: np.ndarray, n_edges: np.ndarray) -> None:
    n_sampled = ordered.shape[1]
    for column in range(len(ordered)):
        values = ordered[column]
        boundaries_left = 0
        for index in range(1, n_sampled):
            boundaries_left += values[index] > values[index - 1]
        count, bin_start = 0, 0
        for index in range(1, n_sampled):
            if values[index] > values[index - 1]:
                edges_left = edges.shape[1] - count
                bin_is_full = (index - bin_start) * (edges_left + 1) >= n_sampled - bin_start
                if edges_left > 0 and (bin_is_full or boundaries_left <= edges_left):
                    edges[column, count] = values[index - 1]
                    count, bin_start = count + 1, index
                boundaries_left -= 1
        if count == 0:  # a flag too rare for the sample can still exceed the usual value
            edges[column, 0] = values[0]
        n_edges[column] = max(count, 1)


@kernel
def _count_edges_below(
    start: int, stop: int, x: np.ndarray, columns: np.ndarray, edges: np.ndarray, bins: np.ndarray
) -> None:
    # Comparing eight rows at once with every edge beats a binary search.
    block = np.zeros((x.shape[1], ROW_BLOCK), np.float32)
    counts = np.empty(ROW_BLOCK, np.float32)
    for first_row in range(start, stop, ROW_BLOCK):
        n_rows = min(ROW_BLOCK, stop - first_row)
        transpose_block(x, first_row, n_rows, block)
        for column in range(len(columns)):
            for offset in range(0, n_rows, 2 * LANES):
                low = eight_values(block, offset, columns[column])
                high = eight_values(block, offset + LANES, columns[column])
                low_count = high_count = splat(0)
                for index in range(edges.shape[1]):
                    edge = edges[column, index]
                    if edge == np.inf:
                        break
                    low_count = low_count + where_greater(low, splat(edge), splat(1), splat(0))
                    high_count = high_count + where_greater(high, splat(edge), splat(1), splat(0))
                store(counts, offset, low_count)
                store(counts, offset + LANES, high_count)
            for row in range(n_rows):
                bins[column, np.uint64(first_row + row)] = np.uint8(counts[row])
