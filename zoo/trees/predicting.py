"""Kernels that run trees on rows. An oblivious tree tests eight rows with one comparison."""

from typing import Any

import numba
import numpy as np

from zoo.kernels import kernel
from zoo.trees.columns import ROW_BLOCK, eight_values, transpose_block
from zoo.trees.simd import LANES, lane, load, splat, store, where_greater

_TREE_BLOCK = 8  # a row's sum stays in a register for this many trees


@numba.njit(inline="always")
def _leaves_of_eight(
    block: np.ndarray, offset: int, columns: np.ndarray, thresholds: np.ndarray, tree: int
) -> Any:
    leaf = splat(0)
    for level in range(columns.shape[1]):
        value = eight_values(block, offset, columns[tree, level])
        passes = where_greater(value, splat(thresholds[tree, level]), splat(1), splat(0))
        leaf = leaf + leaf + passes
    return leaf


@kernel
def add_leaf_values(
    start: int,
    stop: int,
    x: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """Add every tree's leaf to `outputs[start:stop]`, in the forest's order.

    Leaves are read eight floats at a time, so the memory behind `leaves` must extend that far.
    """
    n_trees, n_leaves, n_outputs = leaves.shape
    width = min(ROW_BLOCK, (stop - start + LANES - 1) // LANES * LANES)
    block = np.zeros((x.shape[1], width), np.float32)
    found = np.zeros(_TREE_BLOCK * width, np.float32)
    starts = np.empty(len(found), np.int32)
    sums = np.empty(((n_outputs + LANES - 1) // LANES, width, LANES), np.float32)
    for first_row in range(start, stop, ROW_BLOCK):
        n_rows = min(ROW_BLOCK, stop - first_row)
        transpose_block(x, first_row, n_rows, block)
        sums[:] = 0
        for first_tree in range(0, n_trees, _TREE_BLOCK):
            n_in_block = min(_TREE_BLOCK, n_trees - first_tree)
            for tree in range(n_in_block):
                for offset in range(0, n_rows, LANES):
                    leaf = _leaves_of_eight(block, offset, columns, thresholds, first_tree + tree)
                    store(found, tree * width + offset, leaf + splat(tree * n_leaves))
            for index in range(n_in_block * width):
                starts[index] = np.int32(found[index]) * n_outputs
            for group in range(len(sums)):
                block_start = first_tree * n_leaves * n_outputs + group * LANES
                for row in range(n_rows):
                    cell = (group * width + row) * LANES
                    total = load(sums, cell)
                    for tree in range(n_in_block):
                        leaf_start = block_start + starts[np.uint64(tree * width + row)]
                        total = total + load(leaves, leaf_start)
                    store(sums, cell, total)
        for row in range(n_rows):
            for output in range(n_outputs):
                outputs[first_row + row, output] += sums[output // LANES, row, output % LANES]


@kernel
def add_leaf_values_of_one(
    x: np.ndarray,
    distinct: np.ndarray,
    tested: np.ndarray,
    levels: tuple[int, ...],
    thresholds: np.ndarray,
    leaves: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`add_leaf_values` for a single row, which would leave seven lanes in eight idle.

    The forest's columns are `distinct[tested]`. `levels` is a tuple, so that its loop is unrolled.
    """
    n_trees, _, n_outputs = leaves.shape
    row, limits, values = x[0], thresholds.ravel(), np.empty(len(distinct), np.float32)
    for index, column in enumerate(distinct):
        first, second = row[np.uint32(column["first"])], row[np.uint32(column["second"])]
        values[index] = first + column["weight"] * second
    reached = np.empty(n_trees, np.int64)
    for tree in range(n_trees):
        leaf = tree
        for level in range(len(levels)):
            test = np.uint64(tree * len(levels) + level)
            leaf = 2 * leaf + (values[tested[test]] > limits[test])
        reached[tree] = leaf
    for first_output in range(0, n_outputs, LANES):
        total = splat(0)
        for found in reached:
            total = total + load(leaves, found * n_outputs + first_output)
        for index in range(min(LANES, n_outputs - first_output)):
            outputs[0, first_output + index] += lane(total, index)


@kernel
def find_leaves(
    start: int,
    stop: int,
    x: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    leaf_index: np.ndarray,
) -> None:
    """Fill `leaf_index[tree, start:stop]`."""
    block = np.zeros((x.shape[1], ROW_BLOCK), np.float32)
    for first_row in range(start, stop, ROW_BLOCK):
        n_rows = min(ROW_BLOCK, stop - first_row)
        transpose_block(x, first_row, n_rows, block)
        for tree in range(len(columns)):
            for offset in range(0, n_rows, LANES):
                leaf = _leaves_of_eight(block, offset, columns, thresholds, tree)
                for row in range(min(LANES, n_rows - offset)):
                    leaf_index[tree, first_row + offset + row] = np.int32(lane(leaf, row))


@kernel
def add_linear_part(
    x: np.ndarray, bias: np.ndarray, slopes: np.ndarray, limits: np.ndarray, outputs: np.ndarray
) -> None:
    """`outputs += bias + x.clip(*limits) @ slopes.T`, in float64 so that large features cancel."""
    inside = np.empty(slopes.shape[1], np.float32)
    for row in range(len(x)):
        for feature in range(len(inside)):
            inside[feature] = min(max(x[row, feature], limits[0, feature]), limits[1, feature])
        for output in range(len(slopes)):
            total = bias[output]
            for feature in range(len(inside)):
                total += slopes[output, feature] * inside[feature]
            outputs[row, output] += total
