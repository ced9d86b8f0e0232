"""Growing one oblivious tree: tests from a sample of the rows, leaves from all of them."""

import math
from typing import NamedTuple

import numpy as np

from zoo.kernels import kernel, run_sliced
from zoo.trees.binning import BinnedData
from zoo.trees.columns import COLUMN
from zoo.trees.criteria import CRITERIA, Criterion, pack_statistics
from zoo.trees.splitting import BLOCK, gather_blocks, partition, score_splits


class TreeOptions(NamedTuple):
    depth: int = 6
    criterion: Criterion = "mse"
    minleaf: int = 1
    minleaf_fraction: float = 0.0
    row_fraction: float = 1.0
    feature_fraction: float = 1.0
    l2: float = 0.0
    sign: bool = False  # leaves keep only their sign
    parent_weight: float = 0.0  # above 0, it takes the place of `l2` in the leaves


class Tree(NamedTuple):
    """Level `d` tests `columns[d] > thresholds[d]`; the answers are a leaf's binary digits."""

    columns: np.ndarray  # (depth,) of COLUMN
    thresholds: np.ndarray  # (depth,), infinite at an unused level
    leaves: np.ndarray  # (2 ** depth, n_outputs)

    def scaled(self, factor: float | np.ndarray) -> Tree:
        return self._replace(leaves=(self.leaves * factor).astype(np.float32, copy=False))


def grow_tree(
    data: BinnedData,
    gradients: np.ndarray,
    hessians: np.ndarray | None,
    options: TreeOptions,
    rng: np.random.Generator,
) -> tuple[Tree, np.ndarray]:
    """Fit a tree to (n_rows, n_outputs) float32 gradients. Returns it and each row's leaf.

    A leaf holds G / (H + l2), the sums of its rows' gradients and hessians (1 each if None).
    """
    chosen, edges = _choose_tests(data, gradients, options, rng)
    columns = np.zeros(options.depth, COLUMN)
    thresholds = np.full(options.depth, np.inf, np.float32)
    columns[: len(chosen)] = data.columns[chosen]
    thresholds[: len(chosen)] = data.edges[chosen, edges]
    leaf_of_row = _find_leaves(data.bins, chosen, edges, options.depth)
    leaves = fit_leaves(leaf_of_row, gradients, hessians, options)
    return Tree(columns, thresholds, leaves), leaf_of_row


def fit_leaves(
    leaf_of_row: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray | None,
    options: TreeOptions,
) -> np.ndarray:
    """The leaf values of a tree whose tests are already chosen."""
    sums, counts = _sum_by_node(leaf_of_row, gradients, options.depth)
    if options.sign or options.criterion == "sign":
        values = np.sign(sums)
    elif options.criterion in ("sum", "balanced_sum"):
        values = sums / len(gradients)
    else:
        curvatures = counts[:, None]
        if hessians is not None:
            curvatures = _sum_by_node(leaf_of_row, hessians, options.depth)[0]
        if options.parent_weight:
            values = _drawn_to_parents(sums, curvatures, float(options.parent_weight))
        else:
            values = sums / (curvatures + (options.l2 + 1e-12))
    return _inherit_if_small(values, counts, options.minleaf, float(options.minleaf_fraction))


def _sample(n_items: int, fraction: float, rng: np.random.Generator) -> np.ndarray:
    if fraction >= 1 or n_items == 0:
        return np.arange(n_items)
    picked = np.flatnonzero(rng.random(n_items, np.float32) < fraction)
    return picked if len(picked) else rng.integers(n_items, size=1)


