import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from quick import build
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

from zoo.envs.stacking import Stacking, stacking_of
from zoo.learning.batch import Batch
from zoo.learning.replay import Replay
from zoo.learning.retention import Newest, WithReserve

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


def batches(shape, count, gaps=True):
    """Every fourth one is lost, which leaves a gap in mid-episode."""
    model = build("acer", VecFrameStack(DummyVecEnv([lambda: Noise(shape)] * 3), 4), n_steps=5)
    model._setup_learn(1)
    played = [model._collect() for _ in range(count)]
    return [x for index, x in enumerate(played) if index % 4 != 2 or not gaps], stacking_of(
        model.env
    )


def segments(batch, length):
    seen, successors = batch.with_successors(batch.every_state())
    parts = (
        seen,
        successors,
        *(batch[name] for name in ("actions", "outputs", "rewards", "truncated")),
    )
    return {
        b"".join(part[first : first + length, env].tobytes() for part in parts)
        for first in range(0, len(batch), length)
        for env in range(seen.shape[1])
    }


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("length", [5, 1])
def test_the_store_returns_exactly_what_was_played(shape, length, rng):
    played, stacking = batches(shape, 40)

    def new_store():
        return Replay(Newest(18) if length == 5 else WithReserve(40, 0.25), length, stacking)

    replay = new_store()
    for count, batch in enumerate(played, 1):
        replay.add(batch.with_columns(returns=batch["rewards"]), rng)
        kept = played[:count][-6:] if length == 5 else played[:count]
        assert segments(replay.sample(30, rng), length) <= set().union(
            *(segments(x, length) for x in kept)
        )
        if count % 7 == 0:
            state, replay = replay.state_dict(), new_store()
            replay.load_state_dict(state)
    assert len(replay) == (90 if length == 5 else 40)


def test_the_store_holds_each_frame_once(rng):
    played, stacking = batches((36, 36, 1), 200, gaps=False)
    replay = Replay(Newest(150), 5, stacking)
    for batch in played:
        replay.add(batch, rng)
    # Each time-out has one more frame, and a sixth of these steps are time-outs.
    assert replay.nbytes < 1.45 * 750 * 36 * 36
    assert len(replay.state_dict()["frames"]) < 1.25 * 750


def test_the_reserve_keeps_high_returns_and_fills_its_share_of_a_batch(rng):
    replay, never = Replay(WithReserve(400, 0.25), 1, Stacking()), np.zeros((1, 200), bool)
    for returns in rng.random((100, 1, 200)):
        steps = {"features": returns, "rewards": returns, "returns": returns, "truncated": never}
        replay.add(Batch(steps, {"features": returns[0]}, {"features": np.zeros(0)}), rng)
    assert len(replay) == 400
    assert replay.state_dict()["columns"]["returns"][300:].min() > 0.97
    drawn = replay.sample(200, rng)["returns"][0]
    assert len(set(drawn)) == 200
    assert 50 <= (drawn > 0.97).sum() < 65
