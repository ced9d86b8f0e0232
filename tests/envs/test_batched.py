from functools import partial

import gymnasium
import numpy as np
import psutil
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from zoo import EnvRecipe, make_env
from zoo.envs.batched import BatchedVecEnv
from zoo.envs.remote import WorkerError
from zoo.errors import NonFiniteError


@pytest.mark.parametrize("n_processes", [1, 2, 5])
def test_it_behaves_as_sb3s_own(rng, n_processes):
    factory = partial(gymnasium.make, "CartPole-v1", max_episode_steps=15)
    ours, theirs = BatchedVecEnv(factory, 5, n_processes), DummyVecEnv([factory] * 5)
    ours.seed(3)
    theirs.seed(3)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for actions in rng.integers(2, size=(60, 5)):
        np.testing.assert_equal(ours.step(actions), theirs.step(actions))
    ours.close()


def test_attributes_and_methods_reach_every_process():
    children = psutil.Process().children()
    env = make_env("CartPole-v1", 4, n_processes=2)
    env.set_attr("label", "x", [3, 0])
    assert env.get_attr("label", [0, -1]) == ["x", "x"]
    assert env.env_method("get_total_steps") == [0] * 4
    assert env.env_is_wrapped(Monitor) == [True] * 4
    with pytest.raises(AttributeError):
        env.get_attr("label", 2)
    env.close()
    assert set(psutil.Process().children()) <= set(children)


def test_reused_buffers_do_not_corrupt_results():
    env = make_env("Counter-v0", 1)
    env.reset()
    steps = [env.step(np.zeros(1, int)) for _ in range(4)]
    assert [step[0].item() for step in steps] == [1, 2, 0, 1]
    assert steps[2][3][0]["terminal_observation"].item() == 3
    assert ["episode" in step[3][0] for step in steps] == [False, False, True, False]


def test_a_workers_own_error_is_shown():
    env = make_env("Constant-v0", 2, n_processes=2)
    env.env_method("set_wrapper_attr", "fault", "raise", indices=1)
    env.reset()
    with pytest.raises(WorkerError, match="the toy broke"):
        for _ in range(50):
            env.step(np.zeros(2, int))
    env.close()


def test_a_dead_worker_is_reported():
    children = set(psutil.Process().children())
    env = make_env("CartPole-v1", 2, n_processes=2)
    env.reset()
    (set(psutil.Process().children()) - children).pop().kill()
    with pytest.raises(WorkerError, match="worker died"):
        env.step(np.zeros(2, int))
    env.close()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("observation", r"nan as its observation\[0\]"), ("reward", "inf as its reward")],
)
def test_non_finite_values_are_stopped_before_the_normaliser(fault, message):
    recipe = EnvRecipe(
        env_id="Constant-v0", env_kwargs={"fault": fault, "fault_at": 1}, normalize={}
    )
    env = make_env(recipe)
    env.reset()
    with pytest.raises(NonFiniteError, match=message):
        env.step(np.zeros(1, int))
    assert np.isfinite([env.obs_rms.mean[0], env.ret_rms.var]).all()


def test_workers_do_not_share_the_global_generator():
    def factory():
        env = gymnasium.make("Constant-v0")
        env.draw = lambda: np.random.random()  # noqa: NPY002
        return env

    env = BatchedVecEnv(factory, 3, 3)
    assert len(set(env.env_method("draw"))) == 3
    env.close()