def _choose_tests(
    data: BinnedData, gradients: np.ndarray, options: TreeOptions, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The column and the edge of each level, stopping where no test gains anything."""
    sampled = _sample(len(gradients), options.row_fraction, rng)
    candidates = _sample(len(data.columns), options.feature_fraction, rng)
    candidates = np.resize(candidates, math.ceil(len(candidates) / BLOCK) * BLOCK)
    blocks, n_edges = gather_blocks(data.bins, sampled, candidates), data.n_edges[candidates]
    packs = [
        (np.arange(len(sampled), dtype=np.uint32), statistics, np.array([0, len(sampled)]))
        for statistics in pack_statistics(gradients.take(sampled, axis=0), options.criterion)
    ]
    by_pack = np.empty((len(packs), len(candidates), data.edges.shape[1]), np.float32)
    limits = (
        CRITERIA.index(options.criterion),
        float(options.l2 * options.row_fraction),
        max(1.0, float(options.minleaf * options.row_fraction)),
        float(options.minleaf_fraction),
    )
    chosen, edges = [], []
    for _ in range(options.depth if len(candidates) else 0):
        for nodes, gains in zip(packs, by_pack, strict=True):
            arguments = (blocks, n_edges, *nodes, *limits, gains)
            run_sliced(score_splits, len(blocks), BLOCK * len(sampled), *arguments)
        if len(packs) > 1:
            gains = np.ma.masked_invalid(by_pack).sum(axis=0).filled(-np.inf)
        # With `l2` or a `sum` criterion the best gain may be negative, and still worth taking.
        best, edge = divmod(int(gains.argmax()), gains.shape[1])
        if gains[best, edge] == -np.inf:
            break
        chosen.append(candidates[best])
        edges.append(edge)
        packs = [partition(blocks, best, edge, *nodes) for nodes in packs]
    return np.array(chosen, np.int64), np.array(edges, np.int64)


@kernel
def _find_leaves(bins: np.ndarray, chosen: np.ndarray, edges: np.ndarray, depth: int) -> np.ndarray:
    leaf_of_row = np.zeros(bins.shape[1], np.int64)
    for level in range(len(chosen)):
        column, edge, bit = bins[chosen[level]], edges[level], 1 << (depth - 1 - level)
        for row in range(len(column)):
            leaf_of_row[row] += bit if column[row] > edge else 0
    return leaf_of_row


@kernel
def _sum_by_node(
    leaf_of_row: np.ndarray, values: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sums and row counts for every node, in heap order: node n has children 2n and 2n + 1."""
    n_leaves = 1 << depth
    sums, counts = np.zeros((2 * n_leaves, values.shape[1])), np.zeros(2 * n_leaves)
    for row in range(len(values)):
        node = np.uint64(n_leaves + leaf_of_row[row])
        counts[node] += 1
        for output in range(values.shape[1]):
            sums[node, output] += values[row, output]
    for child in range(2 * n_leaves - 1, 1, -1):
        counts[child // 2] += counts[child]
        for output in range(values.shape[1]):
            sums[child // 2, output] += sums[child, output]
    return sums, counts


@kernel
def _drawn_to_parents(sums: np.ndarray, curvatures: np.ndarray, weight: float) -> np.ndarray:
    """(G + weight * the parent's value) / (H + weight), from the root down."""
    values = np.zeros(sums.shape)
    for node in range(1, len(sums)):
        values[node] = (sums[node] + weight * values[node // 2]) / (curvatures[node] + weight)
    return values


@kernel
def _inherit_if_small(
    values: np.ndarray, counts: np.ndarray, minleaf: int, minleaf_fraction: float
) -> np.ndarray:
    """The leaves' values: a node that is too small keeps its parent's, as does all below it."""
    inherited = np.empty(values.shape, np.float32)
    too_small = np.zeros(len(values), np.bool_)
    for node in range(1, len(values)):
        parent = node // 2
        smallest = max(minleaf, minleaf_fraction * counts[parent])
        too_small[node] = node > 1 and (too_small[parent] or counts[node] < smallest)
        for output in range(values.shape[1]):
            inherited[node, output] = (
                inherited[parent, output] if too_small[node] else values[node, output]
            )
    return inherited[len(values) // 2 :]
