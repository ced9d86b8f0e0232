"""Fitting a forest to given actions, and choosing the logged ones that are worth it."""

import numpy as np

from zoo.algos.forests.network_critic import NetworkCritic
from zoo.maths.returns import gae, standardize
from zoo.policies.forest_policy import ForestPolicy
from zoo.policies.heads import Masks
from zoo.trees.binning import bin_data
from zoo.trees.columns import single_columns, varying_features
from zoo.trees.growing import TreeOptions, grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.pairs import PairFinder
from zoo.trees.tables import TableFitter

_STEP, _L2 = 0.3, 8.0
_LARGEST_LOGIT_STEP = 2.0  # Newton's step is too long where an action was thought unlikely
_TREES_PER_BINNING, _N_PAIRS, _N_BINS = 16, 16, 64
_SEARCHED_ROWS = 8192
_CRITIC_ROUNDS, _CRITIC_SAMPLES, _LAMBDA = 12, 40_000, 0.9
_ADVANTAGE_LAMBDA = 0.7
_EPISODE_GREED, _STEP_GREED, _MOST_WEIGHT = 2.0, 1.0, 20.0


def clone(
    policy: ForestPolicy,
    linear: LinearFitter | None,
    x: np.ndarray,
    samples: np.ndarray,
    masks: Masks,
    n_trees: int,
    rng: np.random.Generator,
) -> None:
    """Add trees that raise the likelihood of the head's `samples` at the rows `x`."""
    forest, head, pairs = policy.forest, policy.head, PairFinder(x.shape[1])
    outputs, samples = forest.predict(x), samples.astype(np.float32)
    # A row that is repeated for its weight is still one piece of evidence.
    repeats = np.unique(x @ rng.standard_normal(x.shape[1], np.float32), return_counts=True)[1]
    l2 = _L2 * min(float((repeats**2).sum() / len(x)), _MOST_WEIGHT)
    options = TreeOptions(forest.depth, l2=l2, row_fraction=min(1, _SEARCHED_ROWS / len(x)))
    singles, tables = single_columns(varying_features(x)), TableFitter(forest.tables, x)
    step = _STEP * head.output_scale
    if linear:
        linear.use_rows(x)
    for index in range(n_trees):
        if linear or len(forest.tables):
            terms = head.derivatives(outputs, samples, masks)
            outputs += tables.boost(step * terms.score, terms.fisher, _L2 / 4)
            outputs += linear.boost(forest, step * terms.score) if linear else 0
        terms = head.derivatives(outputs, samples, masks)
        if index % _TREES_PER_BINNING == 0:
            some = rng.integers(len(x), size=_SEARCHED_ROWS)
            found = pairs.propose(x[some], terms.score[some], _N_PAIRS, rng)
            data = bin_data(x, np.concatenate([singles, found]), _N_BINS, rng)
        tree, leaves = grow_tree(data, terms.score, terms.fisher, options, rng)
        logits = tree.leaves[:, : head.n_logits]
        logits.clip(-_LARGEST_LOGIT_STEP, _LARGEST_LOGIT_STEP, out=logits)
        forest.add(tree.scaled(step))
        pairs.credit(tree.columns)
        outputs += forest.leaves[-1].take(leaves, axis=0)


def preferences(
    x: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    gamma: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """A weight for each logged step, by its episode's return and by its own advantage.

    This is advantage-weighted regression (Peng et al. 2019): only logged actions are ever favoured.
    """
    episodes = ended.cumsum() - ended
    ages = np.arange(len(x)) - episodes.searchsorted(episodes)
    x = np.column_stack([x, ages.astype(np.float32)])  # the time left often explains a return
    critic = NetworkCritic(x.shape[1], rng)
    critic.observe(x[rng.integers(len(x), size=_CRITIC_SAMPLES)])
    ends = (terminated[:, None], ended[:, None])
    for rounds_left in reversed(range(_CRITIC_ROUNDS + 1)):
        values = critic.predict(x)[:, None]
        # Where an episode was cut short, its last state stands in for the unlogged next one.
        next_values = np.where(ends[1], values, np.roll(values, -1))
        trace = {_CRITIC_ROUNDS: 1, 0: _ADVANTAGE_LAMBDA}.get(rounds_left, _LAMBDA)
        errors = gae(rewards[:, None], values, next_values, *ends, gamma, trace)[:, 0]
        if rounds_left:
            some = rng.integers(len(x), size=_CRITIC_SAMPLES)
            critic.fit(x[some], values[some, 0], errors[some], min(len(some), 2 * len(x)), rng)
    by_episode = standardize(np.bincount(episodes, rewards)[episodes])
    scores = _EPISODE_GREED * by_episode + _STEP_GREED * standardize(errors).clip(-3, 3)
    weights = np.exp(scores - np.quantile(scores, 0.99)).clip(max=1)
    return np.asarray(np.minimum(weights / weights.mean(), _MOST_WEIGHT))
