"""Each part of the fit against an exhaustive or a textbook twin."""

from itertools import combinations, permutations

import numpy as np
import pytest
from gymnasium import spaces

from zoo import ZooError
from zoo.distilling.growing import sketch
from zoo.distilling.leaves import _best_order, _pick_terms
from zoo.distilling.lessons import Lessons
from zoo.distilling.oblique import with_another_term
from zoo.distilling.ranking import best_first
from zoo.distilling.splits import _best_set
from zoo.policies.rule_writing import RuleWriter
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.columns import COLUMN
from zoo.trees.rules import Branch, Formula, Leaf, state_of, tree_from

NO_HINTS = np.zeros(0, COLUMN)


def test_picked_terms_are_the_least_squares_of_the_best_columns(rng):
    x = rng.normal(size=(500, 6)) + rng.normal(size=(500, 1))
    y = x @ [0, 3, 0, 0, -2, 0.05]
    slopes = _pick_terms(x.T @ x, (y @ x)[None], np.zeros(1), 2)[0]
    assert np.flatnonzero(slopes).tolist() == [1, 4]
    np.testing.assert_allclose(slopes[[1, 4]], np.linalg.lstsq(x[:, [1, 4]], y)[0])


def test_the_ranking_is_the_best_of_all_orders(rng):
    legal = rng.random((300, 5)) < 0.5
    legal[:, 2] = True
    costs = rng.random((300, 5)) + 0.3 * rng.random(5)

    def cost(order):
        order = np.array(order)
        return costs[np.arange(300), order[legal[:, order].argmax(axis=1)]].sum()

    assert cost(_best_order(costs, legal)) == pytest.approx(min(map(cost, permutations(range(5)))))


def test_the_set_is_the_best_of_all_sets(rng):
    codes = rng.integers(6, size=400)
    gains = rng.normal(size=400) + rng.normal(size=6)[codes]
    subsets = (each for size in range(1, 6) for each in combinations(range(6), size))
    best = max(subsets, key=lambda each: gains[np.isin(codes, each)].sum())
    assert _best_set(np.arange(6), codes, gains, by_variance=False)[0].features == best


def test_a_test_gains_the_term_that_it_lacks(rng):
    x = rng.normal(size=(1500, 8)) * [1, 10, 1, 1, 1, 100, 1, 1]
    gains = np.sign(x @ [1, -0.08, 0, 0, 0, 0.005, 0, 0] - 0.3)
    test = with_another_term(Formula((0, 1), (1.0, -0.1)), x, gains, np.arange(8))
    assert test.features == (0, 1, 5)
    assert np.corrcoef(test(x), x @ [1, -0.08, 0, 0, 0, 0.005, 0, 0])[0, 1] > 0.999


def test_easy_seeds_do_not_flatter_a_newcomer(rng):
    luck = np.append(rng.normal(0, 50, 60), rng.normal(80, 50, 10))
    veteran = dict(enumerate(luck + rng.normal(5, 1, 70)))
    newcomer = {seed: luck[seed] + rng.normal(0, 1) for seed in range(60, 70)}
    assert np.mean([*newcomer.values()]) > np.mean([*veteran.values()])
    assert best_first([newcomer, veteran]) == [1, 0]


def test_a_known_rule_is_recovered_in_short_numbers(rng):
    space = spaces.Dict(day=spaces.Discrete(7), stock=spaces.Box(0, 900, (3,)))
    policy = TreePolicy(space, spaces.Discrete(3))
    seen = {"day": rng.integers(7, size=6000), "stock": rng.uniform(0, 900, (6000, 3))}
    is_short = seen["stock"][:, 0] - 0.5 * seen["stock"][:, 2] < 200
    best = np.where(np.isin(seen["day"], (1, 5)), 2, is_short)
    x = policy.features(seen, np.float64)
    lessons = Lessons(x, 5.0 * (best[:, None] != np.arange(3)), np.ones((6000, 3), bool), x[:, :0])
    policy.tree = sketch(policy, lessons, 8, NO_HINTS)
    assert np.mean(policy.predict(seen)[0] == best) > 0.99
    text = "\n".join(RuleWriter(policy, policy.features.names, ["wait", "order", "rest"]).lines())
    assert "day in {1, 5}" in text
    assert max(map(len, text.split())) <= len("stock[0]")


def test_a_kinked_formula_is_recovered(rng):
    policy = TreePolicy(spaces.Box(-1, 1, (4,)), spaces.Box(0, 10, (1,)))
    x = rng.uniform(-1, 1, (4000, 4))
    wanted = np.where(x[:, 1] > 0.3, 5 + 4 * x[:, 0], 2 - 6 * x[:, 3]).clip(0, 10)[:, None]
    policy.tree = sketch(policy, Lessons(x, x[:, :0], x[:, :0] > 0, wanted / 5 - 1), 2, NO_HINTS)
    assert np.abs(policy.predict(x)[0] - wanted).mean() < 0.15


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["features"].fill(2),
        lambda state: state["constants"].fill(np.nan),
        lambda state: state.update(first_term=state["first_term"][::-1]),
        lambda state: state.update(is_branch=np.ones(600, bool)),
    ],
)
def test_a_damaged_tree_never_reaches_the_kernel(damage):
    leaf = Leaf((Formula((0,), (2.0,), 1.0),))
    state = state_of(tree := Branch(Formula((1,), (1.0,), -0.5), leaf, leaf))
    assert tree_from(state, 2, 1) == tree
    damage(state)
    with pytest.raises(ZooError):
        tree_from(state, 2, 1)
