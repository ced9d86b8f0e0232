"""The search for one level's test, which every node of an oblivious tree shares."""

import numpy as np

from zoo.kernels import kernel, run_sliced
from zoo.trees.criteria import BALANCED_SUM, COUNT_LANE, gradient_total, node_score, split_score
from zoo.trees.simd import LANES, lane, load, splat, store, where_greater

# Columns are searched in blocks, whose bins and histograms stay in the processor's cache.
BLOCK = 8


def gather_blocks(bins: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`bins[columns][:, rows]` as (n_blocks, n_rows, BLOCK), for whole blocks of columns."""
    blocks = np.empty((len(columns) // BLOCK, len(rows), BLOCK), np.uint8)
    run_sliced(_gather, len(blocks), BLOCK * len(rows), bins, rows, columns, blocks)
    return blocks


@kernel
def _gather(
    start: int,
    stop: int,
    bins: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    blocks: np.ndarray,
) -> None:
    for block in range(start, stop):
        for slot in range(BLOCK):
            source, target = bins[columns[block * BLOCK + slot]], blocks[block]
            for position in range(len(rows)):
                target[position, slot] = source[np.uint64(rows[position])]


@kernel
def _aligned_zeros(size: int) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to store."""
    raw = np.zeros(size + LANES, np.float32)
    skip = np.int64(-np.int64(raw.ctypes.data) % (4 * LANES)) // 4
    return raw[skip : skip + size]


@kernel
def score_splits(
    start: int,
    stop: int,
    blocks: np.ndarray,
    n_edges: np.ndarray,
    rows: np.ndarray,
    statistics: np.ndarray,
    node_starts: np.ndarray,
    criterion: int,
    l2: float,
    minleaf: float,
    minleaf_fraction: float,
    gains: np.ndarray,
) -> None:
    """Fill `gains[column, b]`, the gain over all nodes of the test `bin > b`, for some blocks.

    `rows` and `statistics` are sorted by node. A node gains nothing where a child would be too
    small, and a test that gains nothing anywhere gets minus infinity.
    """
    damping = np.float32(l2)
    stride = BLOCK * LANES  # histograms are laid out as (bin, column, lane)
    histograms = _aligned_zeros((gains.shape[1] + 1) * stride)
    totals = _aligned_zeros((gains.shape[1] + 1) * stride)
    for block in range(start, stop):
        for node in range(len(node_starts) - 1):
            size = node_starts[node + 1] - node_starts[node]
            smallest = np.float32(max(minleaf, minleaf_fraction * size))
            if size < 2 * smallest:
                continue

            parent = splat(0)
            for position in range(node_starts[node], node_starts[node + 1]):
                row = np.uint64(rows[np.uint64(position)])
                statistic = load(statistics, position * LANES)
                parent = parent + statistic
                for slot in range(BLOCK):
                    cell = blocks[np.uint64(block), row, slot] * stride + slot * LANES
                    store(histograms, cell, load(histograms, cell) + statistic)

            unsplit = splat(0)
            if criterion != BALANCED_SUM:
                unsplit = node_score(criterion, parent, damping)
            largest = np.float32(size) - smallest
            for slot in range(BLOCK):
                left = splat(0)
                last_cell = n_edges[block * BLOCK + slot] * stride + slot * LANES
                for cell in range(slot * LANES, last_cell, stride):
                    left = left + load(histograms, cell)
                    store(histograms, cell, splat(0))
                    gain = split_score(criterion, left, parent - left, damping) - unsplit
                    # A select, not a branch: whether a child is large enough is unpredictable.
                    n_left = lane(left, COUNT_LANE)
                    shortfall = splat(max(smallest - n_left, n_left - largest))
                    gain = where_greater(shortfall, splat(0), splat(0), gain)
                    store(totals, cell, load(totals, cell) + gain)
                store(histograms, last_cell, splat(0))

        # Lanes are added up once per threshold, not once per node.
        for slot in range(BLOCK):
            for edge in range(gains.shape[1]):
                cell = edge * stride + slot * LANES
                total = gradient_total(load(totals, cell))
                gains[block * BLOCK + slot, edge] = total if total != 0 else -np.inf
                store(totals, cell, splat(0))


@kernel
def partition(
    blocks: np.ndarray,
    column: int,
    edge: int,
    rows: np.ndarray,
    statistics: np.ndarray,
    node_starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split every node: the rows, their statistics and the node starts of the next level."""
    bins = blocks[column // BLOCK, :, column % BLOCK]
    new_rows, new_statistics = np.empty_like(rows), np.empty_like(statistics)
    new_starts = np.empty(2 * len(node_starts) - 1, np.int64)
    for node in range(len(node_starts) - 1):
        left, right = node_starts[node], node_starts[node + 1] - 1
        for position in range(left, right + 1):
            passes = np.int64(bins[rows[position]] > edge)
            target = left + passes * (right - left)
            new_rows[target] = rows[position]
            store(new_statistics, target * LANES, load(statistics, position * LANES))
            right -= passes
            left += 1 - passes
        new_starts[2 * node], new_starts[2 * node + 1] = node_starts[node], left
    new_starts[-1] = len(rows)
    return new_rows, new_statistics, new_starts
