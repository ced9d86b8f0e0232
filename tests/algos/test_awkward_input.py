"""The default settings must learn whatever form the same easy task comes in."""

import numpy as np
import pytest
from gymnasium import spaces
from quick import build
from toy_envs import Cue

import zoo
from zoo.learning.batch import Batch
from zoo.learning.clock import EpisodeClock
from zoo.learning.transforms import RewardCap
from zoo.policies.features import FeatureMap
from zoo.trees.pairs import PairFinder


def sampled_score(steps=20_000, frame_stack=None, **env_kwargs):
    recipe = zoo.EnvRecipe(env_id="Echo-v0", env_kwargs=env_kwargs, frame_stack=frame_stack)
    model = zoo.ForestPPO("MlpPolicy", zoo.make_env(recipe, 8, n_processes=1), seed=0).learn(steps)
    model.save("model")
    with zoo.load_agent("model", 8, recipe=recipe, deterministic=False) as agent:
        fresh = np.mean([x.score for x in agent.play(40) if x.score > -1e6])  # but for the freak
    return min(fresh, np.mean([episode["r"] for episode in model.ep_info_buffer]))


@pytest.mark.parametrize(
    "settings",
    [
        {"quirk": "sheet"},
        {"quirk": "seconds"},
        {"quirk": "seconds", "frame_stack": 3},
        {"quirk": "nanoseconds"},
        {"quirk": "leap", "at": 400},
        {"quirk": "creep"},
        {"quirk": "freak", "at": 5},
        {"quirk": "freak", "at": 600},
        {"quirk": "one buffer"},
        {"quirk": "old generator"},
    ],
    ids=str,
)
def test_the_forest_learns_it(settings):
    assert sampled_score(**settings) > 9


@pytest.mark.parametrize(
    ("space", "n_features"),
    [
        (spaces.Box(-np.inf, np.inf, (52, 20)), 1040),
        (spaces.Box(0, 1, (70, 66)), 4620),
        (spaces.Box(0, 255, (52, 40), np.uint8), 2080),
        (spaces.Box(0, 9, (40, 40, 3), np.uint8), 4800),
        (spaces.Box(-1, 1, (3, 64, 64)), 12288),
        (spaces.Box(0, 255, (84, 84), np.uint8), 156),
        (spaces.Box(0, 255, (3, 40, 40), np.uint8), 3 * 156),
        (spaces.Box(0, 1, (64, 64, 3)), 3 * 156),
    ],
    ids=str,
)
def test_only_real_images_are_reduced(space, n_features):
    assert len(FeatureMap(space)) == n_features


def test_origins_move_only_where_float32_would_lose_differences(rng):
    x = rng.normal(size=(500, 4)) * [1, 1e7, 1e-7, 1] + [0, 0, 48.85, 1.7e9]
    x[::3, 3] = 0  # a stand-in for "no time yet"
    features = FeatureMap(spaces.Box(-np.inf, np.inf, (4,), np.float64))
    features.settle(x)
    assert features.names[:2] == ["obs[0]", "obs[1]"]
    assert [len(set(column)) for column in features(x).T[2:]] == [500, 334]


def rewards_of(*rewards):
    return Batch({"rewards": np.array(rewards, float)[:, None]}, {}, {})


def test_a_freak_reward_is_cut_and_one_that_recurs_is_not():
    cap = RewardCap()
    for _ in range(3):
        cap(rewards_of(1, -2))
    assert [cap(rewards_of(1, -500))[0]["rewards"].min() for _ in range(3)] == [-20, -20, -500]


def test_a_freak_that_came_first_is_found_out():
    cap = RewardCap()
    assert [cap(rewards_of(0, size))[1] for size in (1e6, 0, 1, 1)] == [False, False, True, False]


def test_the_clock_takes_up_the_surprise_of_a_fixed_end():
    clock, ended = EpisodeClock(), np.tile(np.arange(12)[:, None] % 4 == 1, 5)
    columns = {"rewards": np.ones((12, 5)), "terminated": ended, "truncated": ended & False}
    batch, next_ages = clock.with_ages(Batch(columns, {}, {}), np.full(5, 2))
    assert batch["ages"][:7, 0].tolist() == [2, 3, 0, 1, 2, 3, 0]
    assert next_ages.tolist() == [2] * 5
    steps_left = 4.0 - batch["ages"]
    for _ in range(30):
        values, _ = clock.added_to(np.full((12, 5), 2.5), np.zeros((12, 5)), batch)
        clock.fit(batch, (steps_left - values).ravel())
    np.testing.assert_allclose(values, steps_left, atol=1e-3)


def test_actions_six_apart_are_told_apart(rng):
    env = Cue(action_space=spaces.Discrete(13), best=[1, 7])
    model = build("greedy_clone", env, n_steps=256).learn(2000)
    assert [model.predict(cue, deterministic=True)[0] for cue in env.shown] == [1, 7]

    x = rng.integers(0, 50, size=(2000, 6)).astype(np.float32)
    gradients = np.zeros((2000, 13), np.float32)
    gradients[:, 1] = np.sign(x[:, 2] - x[:, 4])
    gradients[:, 7] = -gradients[:, 1]
    assert PairFinder(6).propose(x, gradients, 1, rng).tolist() == [(2, 4, -1.0)]


def test_reinforce_counts_its_episodes_in_its_memory():
    few, many = (build("reinforce", n_episodes=count).memory_needed(10**9) for count in (8, 8000))
    assert many == pytest.approx(1000 * few)
