"""A forest that fits in so many bytes: fitted to the large one's outputs, and chosen by playing."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from zoo.errors import ZooError
from zoo.experiment.agents import Agent, as_agent
from zoo.experiment.evaluation import SELECTION_SEED, Score, mean_score, play_episodes
from zoo.export.c_source import CFile
from zoo.export.interface import Interface, interface_of
from zoo.export.onnx_graph import onnx_bytes
from zoo.trees.binning import bin_data
from zoo.trees.columns import favourite_pairs, single_columns, varying_features
from zoo.trees.forest import Forest
from zoo.trees.growing import Tree, TreeOptions, grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.tables import TableFitter, Tables

_N_ROWS = 20_000
_N_PAIRS = 64
_DEPTHS = (3, 4, 6)
_MOST_TREES = 1024
_OBJECT_HEADERS = 2048  # so that the object file fits too, with its symbols


@dataclass(frozen=True)
class Shrunk:
    """`model` is for playing and exporting. The scores are of the same fresh episodes."""

    model: Any
    before: Score
    after: Score

    def __str__(self) -> str:
        forest, n_episodes = self.model.policy.forest, self.after.n_episodes
        return (
            f"Shrunk to {len(forest):,} trees of depth {forest.depth}. On {n_episodes} fresh "
            f"episodes:\n  before  {self.before}\n  after   {self.after}"
        )


def shrink(
    agent: Any,
    max_bytes: int,
    env: Any = None,
    *,
    format: Literal["c", "onnx"] = "c",
    n_episodes: int | None = None,
    seed: int = 0,
) -> Shrunk:
    """A copy of a forest whose compiled C, or whose ONNX file, takes at most `max_bytes`."""
    with as_agent(agent, env, 16) as given, interface_of(given) as interface:
        large = replace(given, deterministic=True)  # as an export plays
        policy: Any = large.model.policy
        if getattr(policy, "source_form", None) != "forest":
            raise ZooError(
                "only forests can be shrunk; `zoo distill` makes a small tree of any agent"
            )
        n_episodes = n_episodes or (20 if large.recipe and large.recipe.is_atari else 100)
        size_of, best = _measure(interface, format), large
        if size_of(policy.forest) > max_bytes:
            best = _best_copy(large, size_of, max_bytes, n_episodes, np.random.default_rng(seed))
        before, after = (Score.of(each.play(n_episodes, seed)) for each in (large, best))
    return Shrunk(best.model, before, after)


def _measure(interface: Interface, format: str) -> Callable[[Forest], int]:
    def size_of(forest: Forest) -> int:
        given = replace(interface, model=_with_forest(interface.model, forest))
        if format == "c":
            return CFile(given).compiled_bytes + _OBJECT_HEADERS
        return len(onnx_bytes(given))

    return size_of


def _best_copy(
    large: Agent,
    size_of: Callable[[Forest], int],
    max_bytes: int,
    n_episodes: int,
    rng: np.random.Generator,
) -> Agent:
    policy: Any = large.model.policy
    forest, shapes = policy.forest, []
    bare = size_of(_blank(forest, 1, 1, has_slopes=False))
    linear = size_of(_blank(forest, 1, 1, has_slopes=True)) - bare
    has_slopes = 0 < linear < (max_bytes - bare) / 2
    per_test = (size_of(_blank(forest, 1, 9, False)) - bare - 64 * forest.n_outputs) / 8
    for depth in _DEPTHS:
        per_tree = 4 * forest.n_outputs * 2**depth + depth * per_test
        if n_trees := int(max(0, max_bytes - bare - linear * has_slopes) // (1.01 * per_tree)):
            shapes.append((depth, min(n_trees, len(forest), _MOST_TREES)))
    if not shapes:
        raise ZooError(f"no forest for this env fits in {max_bytes:,} bytes; try `zoo distill`")
    x, copies = _states(replace(large, deterministic=False), rng), []
    for depth, n_trees in shapes:
        small = _fitted(policy, x, depth, n_trees, has_slopes, rng)
        # Its own mistakes lead to states that the large one never shows.
        own = _states(replace(large, model=_with_forest(large.model, small)), rng)
        small = _fitted(policy, np.concatenate([x, own]), depth, n_trees, has_slopes, rng)
        while size_of(small) > max_bytes and len(small):
            small.keep(slice(len(small) * 49 // 50))
        copies.append(replace(large, model=_with_forest(large.model, small)))
    return max(
        copies,
        key=lambda each: mean_score(
            list(play_episodes(each.model, each.env, SELECTION_SEED, True, n_episodes))
        ),
    )


def _states(agent: Agent, rng: np.random.Generator) -> np.ndarray:
    policy: Any = agent.model.policy
    seen: list[np.ndarray] = []
    episodes = play_episodes(
        agent.model,
        agent.env,
        int(rng.integers(2**31)),
        agent.deterministic,
        on_step=lambda _: len(seen) * agent.env.num_envs < 2 * _N_ROWS,
        on_decision=lambda observations, _: seen.append(policy.features(observations)),
    )
    for _ in episodes:
        pass
    moved = [now[(now != before).any(axis=1)] for before, now in pairwise(seen)]
    return rng.permutation(np.concatenate([seen[0], *moved]))[
        :_N_ROWS
    ]  # a finished env stands still


def _fitted(
    policy: Any, x: np.ndarray, depth: int, n_trees: int, has_slopes: bool, rng: np.random.Generator
) -> Forest:
    large, head = policy.forest, policy.head
    residuals = large.predict(x)
    if not head.outputs_probabilities:
        residuals = head.preferences(residuals)
    small = Forest(large.n_features, large.n_outputs, depth)
    small.bias = residuals.mean(axis=0, dtype=float)
    residuals = residuals - small.bias.astype(np.float32)
    if has_slopes and len(large.tables):
        small.tables = Tables(policy.features.codes, large.n_outputs)
        residuals -= TableFitter(small.tables, x).boost(residuals, None, l2=0)
    if has_slopes and large.slopes.size:
        fitter = LinearFitter(large.n_features)
        fitter.use_rows(x)
        residuals -= fitter.boost(small, residuals)
    pairs = favourite_pairs(large.columns)[:_N_PAIRS]
    data = bin_data(x, np.concatenate([single_columns(varying_features(x)), pairs]), 64, rng)
    options = TreeOptions(depth, l2=4.0, row_fraction=0.25)
    for _ in range(n_trees):
        tree, leaf_of_row = grow_tree(data, residuals, None, options, rng)
        small.add(tree.scaled(min(1, max(0.3, 8 / np.sqrt(n_trees)))))
        residuals -= small.leaves[-1].take(leaf_of_row, axis=0)
    return small


def _blank(like: Forest, depth: int, n_trees: int, has_slopes: bool) -> Forest:
    forest, leaves = (
        Forest(like.n_features, like.n_outputs, depth),
        np.ones((2**depth, like.n_outputs)),
    )
    for _ in range(n_trees):
        forest.add(
            Tree(single_columns(np.full(depth, like.n_features - 1)), np.ones(depth), leaves)
        )
    if has_slopes:
        forest.tables = like.tables
        forest.add_linear(like.bias, like.slopes, like.limits)
    return forest


def _with_forest(model: Any, forest: Forest) -> Any:
    twin = object.__new__(type(model))
    vars(twin).update(vars(model), policy=copy.copy(model.policy), depth=forest.depth)
    twin.policy.forest = forest
    return twin
