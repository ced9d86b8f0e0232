import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo import ZooError
from zoo.trees.budget import TreeBudget
from zoo.trees.columns import COLUMN
from zoo.trees.forest import Forest, no_limits
from zoo.trees.growing import Tree
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder
from zoo.trees.pruning import fold_lightest, reweight


def random_tree(rng, forest, scale=1.0):
    columns = np.zeros(forest.depth, COLUMN)
    columns["first"], columns["second"] = rng.integers(forest.n_features, size=(2, forest.depth))
    columns["weight"] = rng.choice([0, -1, 0.5], forest.depth)
    leaves = scale * rng.normal(size=(2**forest.depth, forest.n_outputs))
    return Tree(columns, rng.normal(size=forest.depth).astype("f4"), leaves.astype("f4"))


def random_forest(rng, n_trees, n_outputs=2, depth=3):
    forest = Forest(4, n_outputs, depth)
    for _ in range(n_trees):
        forest.add(random_tree(rng, forest))
    return forest


def walk(tree, row):
    leaf = 0
    for (first, second, weight), threshold in zip(tree.columns, tree.thresholds, strict=True):
        leaf = 2 * leaf + int(row[first] + weight * row[second] > threshold)
    return leaf


@given(st.integers(0, 20), st.integers(0, 140), st.integers(1, 19), st.integers(1, 9))
def test_prediction_is_the_sum_of_the_walked_leaves(n_trees, n_rows, n_outputs, depth):
    rng = np.random.default_rng(n_rows)
    forest = random_forest(rng, n_trees, n_outputs, depth)
    bias, slopes = rng.normal(size=n_outputs), rng.normal(size=(n_outputs, 4))
    forest.add_linear(bias, slopes, np.float32([[-1] * 4, [np.inf] * 4]))
    x = rng.normal(size=(n_rows, 4)).astype(np.float32)

    expected = bias + np.maximum(x, -1) @ slopes.T
    for index, found in enumerate(forest.leaf_indices(x)):
        leaves = [walk(forest[index], row) for row in x]
        assert found.tolist() == leaves
        expected += forest[index].leaves[leaves]
    np.testing.assert_allclose(forest.predict(x), expected, atol=1e-4)


def test_a_row_gets_the_same_bits_alone_or_in_a_batch(rng):
    forest, x = random_forest(rng, 2000), rng.normal(size=(300, 4))
    alone = [forest.predict(row[None])[0] for row in x]
    np.testing.assert_array_equal(forest.predict(x), alone)


def test_a_single_row_sees_every_change_to_the_trees(rng):
    forest, x = random_forest(rng, 9), rng.normal(size=(2, 4))
    for change in (
        lambda: forest.add(random_tree(rng, forest)),
        lambda: forest.keep(slice(None, None, -1)),
        lambda: forest.load_state_dict(random_forest(rng, 10).state_dict()),
        forest.clear,
    ):
        forest.predict(x[:1])
        change()
        assert np.array_equal(forest.predict(x[:1]), forest.predict(x)[:1])


def test_decay_scales_the_whole_output(rng):
    forest, x = random_forest(rng, 5), rng.normal(size=(9, 4))
    forest.add_linear(np.ones(2), np.ones((2, 4)), no_limits(4))
    before = forest.predict(x)
    forest.scale(0.5)
    np.testing.assert_allclose(forest.predict(x), before / 2, atol=1e-6)


def test_folding_matches_a_slow_backfit_and_beats_dropping(rng):
    forest = random_forest(rng, 30)
    forest.leaves[::3] *= 0.2
    x, unseen = rng.normal(size=(2, 3000, 4)).astype(np.float32)
    indices, leaves = forest.leaf_indices(x), forest.leaves.astype(float)
    outputs = np.array([leaf[index] for leaf, index in zip(leaves, indices, strict=True)])
    kept = np.sort(np.argsort(-outputs.var(axis=1).sum(axis=1))[:20])
    residuals = outputs.sum(axis=0) - outputs[kept].sum(axis=0)
    error_of_dropping = residuals.std(axis=0).mean()
    residuals -= residuals.mean(axis=0)
    for tree in kept:
        for leaf in range(8):
            inside = indices[tree] == leaf
            moved = residuals[inside].sum(axis=0) / (inside.sum() + 8)
            leaves[tree, leaf] += moved
            residuals[inside] -= moved
    before = forest.predict(unseen)

    fold_lightest(forest, x, 20)

    np.testing.assert_allclose(forest.leaves, leaves[kept], atol=1e-4)
    assert np.sqrt(np.mean((forest.predict(unseen) - before) ** 2)) < 0.8 * error_of_dropping


