"""Each kernel against a slow twin written straight from the definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo import kernels
from zoo.trees.binning import bin_data
from zoo.trees.columns import COLUMN, column_values, single_columns, varying_features
from zoo.trees.criteria import CRITERIA
from zoo.trees.growing import TreeOptions, grow_tree


def node_value(criterion, gradients, l2):
    total, n = gradients.sum(axis=0), len(gradients)
    if criterion == "mse":
        return total @ total / (n + l2)
    if criterion == "stddev":
        return -n * np.sqrt(gradients.var(axis=0).sum())
    if criterion == "entropy":
        return sum(count * np.log(count / n) for count in total if count > 0)
    return np.abs(total).sum() if criterion in ("sign", "abs") else total @ total


def level_gain(passes, node_of_row, gradients, options):
    """None if the test splits no node."""
    gains = []
    for node in np.unique(node_of_row):
        inside = node_of_row == node
        left, right = gradients[inside & ~passes], gradients[inside & passes]
        if min(len(left), len(right)) < max(
            options.minleaf, options.minleaf_fraction * inside.sum()
        ):
            continue
        split = sum(node_value(options.criterion, part, options.l2) for part in (left, right))
        if options.criterion == "balanced_sum":
            gains.append(split * len(left) * len(right))
        else:
            gains.append(split - node_value(options.criterion, gradients[inside], options.l2))
    return sum(gains) if gains else None


def leaf_value(row, answers, gradients, hessians, options):
    inside = np.ones(len(answers), bool)
    for level in range(answers.shape[1]):
        child = inside & (answers[:, level] == answers[row, level])
        if child.sum() < max(options.minleaf, options.minleaf_fraction * inside.sum()):
            break
        inside = child
    total = gradients[inside].sum(axis=0)
    if options.criterion == "sign":
        return np.sign(total)
    if options.criterion in ("sum", "balanced_sum"):
        return total / len(gradients)
    return total / (hessians[inside].sum(axis=0) + options.l2)


def problem(rng, n_rows=150, n_features=9, n_outputs=3):
    x = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    x[:, 1] = x[:, 1] > 0
    pairs = np.array([(0, 2, -1), (3, 4, 0.5)], COLUMN)
    columns = np.concatenate([single_columns(np.arange(n_features)), pairs])
    gradients = rng.normal(size=(n_rows, n_outputs)) + x[:, :1]
    return x, bin_data(x, columns, 6, rng), gradients.astype(np.float32)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("minleaf", "fraction", "l2"), [(1, 0, 0), (12, 0, 3), (1, 0.3, 0)])
def test_each_level_takes_the_best_test_and_leaves_follow_the_definition(
    rng, criterion, minleaf, fraction, l2
):
    x, data, gradients = problem(rng)
    if criterion == "entropy":
        gradients = np.eye(3, dtype=np.float32)[gradients.argmax(axis=1)]
    hessians = rng.uniform(0.1, 1, gradients.shape).astype(np.float32)
    options = TreeOptions(3, criterion, minleaf, fraction, l2=l2)

    tree, leaf_of_row = grow_tree(data, gradients, hessians, options, rng)

    answers = tree.thresholds < column_values(x, tree.columns).T
    node_of_row, exact = np.zeros(len(x), int), gradients.astype(float)
    for level in range(options.depth):
        gains = [
            level_gain(data.bins[column] > edge, node_of_row, exact, options)
            for column, n_edges in enumerate(data.n_edges)
            for edge in range(n_edges)
        ]
        best = max(gain for gain in gains if gain is not None)
        taken = level_gain(answers[:, level], node_of_row, exact, options)
        assert taken == pytest.approx(best, rel=1e-3, abs=1e-2)
        node_of_row = 2 * node_of_row + answers[:, level]
    np.testing.assert_array_equal(leaf_of_row, node_of_row)
    expected = [leaf_value(row, answers, exact, hessians, options) for row in range(len(x))]
    np.testing.assert_allclose(tree.leaves[leaf_of_row], expected, rtol=1e-4, atol=1e-6)


@given(
    st.integers(0, 1000),
    st.integers(1, 300),
    st.integers(2, 256),
    st.sampled_from([1e-20, 1, 1e20]),
)
def test_bins_are_ranks_among_the_edges(seed, n_rows, n_bins, scale):
    rng = np.random.default_rng(seed)
    x = (scale * rng.normal(size=(n_rows, 3)).round(seed % 3)).astype(np.float32)
    columns = np.array([(0, 0, 0), (1, 2, -2)], COLUMN)
    data = bin_data(x, columns, n_bins, rng)
    for column, values in enumerate([x[:, 0], x[:, 1] - 2 * x[:, 2]]):
        edges = data.edges[column, : data.n_edges[column]]
        assert (np.diff(edges) > 0).all()
        np.testing.assert_array_equal(data.bins[column], np.searchsorted(edges, values))


def test_bins_are_about_equally_full_on_skewed_data(rng):
    x = np.exp(5 * rng.normal(size=(20_000, 1))).astype(np.float32)
    counts = np.bincount(bin_data(x, single_columns([0]), 16, rng).bins[0])
    assert len(counts) == 16
    assert counts.max() < 3 * len(x) / 16


def test_a_rare_flag_can_be_tested(rng):
    x = np.zeros((50_000, 2), np.float32)
    x[7, 1] = 1
    data = bin_data(x, single_columns(varying_features(x)), 32, rng)
    tree, leaf_of_row = grow_tree(data, x[:, 1:].copy(), None, TreeOptions(depth=2), rng)
    np.testing.assert_allclose(tree.leaves[leaf_of_row], x[:, 1:])


def test_without_a_varying_feature_the_tree_is_the_mean(rng):
    x, gradients = np.ones((10, 2), np.float32), rng.normal(size=(10, 2)).astype(np.float32)
    data = bin_data(x, single_columns(varying_features(x)), 32, rng)
    tree, _ = grow_tree(data, gradients, None, TreeOptions(), rng)
    np.testing.assert_allclose(tree.leaves, np.tile(gradients.mean(axis=0), (64, 1)), rtol=1e-5)


def test_a_signal_in_any_of_many_outputs_is_found(rng):
    x, data, gradients = problem(rng, n_rows=2000, n_outputs=20)
    gradients = 0.1 * (gradients - x[:, :1])
    gradients[:, 17] += x[:, 1]
    tree, _ = grow_tree(data, gradients, None, TreeOptions(depth=1), rng)
    assert tree.columns["first"].tolist() == [1]


@pytest.mark.parametrize("has_hessians", [False, True])
def test_a_leaf_is_drawn_to_its_parent(rng, has_hessians):
    _, data, gradients = problem(rng)
    hessians = rng.uniform(0.1, 1, gradients.shape).astype(np.float32) if has_hessians else None
    tree, leaf_of_row = grow_tree(data, gradients, hessians, TreeOptions(3, parent_weight=9), rng)
    weights = hessians if has_hessians else np.ones_like(gradients)
    for leaf in range(8):
        value = np.zeros(3)
        for levels_below in (3, 2, 1, 0):
            inside = leaf_of_row >> levels_below == leaf >> levels_below
            # The parent counts as one more row, of weight 9.
            steps = np.vstack([(gradients / weights)[inside], value])
            value = np.average(steps, 0, np.vstack([weights[inside], [9, 9, 9]]))
        np.testing.assert_allclose(tree.leaves[leaf], value, rtol=1e-4, atol=1e-6)


def test_sampling_varies_the_tests_but_leaves_use_every_row(rng):
    _x, data, gradients = problem(rng)
    options = TreeOptions(depth=1, row_fraction=0.3, feature_fraction=0.3)
    tested = set()
    for _ in range(20):
        tree, leaf_of_row = grow_tree(data, gradients, None, options, rng)
        tested.add(tree.columns[0].item())
        np.testing.assert_allclose(
            tree.leaves[0], gradients[leaf_of_row == 0].mean(axis=0), rtol=1e-4
        )
    assert len(tested) > 2


def test_the_tree_does_not_depend_on_the_thread_count(monkeypatch):
    trees = []
    for n_threads in (1, 3):
        monkeypatch.setattr(kernels, "_n_threads", n_threads)
        rng = np.random.default_rng(1)
        _, data, gradients = problem(rng, n_rows=8000, n_features=100)
        trees.append(grow_tree(data, gradients, None, TreeOptions(), rng)[0])
    for one, other in zip(*trees, strict=True):
        np.testing.assert_array_equal(one, other)
