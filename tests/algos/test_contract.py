"""What every registered algorithm must do."""

import io
import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from quick import LEARNERS, assert_same_parameters, build, cue_for, score
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import zoo
from zoo.config.files import read_hyperparams, shipped_folder
from zoo.config.resolving import config_from_entry
from zoo.experiment.training import TrainingOptions, build_model
from zoo.learning.loop import ZooAlgorithm

pytestmark = pytest.mark.parametrize("algo", LEARNERS)
ENV_OF_ENTRY = {
    "atari": "PongNoFrameskip-v4",
    "atari_ram": "Pong-ramNoFrameskip-v4",
    "mujoco": "Hopper-v5",
}


def test_learns_a_toy_env(algo):
    model = build(algo, cue_for(algo)).learn(3000)
    assert score(model, cue_for(algo)) > 0.9


def test_repeats_exactly_under_a_seed(algo):
    assert_same_parameters(build(algo).learn(500), build(algo).learn(500))


def test_stops_when_a_callback_says_so(algo):
    class StopAfterThree(BaseCallback):
        def _on_step(self):
            expected = {"new_obs", "actions", "rewards", "dones", "infos"}
            assert algo == "ars" or expected <= self.locals.keys()
            return self.n_calls < 3

    model = build(algo).learn(10_000, StopAfterThree())
    assert model.num_timesteps == 3 * model.n_envs


def test_learning_can_go_on(algo):
    model = build(algo).learn(256)
    first = model.num_timesteps
    assert model.learn(256, reset_num_timesteps=False).num_timesteps >= first + 256


def test_round_trip_without_unpickling(algo, monkeypatch):
    model = build(algo).learn(500)
    model.save("model-0.5")
    # Numba reads its own cache with pickle, whenever a kernel is first called.
    monkeypatch.setattr("numba.core.caching.pickle", SimpleNamespace(**vars(pickle)))
    for module in (pickle, __import__("cloudpickle")):
        monkeypatch.setattr(module, "loads", lambda *_: pytest.fail("unpickled"))
    observations = np.array([model.observation_space.sample() for _ in range(50)])

    for loaded in (type(model).load("model-0.5"), zoo.load_model("model-0.5.zip")):
        assert_same_parameters(loaded, model)
        assert loaded.num_timesteps == model.num_timesteps
        expected = model.predict(observations, deterministic=True)[0]
        np.testing.assert_array_equal(loaded.predict(observations, deterministic=True)[0], expected)
    assert model.action_space.contains(loaded.predict(observations[0])[0])

    again = io.BytesIO()
    loaded.save(again)
    env = zoo.make_env(model.env.get_attr("spec")[0].id, 2)
    assert type(model).load(again, env).learn(128).num_timesteps >= 128


def test_works_with_sb3s_envs_callbacks_and_tensorboard(algo, tmp_path):
    env_id = cue_for(algo)
    callbacks = [
        EvalCallback(make_vec_env(env_id), eval_freq=50, best_model_save_path="best", verbose=0),
        CheckpointCallback(50, "checkpoints"),
    ]
    model = build(algo, make_vec_env(env_id, 4), tensorboard_log="tb")
    model.learn(600, callbacks, log_interval=1, progress_bar=True).logger.close()
    assert zoo.load_model("best/best_model").num_timesteps > 0
    assert zoo.load_model("checkpoints/rl_model_200_steps").num_timesteps == 200
    events = EventAccumulator(str(next((tmp_path / "tb").iterdir()))).Reload()
    assert {"rollout/ep_rew_mean", "eval/mean_reward", "time/fps"} <= set(events.Tags()["scalars"])


def test_refuses_an_unsupported_space_by_name(algo):
    env = gymnasium.make("Cue-v0")
    env.action_space = gymnasium.spaces.Text(3)
    is_ours = issubclass(zoo.get_algorithm(algo), ZooAlgorithm)
    with pytest.raises(zoo.ZooError if is_ours else AssertionError, match="Text"):
        build(algo, env)


def test_refuses_bad_options(algo):
    with pytest.raises(zoo.ZooError, match="did you mean 'verbose'"):
        build(algo, verbos=1)
    with pytest.raises(zoo.ZooError, match="bad value 'loud' for verbose"):
        build(algo, verbose="loud")


def test_every_shipped_entry_constructs(algo):
    entries = read_hyperparams(shipped_folder("hyperparams") / f"{algo}.yml")
    assert "default" in entries
    del entries["search"]
    for name, entry in entries.items():
        env_id = cue_for(algo) if name == "default" else ENV_OF_ENTRY.get(name, name)
        config = config_from_entry(algo, env_id, entry, 0, ())
        model = build_model(
            config, zoo.make_env(config.recipe, 2, n_processes=1), TrainingOptions()
        )
        assert model.predict(model.env.reset())[0].shape[0] == 2