@pytest.mark.parametrize(("max_trees", "per_batch"), [(8, 8), (64, 3), (100, 16)])
def test_the_budget_holds_for_ever(rng, max_trees, per_batch):
    forest = Forest(4, 2, 3)
    budget = TreeBudget(forest, max_trees)
    for _ in range(100):
        budget.make_room(per_batch, rng.normal(size=(200, 4)).astype(np.float32), rng)
        for _ in range(per_batch):
            forest.add(random_tree(rng, forest))
        assert len(forest) <= max_trees
        assert sum(map(len, budget.remembered)) <= 2 * 48 * max_trees
    assert len(forest) > 0.75 * max_trees


def test_reweighting_follows_the_gradient_and_prunes(rng):
    forest, x = random_forest(rng, 12), rng.normal(size=(50, 4)).astype(np.float32)
    gradients = rng.normal(size=(50, 2)).astype(np.float32)
    outputs = np.array([[forest[t].leaves[walk(forest[t], row)] for row in x] for t in range(12)])
    weights = 1 + 20 * (outputs * gradients).sum(axis=2).mean(axis=1)

    reweight(forest, x, gradients, 20)

    assert 0 < len(forest) == (weights > 0).sum() < 12
    np.testing.assert_allclose(
        forest.predict(x), np.tensordot(weights.clip(0), outputs, 1), atol=1e-3
    )


def test_the_linear_fit_is_least_squares_at_any_scale(rng):
    x = (rng.normal(size=(500, 4)) * [1e-6, 1, 1e6, 0] + [0, 50, 0, 3]).astype(np.float32)
    targets = (x @ [[1e6], [2], [-1e-6], [0]] + rng.normal(size=(500, 1))).astype(np.float32)
    standard = np.c_[x[:, :3] / x[:, :3].std(axis=0), np.ones(500)]
    expected = standard @ np.linalg.lstsq(standard, targets)[0]

    fitter = LinearFitter(4)
    fitter.use_rows(x)
    forest = Forest(4, 1, 1)
    fitted = fitter.boost(forest, targets)

    np.testing.assert_allclose(fitted, expected, atol=0.15)
    np.testing.assert_allclose(forest.predict(x), fitted, atol=1e-3)


def test_the_pair_behind_a_noisy_gradient_is_discovered(rng):
    finder = PairFinder(60)
    for _ in range(40):
        x = rng.integers(0, 100, size=(1000, 60)).astype(np.float32)
        gradients = np.sign(x[:, [7]] - x[:, [41]]) + 3 * rng.normal(size=(1000, 1))
        best = finder.propose(x, gradients.astype(np.float32), 1, rng)
    assert best.tolist() == [(7, 41, -1.0)]

    histograms = finder.histograms.astype(float)
    left, total = histograms.cumsum(axis=1)[:, :-1], histograms.sum(axis=1, keepdims=True)

    def explained(sums):
        return sums[..., 0] ** 2 / np.maximum(sums[..., 7], 1e-9)

    expected = (explained(left) + explained(total - left) - explained(total)).max(axis=1)
    np.testing.assert_allclose(finder.gains(), expected, rtol=1e-3, atol=1e-3)


def test_places_on_a_small_grid_are_compared(rng):
    x = rng.integers(0, 5, size=(1000, 4)).astype(np.float32)
    best = PairFinder(4).propose(x, np.sign(x[:, [1]] - x[:, [3]]), 1, rng)
    assert best.tolist() == [(1, 3, -1.0)]


def test_a_pair_that_trees_use_stays_on_offer(rng):
    finder, x = PairFinder(30), rng.normal(size=(300, 30)).astype(np.float32)
    finder.propose(x, rng.normal(size=(300, 1)).astype(np.float32), 4, rng)
    weakest = finder.pairs[[finder.gains().argmin()]]
    finder.credit(weakest)
    assert weakest[0] in finder.propose(x, rng.normal(size=(300, 1)).astype(np.float32), 4, rng)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["columns"]["first"].fill(4),
        lambda state: state["columns"]["second"].fill(-1),
        lambda state: state["columns"]["weight"].fill(0.3),
        lambda state: state["leaves"].fill(np.nan),
        lambda state: state.update(leaves=state["leaves"][:, :4]),
        lambda state: state.update(thresholds=state["thresholds"][:1]),
        lambda state: state.update(slopes=np.zeros((2, 9))),
        lambda state: state.update(columns=np.zeros((3, 3))),
    ],
)
def test_a_damaged_state_never_reaches_a_kernel(rng, damage):
    state = random_forest(rng, 3).state_dict()
    damage(state)
    with pytest.raises(ZooError):
        Forest(4, 2, 3).load_state_dict(state)
