"""Kernels that run trees on rows. An oblivious tree tests eight rows with one comparison."""

import numba
import numpy as np

from zoo.kernels import kernel
from zoo.trees.columns import ROW_BLOCK, eight_values, transpose_block
from zoo.trees.simd import LANES, lane, load, splat, store, where_greater

_TREE_BLOCK = 8  # a row's sum stays in a register for this many trees
_ROWS_AT_ONCE = 4 * LANES


@numba.njit(inline="always")
def _descend(
    block: np.ndarray,
    n_rows: int,
    columns: np.ndarray,
    thresholds: np.ndarray,
    tree: int,
    base: int,
    found: np.ndarray,
    place: int,
) -> None:
    """Store `base` plus each row's leaf from `found[place]` on. A test is read once for 32 rows."""
    for offset in range(0, n_rows, _ROWS_AT_ONCE):
        one = two = three = four = splat(base)
        digit, zero = splat(1 << columns.shape[1]), splat(0)
        for level in range(columns.shape[1]):
            column, limit = columns[tree, level], splat(thresholds[tree, level])
            digit = digit * splat(0.5)
            one += where_greater(eight_values(block, offset, column), limit, digit, zero)
            if offset + 8 < n_rows:
                two += where_greater(eight_values(block, offset + 8, column), limit, digit, zero)
            if offset + 16 < n_rows:
                three += where_greater(eight_values(block, offset + 16, column), limit, digit, zero)
                four += where_greater(eight_values(block, offset + 24, column), limit, digit, zero)
        store(found, place + offset, one)
        store(found, place + offset + 8, two)
        store(found, place + offset + 16, three)
        store(found, place + offset + 24, four)


@numba.njit(inline="always")
def _add_up(
    leaves: np.ndarray,
    first: int,
    starts: np.ndarray,
    n_trees: int,
    n_rows: int,
    sums: np.ndarray,
    group: int,
) -> None:
    for row in range(n_rows):
        cell = (group * ROW_BLOCK + row) * LANES
        total = load(sums, cell)
        for tree in range(n_trees):
            total = total + load(leaves, first + starts[np.uint64(tree * ROW_BLOCK + row)])
        store(sums, cell, total)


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
    width = min(ROW_BLOCK, (stop - start + _ROWS_AT_ONCE - 1) // _ROWS_AT_ONCE * _ROWS_AT_ONCE)
    block = np.zeros((x.shape[1], width), np.float32)
    found = np.zeros(_TREE_BLOCK * ROW_BLOCK, np.float32)
    starts = np.empty(len(found), np.int32)
    sums = np.empty(((n_outputs + LANES - 1) // LANES, ROW_BLOCK, LANES), np.float32)
    for first_row in range(start, stop, ROW_BLOCK):
        n_rows = min(ROW_BLOCK, stop - first_row)
        transpose_block(x, first_row, n_rows, block)
        sums[:] = 0
        for first_tree in range(0, n_trees, _TREE_BLOCK):
            n_in_block = min(_TREE_BLOCK, n_trees - first_tree)
            for tree in range(n_in_block):
                base, place = tree * n_leaves, tree * ROW_BLOCK
                _descend(block, n_rows, columns, thresholds, first_tree + tree, base, found, place)
            for index in range(len(found)):
                starts[index] = np.int32(found[index]) * n_outputs
            for group in range(len(sums)):
                first = first_tree * n_leaves * n_outputs + group * LANES
                if n_in_block == _TREE_BLOCK:  # with a constant, the loop is unrolled
                    _add_up(leaves, first, starts, _TREE_BLOCK, n_rows, sums, group)
                else:
                    _add_up(leaves, first, starts, n_in_block, n_rows, sums, group)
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
    block, found = np.zeros((x.shape[1], ROW_BLOCK), np.float32), np.empty(ROW_BLOCK, np.float32)
    for first_row in range(start, stop, ROW_BLOCK):
        n_rows = min(ROW_BLOCK, stop - first_row)
        transpose_block(x, first_row, n_rows, block)
        for tree in range(len(columns)):
            _descend(block, n_rows, columns, thresholds, tree, 0, found, 0)
            for row in range(n_rows):
                leaf_index[tree, np.uint64(first_row + row)] = np.int32(found[row])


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
