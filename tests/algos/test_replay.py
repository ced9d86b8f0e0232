import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from quick import build
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from zoo.algos.sequence_replay import SequenceReplay
from zoo.algos.transition_replay import TransitionReplay, as_records
from zoo.envs.stacking import Stacking, stacking_of

SHAPES = [(3,), (36, 36, 1), (1, 36, 36)]


class Noise(gymnasium.Env):
    """Random bytes and rewards, and episodes that end either way at random."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape):
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def draw(self):
        return self.np_random.integers(1, 256, self.observation_space.shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        chance = self.np_random.random()
        return self.draw(), chance, chance < 0.1, chance > 0.85, {}


def rollouts(shape, count):
    """Every fourth one is lost, which leaves a gap in mid-episode."""
    model = build("acer", VecFrameStack(DummyVecEnv([lambda: Noise(shape)] * 3), 4), n_steps=5)
    model._callback = model._setup_learn(1)[1]
    played = [model._collect() for _ in range(count)]
    return [each for index, each in enumerate(played) if index % 4 != 2], stacking_of(model.env)


def segments(rollout):
    seen, successors = rollout.with_successors(rollout.every_state())
    parts = (seen, successors, rollout.actions, rollout.outputs, rollout.rewards, rollout.truncated)
    return [b"".join(part[:, env].tobytes() for part in parts) for env in range(3)]


@pytest.mark.parametrize("shape", SHAPES)
def test_sequence_replay_returns_exactly_what_was_played(shape, rng):
    played, stacking = rollouts(shape, 20)
    replay = SequenceReplay(6, stacking)
    for count, rollout in enumerate(played, 1):
        replay.add(rollout)
        recent = {segment for each in played[:count][-6:] for segment in segments(each)}
        assert all(set(segments(replay.sample(rng))) <= recent for _ in range(5))
        restored = SequenceReplay(6, stacking)
        restored.load_state_dict(replay.state_dict())
        replay = restored
    assert 4 * 15 <= len(replay) <= 6 * 15


def test_sequence_replay_holds_each_frame_once():
    played, stacking = rollouts((36, 36, 1), 2)
    replay = SequenceReplay(1000, stacking)
    replay.add(played[0])
    assert replay.nbytes < 1.05 * 1000 * 15 * 36 * 36


@pytest.mark.parametrize("shape", SHAPES)
def test_transition_replay_rebuilds_the_true_successors(shape):
    (rollout, *_), stacking = rollouts(shape, 1)
    records = as_records(rollout, rollout.rewards, stacking)
    expected = rollout.with_successors(rollout.every_state())[1][~rollout.terminated]
    rebuilt = TransitionReplay(10, 0, stacking).successors(records)
    np.testing.assert_array_equal(rebuilt[~records["terminated"]], expected)


def test_the_reserve_keeps_high_returns_and_fills_its_share_of_a_batch(rng):
    records = np.zeros(20_000, [("return", float)])
    records["return"] = rng.random(20_000)
    replay = TransitionReplay(400, 0.25, Stacking())
    for chunk in np.split(records, 100):
        replay.add(chunk, rng)
    assert len(replay) == 400
    assert replay.state_dict()["reserved"]["return"].min() > 0.97
    batch = replay.sample(200, rng)["return"]
    assert len(set(batch)) == 200
    assert 50 <= (batch > 0.97).sum() < 65
